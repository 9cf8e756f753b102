import numpy as np
from sklearn.model_selection import ShuffleSplit

import support
from in_python import build_catalog, compute_table, list_verdicts
from interpolab.analyses.analysis import build_analysis
from interpolab.datasets.dataset import Dataset
from interpolab.experiments.context import RunContext
from interpolab.experiments.generators.reference_draws import ReferenceTableGenerator
from interpolab.experiments.random_streams import make_trial_rng


def compute_replay_verdicts(p_factor=1, **overrides):
    """Return the verdicts of `replay` at one published p per curve. The solvers get that p times `p_factor`."""
    analysis = build_catalog(**overrides).build("replay")
    block = analysis.block
    for table in [*block["variants"], *block.get("inputs", {}).values()]:
        p_values = table["sweep"]["p"]
        table["sweep"]["p"] = p_values[len(p_values) // 5] * p_factor
    analysis = build_analysis(block, analysis.working_directory)
    tables = {name: compute_table(table_input, seed=3) for name, table_input in analysis.inputs.items()}
    summary = analysis.aggregate_trials({name: table.assign(p=table["p"] / p_factor) for name, table in tables.items()})
    assert list(summary) == ["figure", "curve", "p", "ours", "published"]
    return list_verdicts(analysis, summary=summary)


def test_the_authors_seed_reproduces_their_curves(real_data):
    real_data("leukemia.mat")
    assert compute_replay_verdicts() == ["holds"] * 3


def test_another_seed_fails(real_data):
    real_data("leukemia.mat")
    assert compute_replay_verdicts(replay={"seed": 1234}) == ["fails"] * 3


def test_an_error_of_one_percent_in_p_fails_even_without_leukemia():
    assert compute_replay_verdicts(p_factor=1.01, datasets=[]) == ["fails", "fails", "not run"]


def test_the_excluded_point_is_the_sharpest_kink_of_the_published_curve():
    risk = support.read_published("regression").set_index("p")["noiseless_risk"]
    assert risk.diff().diff().diff().diff().shift(-2).abs().idxmax() == 1.404


def test_the_splits_equal_those_of_scikit_learn():
    dataset = Dataset(np.eye(72), np.ones(72), 2)
    generator = ReferenceTableGenerator(path="leukemia.mat", test_size=8)
    context = RunContext(lambda _: dataset)
    for trial, (train, test) in enumerate(ShuffleSplit(3, test_size=0.1, random_state=5).split(dataset.X)):
        (sample,) = generator.draw_samples([generator], make_trial_rng(5, "any", trial), context)
        np.testing.assert_array_equal(sample.X.argmax(axis=1), train)
        np.testing.assert_array_equal(sample.X_test.argmax(axis=1), test)


def test_check_fails_if_an_optional_dataset_is_missing_and_nothing_is_compared(tmp_path):
    leukemia_input = build_catalog().build("replay").block["inputs"]["leukemia"]
    block = {"name": "mine", "data": {"n": 5, "d": 10}, "estimators": [{"method": "min_norm", "p": 2}], "trials": 2}
    config = {"experiments": [block | {"inputs": {"leukemia": leukemia_input}}]}
    output = support.run_interpolab(tmp_path, "check", "mine", config=config, succeeds=False, INTERPOLAB_DATA="absent")
    assert "there is no figure to compare or accept" in output
