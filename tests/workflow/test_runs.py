"""What a finished quick run holds, and what later runs in its directory do."""

import doctest
import re
import shutil

import pandas as pd
import pytest
from PIL import Image

import interpolab
from interpolab import load_trials
from interpolab.pipeline.baselines import compare_tables
from interpolab.pipeline.manifest import check_can_overwrite_report
from support import (
    CHECKOUT,
    CHUNKS,
    COMMAND,
    QUICK,
    QUICK_FIGURES,
    build_plan,
    get_mtimes,
    plan_analysis,
    read_published,
    run_command,
    run_interpolab,
    write_table_file,
)

pytestmark = pytest.mark.xdist_group("quick")


def test_a_run_writes_every_figure_and_nothing_else(quick_run):
    figures = quick_run / QUICK_FIGURES
    names = {path.stem for path in figures.glob("*.pdf")}
    assert names | {"leukemia"} == set(build_plan().default_names)
    for name in names & {"regression", "classification", "leukemia", "cntk_depth"}:
        published_columns = list(read_published(name))
        assert list(pd.read_csv(figures / f"{name}.csv"))[: len(published_columns)] == published_columns
    verdicts = pd.read_csv(figures / "verdicts.csv")
    assert list(verdicts)[:3] == ["figure", "check", "verdict"]
    assert set(verdicts[verdicts["check"].str.contains("published")]["verdict"]) == {"not run"}
    assert sorted(path.name for path in quick_run.iterdir()) == [".gitignore", ".snakemake", "results"]


def test_the_papers_figures_have_the_numbers_of_release_0_1_1(quick_run):
    for path in (CHECKOUT / "tests" / "format1" / "baselines").iterdir():
        actual = quick_run / QUICK_FIGURES / path.name
        if actual.exists() or path.stem != "leukemia":
            assert (
                compare_tables(pd.read_csv(actual), pd.read_csv(path), plan_analysis(path.stem).analysis.tolerance)
                is None
            ), path


def test_the_papers_figures_match_their_baselines(quick_copy):
    """`make check` in CI covers the others: those that need Leukemia, and the extensions."""
    names = sorted({path.stem for path in (quick_copy / QUICK_FIGURES).glob("*.pdf")} - {"leukemia", "replay"})
    config = {"baselines": str(CHECKOUT / "tests" / "baselines"), "figures": names}
    assert "10 figures match" in run_interpolab(quick_copy, *QUICK, "check", config=config)


def test_every_experiment_opens_with_its_settings(quick_run, monkeypatch):
    monkeypatch.chdir(quick_run)
    for name, settings in {
        "classification": {"n": 30, "d": 400, "noise_model": "flips", "seed": 0, "method": "max_margin"},
        "cntk_depth": {"n": 60, "layout": "rows", "seed": 0},
        "abundance_theory": {"kappa": 0, "snr": 1},
    }.items():
        assert load_trials(name, preset="quick")[list(settings)].drop_duplicates().to_dict("records") == [settings]
    (example,) = doctest.DocTestFinder().find(interpolab.load_trials)
    assert doctest.DocTestRunner().run(example) == (0, 3)


def test_a_second_run_does_nothing_even_without_snakemakes_metadata(quick_copy):
    shutil.rmtree(quick_copy / ".snakemake")
    output = run_interpolab(quick_copy, *QUICK, "figures")
    assert "Nothing to be done" in output
    assert re.search(r"abundance +holds", output)


def test_a_style_redraws_and_refits_nothing(quick_copy):
    before = get_mtimes(quick_copy, CHUNKS)
    style = {"width": 3.25, "font": "STIXGeneral", "font_size": 8, "titles": False, "formats": ["svg", "png"]}
    run_interpolab(quick_copy, *QUICK, "regression", config={"style": style})
    assert get_mtimes(quick_copy, CHUNKS) == before
    figures = quick_copy / QUICK_FIGURES
    assert {path.suffix for path in figures.glob("regression.*")} == {".svg", ".png", ".csv"}
    with Image.open(figures / "regression.png") as image:
        assert image.width == int(3.25 * 150)
    drawing = (figures / "regression.svg").read_text()
    assert "STIXGeneral" in drawing
    assert "free intercept" not in drawing


def test_stored_lists_and_deletes_only_what_is_ours_and_unused(quick_copy):
    def run_stored(*arguments):
        command = [*COMMAND, "stored", *QUICK, "--config", "regression={n: 31}", *arguments]
        return run_command(command, quick_copy)

    (directory,) = quick_copy.glob("results/quick/trials/regression/*/")
    (directory / "notes.txt").write_text("mine")
    from_another_config = shutil.copytree(directory, directory.parents[1] / "decay" / directory.name)
    before = set(get_mtimes(quick_copy, CHUNKS))
    listing = run_stored()
    assert re.search(rf"regression +{directory.name} +8 .* unused\n", listing)
    assert re.search(r"classification +\w+ +8 .* current\n", listing)
    assert set(get_mtimes(quick_copy, CHUNKS)) == before
    assert re.search(r"Deleted.*\nKept.*--delete-unused decay", run_stored("--delete-unused"))
    assert {path.parts[3] for path in before - set(get_mtimes(quick_copy, CHUNKS))} == {
        "regression",
        "regression_as_written",
    }
    assert [path.name for path in directory.iterdir()] == ["notes.txt"]
    assert "Kept" not in run_stored("--delete-unused", "decay")
    assert [path.name for path in from_another_config.iterdir()] == ["notes.txt"]
    assert "Nothing to be done" in run_interpolab(quick_copy, *QUICK, "classification", "cntk_depth", "abundance")


def test_check_names_what_moved(quick_copy):
    names = ["regression", "classification", "rates_regression", "rates_classification", "cntk_depth", "abundance"]
    run_interpolab(quick_copy, *QUICK, "accept", *names)
    baselines = quick_copy / "tests" / "baselines"
    assert {path.name.partition(".")[0] for path in baselines.glob("[!.]*")} == set(names)
    table = pd.read_csv(baselines / "regression.csv")
    table.loc[table["p"] == 1.25, "bias"] *= 1.001
    table.to_csv(baselines / "regression.csv", index=False)
    fewer = pd.read_csv(baselines / "classification.csv").query("noise < 0.2")
    fewer.to_csv(baselines / "classification.csv", index=False)
    shutil.copy(baselines / "rates_classification.png", baselines / "rates_regression.png")
    with Image.open(baselines / "cntk_depth.png") as image:
        image.paste("black", (400, 200, 440, 203))
        image.save(baselines / "cntk_depth.png")
    (baselines / "abundance.csv").unlink()
    output = run_interpolab(quick_copy, *QUICK, "check", config={"figures": names}, succeeds=False)
    for expected in (
        r"regression: bias moved .*p=1\.25",
        r"classification: it has 27 rows.*noise=0\.2",
        "rates_regression: its figure changed",
        "cntk_depth: its figure changed.*x=4",
        "abundance: it has no baseline",
    ):
        assert re.search(expected, output), expected
    assert output.count("\n  ") - output.partition("Verdicts, in full")[2].count("\n  ") == 5


@pytest.mark.slow
def test_the_report_is_one_file_that_opens_on_the_figures(quick_copy, rng):
    write_table_file(quick_copy, rng)
    config = {"datasets": [{"name": "</script><marquee>{{ 7 * 7 }}", "path": "table.npz"}], "extensions": False}
    run_interpolab(quick_copy, *QUICK, "--report", "report.html", config=config)
    report = (quick_copy / "report.html").read_text()
    assert "<marquee>" not in report
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=.https?:", report)
    assert re.search(r"data:image/png.*?Figure 3a of Donhauser.*?inconclusive\S* bias rises with p", report)
    pages = quick_copy / "results" / "quick" / "report"
    provenance = (pages / "provenance.html").read_text()
    assert re.search(r"numpy.*mnist</td>\s*<td>[0-9a-f]{64}.*preset: quick", provenance, re.DOTALL)
    assert "&lt;/script&gt;&lt;marquee&gt;{{ 7 * 7 }}" in provenance
    check_can_overwrite_report(quick_copy / "report.html", [])
    assert "regression" in (pages / "run_times.html").read_text()
