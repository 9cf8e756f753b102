"""After any run that exits 0, the requested files equal those of a run in an empty directory. No user's file is lost.

One directory goes through random sequences of edits and failures, each followed by a run. INTERPOLAB_SEQUENCES sets
the number of sequences, and INTERPOLAB_SEQUENCES_SEED their seed.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest
import yaml

from support import PLUGIN, copy_checkout, get_mtimes, run_interpolab

SEQUENCE_COUNT = int(os.environ.get("INTERPOLAB_SEQUENCES", "3"))
SEED = int(os.environ.get("INTERPOLAB_SEQUENCES_SEED", "0"))
# The inputs that each target depends on. Each has two variants, 0 and 1.
INPUTS = {
    "sweep": ("helper", "plugin_data", "setting", "trials", "library"),
    "table": ("helper", "dataset", "plugin", "style"),
}
FORCED_RULES = ("prepare_table", "fit_interpolators", "summarise", "plot")
# The plug-in imports its helper dynamically, and reads its data file only during a fit.
SCALE = "{} + __import__('helper').SHIFT + float(open('shift.txt').read())"


class Scenario:
    """A working directory, a copy of the workflow, and the events that can happen to them."""

    def __init__(self, tmp_path):
        self.tmp_path = tmp_path
        self.directory = tmp_path / "work"
        self.directory.mkdir()
        self.command = copy_checkout(tmp_path / "checkout")
        self.library_file = tmp_path / "checkout" / "workflow" / "interpolab" / "experiments" / "metrics.py"
        self.library_source = self.library_file.read_text()
        self.random = random.Random(SEED)
        self.variants = {target: dict.fromkeys(names, 0) for target, names in INPUTS.items()}
        self.target = "sweep"
        self.next_options = []
        self.expected_outputs = {}
        self.snapshots = []
        self.user_texts = set()

    def write_inputs(self, directory):
        variant = {name: 0 for names in INPUTS.values() for name in names} | self.variants[self.target]
        shared = {"estimators": ["mine.py:A"], "trials": 4 + 2 * variant["trials"], "chunk": 4}
        sweep = {"name": "sweep", "data": {"n": 6}, "sweep": {"d": [4, 12, 20][: 2 + variant["setting"]]}}
        table = {"name": "table", "data": {"model": "table", "path": "table.csv", "task": "regression"}}
        style = {"formats": ["png"], "font_size": 9 + variant["style"]}
        X = np.random.default_rng(variant["dataset"]).normal(size=(14, 21))
        header = ",".join([*(f"g{j}" for j in range(20)), "label"])
        texts = {
            directory / "mine.yaml": yaml.safe_dump({"experiments": [sweep | shared, table | shared], "style": style}),
            directory / "table.csv": "\n".join([header, *(",".join(map(str, row)) for row in X)]),
            directory / "mine.py": PLUGIN.replace("0.5", SCALE.format(0.5 - variant["plugin"])),
            directory / "helper.py": f"SHIFT = 0.{variant['helper']}",
            directory / "shift.txt": f"0.{2 * variant['plugin_data']}",
            self.library_file: self.library_source
            + "\nMETRICS['risk'] = METRICS['train_error']\n" * variant["library"],
        }
        for path, text in texts.items():
            if not path.exists() or path.read_text() != text:
                path.write_text(text)

    def pop_arguments(self):
        """Return the arguments of the next run, with the options that events have requested."""
        options, self.next_options = self.next_options, []
        target = self.random.choice([self.target, self.target, f"figures/{self.target}.csv"])
        return [target, *options, "--configfile", "mine.yaml"]

    def run_workflow(self, directory):
        self.write_inputs(directory)
        return run_interpolab(directory, *self.pop_arguments(), command=self.command)

    def read_outputs(self, directory):
        return {path.name: path.read_bytes() for path in directory.glob(f"figures/{self.target}.*")}

    def get_expected_outputs(self):
        """Return the outputs of a run of the current inputs in an empty directory."""
        key = (self.target, *self.variants[self.target].values())
        if key not in self.expected_outputs:
            empty = self.tmp_path / f"empty{len(self.expected_outputs)}"
            empty.mkdir()
            self.run_workflow(empty)
            self.expected_outputs[key] = self.read_outputs(empty)
        return self.expected_outputs[key]

    def take_snapshot(self):
        """Keep the figures and their manifest, as a commit would."""
        paths = filter(os.path.isfile, (self.directory / "figures").rglob("*"))
        self.snapshots.append({path: path.read_bytes() for path in paths})

    def list_lost_texts(self):
        paths = [*self.directory.glob("figures/*.*"), *self.directory.glob("results/default/replaced/*")]
        return self.user_texts - {path.read_bytes() for path in paths if path.is_file()}

    def sample_stored_files(self, pattern):
        files = sorted(self.directory.glob(f"results/default/{pattern}"))
        return self.random.sample(files, (len(files) + 1) // 2)

    # Events

    def edit_input(self):
        self.variants[self.target][self.random.choice(INPUTS[self.target])] ^= 1

    def edit_plugin_dependency(self):
        self.variants[self.target][self.random.choice(INPUTS[self.target][:2])] ^= 1

    def force_rule(self):
        self.next_options = ["--forcerun", self.random.choice(FORCED_RULES)]

    def kill_run(self):
        """Start a run with other inputs, and kill it during a random job."""
        before = dict(self.variants[self.target])
        self.edit_input()
        self.write_inputs(self.directory)
        if self.random.random() < 0.5:
            shutil.rmtree(self.directory / "results" / "default" / "trials" / self.target, ignore_errors=True)
        command = [*self.command, "run", *self.pop_arguments(), "--show-jobs"]
        with subprocess.Popen(
            command, cwd=self.directory, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        ) as process:
            job_starts = (line for line in process.stderr if line.startswith(b"Execute"))
            for _ in range(self.random.randint(1, 3)):
                next(job_starts, None)
            time.sleep(self.random.uniform(0, 1.2))
            signal_number = self.random.choice([signal.SIGKILL, signal.SIGHUP, signal.SIGTERM])
            with suppress(ProcessLookupError):
                self.random.choice([os.kill, os.killpg])(process.pid, signal_number)
        if self.random.random() < 0.5:
            self.variants[self.target] = before

    def delete_metadata(self):
        shutil.rmtree(self.directory / self.random.choice([".snakemake", "results/.state"]), ignore_errors=True)

    def restore_figures(self):
        """Restore earlier figures, with or without their manifest."""
        with_manifest = self.random.random() < 0.5
        for path, content in self.random.choice(self.snapshots).items():
            is_users = path.exists() and path.read_bytes() in self.user_texts
            if path.stem.startswith(self.target) and not is_users and (with_manifest or path.suffix != ".json"):
                path.write_bytes(content)

    def write_user_files(self):
        """Add a file to the figures directory, and overwrite a table that the workflow wrote."""
        table = self.directory / "figures" / f"{self.target}.csv"
        paths = [table.with_name(f"notes{len(self.user_texts)}.csv")]
        if table.exists() and table.read_bytes() not in self.user_texts:
            paths.append(table)
        for path in paths:
            text = f"user's text {len(self.user_texts)}".encode()
            path.write_bytes(text)
            self.user_texts.add(text)

    def randomize_mtimes(self):
        for path in sorted(self.directory.rglob("*.*")):
            with suppress(FileNotFoundError):
                os.utime(path, (0, self.random.uniform(1e9, 3e9)))

    def corrupt_stored_files(self):
        """Corrupt stored files, and perhaps delete the summary, so that they are read again."""
        for path in self.sample_stored_files(f"*/{self.target}/*/*.*") + self.sample_stored_files("data/*/*/*.npz"):
            with suppress(FileNotFoundError):
                content = path.read_bytes()
                path.write_bytes(self.random.choice([b"", content[: len(content) // 2], content.replace(b"1", b"2")]))
        if self.random.random() < 0.5:
            shutil.rmtree(self.directory / "results" / "default" / "summaries" / self.target, ignore_errors=True)

    def copy_chunks(self):
        """Copy chunks, with their checksum files, to other names and other cache keys."""
        directories = sorted(self.directory.glob(f"results/default/trials/{self.target}/*/"))
        for path in self.sample_stored_files(f"trials/{self.target}/*/*.csv"):
            name = self.random.choice([path.name, "0-4 (copy).csv", "0-99.csv", "4-5.csv", "3-1.csv"])
            destination = self.random.choice(directories) / name
            for suffix in ("", ".seal"):
                with suppress(shutil.SameFileError, FileNotFoundError):
                    shutil.copy(f"{path}{suffix}", f"{destination}{suffix}")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_any_sequence_of_events_ends_in_the_outputs_of_an_empty_directory(tmp_path):
    scenario = Scenario(tmp_path)
    events = [
        *(scenario.edit_plugin_dependency, scenario.force_rule, scenario.kill_run, scenario.delete_metadata),
        *(scenario.restore_figures, scenario.randomize_mtimes, scenario.write_user_files),
        *(scenario.corrupt_stored_files, scenario.copy_chunks, scenario.edit_input),
    ]
    directory = scenario.directory
    scenario.run_workflow(directory)
    scenario.expected_outputs["sweep", *scenario.variants["sweep"].values()] = scenario.read_outputs(directory)
    scenario.take_snapshot()
    for index in range(SEQUENCE_COUNT):
        if index % 10 == 9:
            scenario.target = scenario.random.choice(list(INPUTS))
        # The first three sequences together contain every event.
        sequence = events[index::3] if index < 3 else scenario.random.choices(events, k=scenario.random.randint(2, 4))
        description = f"sequence {index}, {scenario.target}: {[event.__name__ for event in sequence]}"
        print(description, flush=True)
        for event in sequence:
            event()
        scenario.run_workflow(directory)
        outputs = scenario.read_outputs(directory)
        assert len(outputs) == 3
        assert outputs == scenario.get_expected_outputs(), description
        assert not scenario.list_lost_texts(), description
        scenario.take_snapshot()
        if index % 10 == 2:
            before = get_mtimes(directory, "figures/*")
            assert "Nothing to be done" in scenario.run_workflow(directory)
            assert get_mtimes(directory, "figures/*") == before
