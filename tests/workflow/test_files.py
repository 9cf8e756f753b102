"""No command replaces a user's file, and the output directories of earlier releases keep working."""

import shutil

import matplotlib.figure
import pandas as pd
import pytest
from PIL import Image

from interpolab import InputError, load_trials
from interpolab.common.yaml_files import read_yaml
from interpolab.pipeline.manifest import Manifest, check_can_overwrite_report
from support import (
    CHECKOUT,
    QUICK,
    QUICK_FIGURES,
    build_config,
    get_error_line,
    get_mtimes,
    prepare_run,
    replace_in_file,
    run_in_process,
    run_interpolab,
)

FORMAT_1, FORMAT_2 = CHECKOUT / "tests" / "format1", CHECKOUT / "tests" / "format2"
TAGGED_FIGURE = FORMAT_2 / QUICK_FIGURES / "regression.png"


def write_dataset(path, rng):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(rng.normal(size=(16, 30))).add_prefix("g").assign(label=["a", "b"] * 8).to_csv(path, index=False)


def open_manifest(directory):
    return Manifest(directory, directory / "backups")


@pytest.mark.parametrize(
    ("path", "targets", "changes"),
    [("figures/mine.csv", ["mine"], {}), ("data/mine.csv", ["accept", "mine"], {"baselines": "data"})],
)
def test_an_input_is_never_replaced(path, targets, changes, working_directory, rng):
    write_dataset(working_directory / path, rng)
    shutil.copy(TAGGED_FIGURE, (working_directory / path).with_suffix(".png"))
    with pytest.raises(InputError, match=f"{path} is an input"):
        prepare_run(*targets, datasets=[{"name": "mine", "path": path}], **changes)
    assert not (working_directory / "results").exists()


def test_a_report_replaces_neither_an_input_nor_another_workflows_report(tmp_path):
    report = tmp_path / "report.html"
    report.write_text("<title>Snakemake Report</title>")
    assert "is not a report that" in get_error_line(run_interpolab(tmp_path, "--report", report, succeeds=False))
    assert list(tmp_path.iterdir()) == [report]
    with pytest.raises(InputError, match="is an input"):
        check_can_overwrite_report(report, [report])


def test_a_users_figure_stops_the_run_before_anything_is_written(working_directory):
    (working_directory / "figures").mkdir()
    matplotlib.figure.Figure().savefig("figures/regression.pdf")
    before = get_mtimes(working_directory, "**/*")
    with pytest.raises(InputError, match=r"figures/regression\.pdf is not a file that interpolab wrote"):
        prepare_run("regression")
    assert get_mtimes(working_directory, "**/*") == before


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("a.png", lambda path: matplotlib.figure.Figure().savefig(path, dpi=150, metadata={"Software": None})),
        ("a.png", lambda path: Image.new("RGB", (9, 9)).save(path, dpi=(150, 150))),
        ("a.png", lambda path: path.symlink_to(TAGGED_FIGURE)),
        ("a.pdf", lambda path: matplotlib.figure.Figure().savefig(path, metadata={"CreationDate": None})),
        ("a.svg", lambda path: matplotlib.figure.Figure().savefig(path)),
        ("a.csv", lambda path: path.write_text("figure,check,verdict,effect,uncertainty\n")),
        ("a.csv", lambda path: path.write_bytes(b"\xff\xfe")),
        ("a.csv", lambda path: path.touch()),
        ("a.csv", lambda path: path.mkdir()),
    ],
)
def test_a_file_without_the_tag_is_never_replaced(name, write_file, tmp_path):
    write_file(tmp_path / name)
    with pytest.raises(InputError, match="not a file that interpolab wrote"):
        open_manifest(tmp_path).write_files("a", "key", {name: b"new"})


def test_a_file_that_an_existing_manifest_does_not_list_is_never_replaced(tmp_path):
    open_manifest(tmp_path).write_files("other", "key", {"other.csv": b"x"})
    shutil.copy(TAGGED_FIGURE, tmp_path)
    with pytest.raises(InputError, match="not a file that interpolab wrote"):
        open_manifest(tmp_path).write_files("regression", "key", {"regression.png": b"new"})


def test_only_edited_files_are_backed_up_and_only_listed_ones_are_deleted(tmp_path):
    manifest = open_manifest(tmp_path)
    manifest.write_files("a", "key", {"a.csv": b"1", "a.png": b"2", "a.svg": b"3"})
    assert manifest.is_current("a", "key", [tmp_path / "a.csv"])
    assert not manifest.is_current("a", "other key", [tmp_path / "a.csv"])
    (tmp_path / "a.svg").write_text("edited")
    (tmp_path / "a.pdf").write_text("unlisted")
    assert not manifest.is_current("a", "key", [tmp_path / "a.svg"])
    assert [path.read_text() for path in manifest.write_files("a", "key", {"a.csv": b"4"})] == ["edited"]
    assert {path.name: path.read_text() for path in tmp_path.glob("a.*")} == {"a.csv": "4", "a.pdf": "unlisted"}


def test_the_first_write_lists_all_files_from_before_the_manifest(tmp_path):
    for name in ("a", "b"):
        shutil.copy(TAGGED_FIGURE, tmp_path / f"{name}.png")
    for name in ("a", "b", "c", "verdicts"):
        (tmp_path / f"{name}.csv").write_text(name)
    for name in ("a", "b", "verdicts"):
        backups = open_manifest(tmp_path).write_files(name, "key", {f"{name}.csv": b"new"})
        assert [path.read_text() for path in backups if path.suffix == ".csv"] == [name]
    with pytest.raises(InputError, match=r"c\.csv is not a file that interpolab wrote"):
        open_manifest(tmp_path).write_files("c", "key", {"c.csv": b"new"})


def test_all_committed_figures_and_baselines_may_be_replaced(tmp_path):
    directories = (CHECKOUT / "figures", CHECKOUT / "tests" / "baselines", FORMAT_2 / "baselines")
    files = {directory: list(directory.glob("[!.]*")) for directory in directories}
    assert sum(map(len, files.values())) > 80
    for directory, paths in files.items():
        manifest = Manifest(directory, tmp_path)
        for path in paths:
            manifest.check_can_overwrite(path.name.partition(".")[0], [path])


@pytest.mark.slow
def test_every_edited_table_is_backed_up_and_rebuilt(small_copy):
    config = build_config() | {"figures": ["mine"]}
    run_interpolab(small_copy, config=config)
    tables = sorted(small_copy.glob("figures/*.csv"))
    assert [path.name for path in tables] == ["mine.csv", "mine.verdicts.csv", "verdicts.csv"]
    contents = [path.read_text() for path in tables]
    for path in tables:
        replace_in_file(path, "\n", f"\na note in {path.name}\n")
    edited = {path.read_text() for path in tables}
    assert run_interpolab(small_copy, config=config).count("its backup is") == 3
    assert [path.read_text() for path in tables] == contents
    assert {path.read_text() for path in small_copy.glob("results/default/replaced/*")} == edited


@pytest.mark.xdist_group("quick")
def test_a_run_in_an_earlier_releases_directory_backs_up_what_it_replaces(tmp_path):
    shutil.copytree(FORMAT_2 / "results", tmp_path / "results")
    table = tmp_path / QUICK_FIGURES / "regression.csv"
    edited = table.read_text() + "a row that someone added\n"
    table.write_text(edited)
    run_interpolab(tmp_path, *QUICK, "regression")
    assert "someone" not in table.read_text()
    assert [path.read_text() for path in tmp_path.glob("results/quick/replaced/*_regression.csv")] == [edited]
    (old_key,) = FORMAT_2.glob("results/quick/trials/regression/*")
    assert len(load_trials("regression", tmp_path, "quick", key=old_key.name)) == 144
    assert load_trials("regression", tmp_path, "quick").groupby("key").size().tolist() == [144]


def test_the_figures_of_release_0_3_0_are_backed_up_and_keep_their_numbers(working_directory):
    release = CHECKOUT / "tests" / "format3"
    shutil.copytree(release, working_directory, dirs_exist_ok=True)
    replace_in_file(working_directory / "figures" / "norms.csv", "\n", "\na note\n")
    run_in_process("norms", **read_yaml(release / "settings.yaml"))
    actual, expected = (pd.read_csv(directory / "figures" / "norms.csv") for directory in (working_directory, release))
    pd.testing.assert_series_equal(actual["mean"], expected["mean"])
    (backup,) = working_directory.glob("results/default/replaced/*_norms.csv")
    assert "a note" in backup.read_text()
    prepare_run("kernels", **read_yaml(release / "settings.yaml"))  # Its files may still be replaced.


def test_the_untagged_figures_of_release_0_1_1_are_not_replaced(working_directory):
    shutil.copytree(FORMAT_1 / "results", "results")
    with pytest.raises(InputError, match=r"regression\.pdf is not a file that interpolab wrote.*move it"):
        prepare_run("regression", preset="quick")
