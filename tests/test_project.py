import doctest
import re
import runpy
import tomllib
from collections import Counter

import pytest
from packaging.requirements import Requirement

import interpolab
from interpolab.common.locations import PACKAGE
from support import CHECKOUT

PAGES = [*CHECKOUT.glob("*.md"), *(CHECKOUT / "docs").glob("*.md")]


def test_no_two_modules_share_a_name():
    counts = Counter(path.name for path in PACKAGE.rglob("*.py"))
    assert {name for name, count in counts.items() if count > 1} <= {"__init__.py", "base.py"}


@pytest.mark.parametrize("name", [name for name in interpolab.__all__ if not name.endswith("Error")])
def test_a_public_name_is_documented_with_an_example_that_runs(name):
    public = getattr(interpolab, name)
    assert ("Attributes\n" if name in ("FittedPath", "Result") else "Parameters\n") in public.__doc__
    assert "Returns\n" in public.__doc__ or isinstance(public, type)
    assert ">>> " in public.__doc__
    if name != "load_trials":  # its example needs a finished run, and is tested with one
        for example in doctest.DocTestFinder().find(public):
            assert doctest.DocTestRunner().run(example).failed == 0


def test_the_api_reference_follows_the_docstrings():
    assert (CHECKOUT / "docs" / "api.md").read_text() == runpy.run_path(CHECKOUT / "docs" / "generate.py")[
        "build_api_page"
    ]()


def test_the_environments_follow_pyproject():
    envs, project = CHECKOUT / "envs", tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    extra_requirements = {
        "core": extras["excel"],
        "extras": extras["excel"] + extras["tfds"] + extras["neural-tangents"],
        "all": [r for rs in extras.values() for r in rs],
    }
    pins = {
        name: set(re.findall(r"^([\w-]+)==(\S+)", (envs / f"{name}.txt").read_text(), re.MULTILINE))
        for name in extra_requirements
    }
    for name, requirements in extra_requirements.items():
        assert pins[name] <= pins["all"]
        for requirement in map(Requirement, project["dependencies"] + requirements):
            assert dict(pins[name])[requirement.name] in requirement.specifier
    format_conda_environment = runpy.run_path(envs / "pin.py")["format_conda_environment"]
    for name in ("core", "extras"):
        assert (envs / f"{name}.yaml").read_text() == format_conda_environment(envs / f"{name}.txt")


def test_the_manuals_python_examples_run_and_its_links_resolve():
    for page in PAGES:
        text = page.read_text()
        for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            if "load_trials(" not in example:  # that takes a finished run
                exec(example, {})
        for link in re.findall(r'(?:\]\(|src=")([\w./-]+)[)"]', text):
            assert (page.parent / link).exists(), (page, link)
