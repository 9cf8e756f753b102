"""Write the pages that are generated from the code: `make docs`. The rule graph needs Graphviz's `dot`."""

import inspect
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import interpolab

DOCS = Path(__file__).parent
_SECTIONS = {
    "api": "Experiments",
    "experiments": "Experiments",
    "pipeline": "Experiments",
    "solvers.lp_norm": "lp interpolators",
    "estimators.kernel": "Kernels",
    "estimators": "lp interpolators",
    "solvers": "Chen and El Alaoui's classifiers",
    "kernels": "Kernels",
    "theory": "Theory",
    "common.errors": "Errors",
}
_HEAD = """\
# API reference

<!-- Written by `make docs` from the docstrings. -->

Every name is imported from `interpolab`, and `help(name)` adds an example that the tests run.
"""


def _format_section(title: str, body: str) -> str:
    """Return the numpydoc section with this `title` and `body` as Markdown."""
    if title == "Notes":
        text = body
    else:
        entries = (entry.partition("\n") for entry in re.split(r"\n(?=\S)", body))
        described = ((head.replace(" : ", ": "), " ".join(rest.split())) for head, _, rest in entries)
        items = (f"- `{head}`: {rest}".removesuffix(": ") for head, rest in described)
        text = "\n".join(textwrap.fill(item, 120, subsequent_indent="  ") for item in items)
    return f"**{title}**\n\n{text}"


def _format_entry(name: str) -> str:
    """Return the Markdown reference of the public `name`, without its examples."""
    public = getattr(interpolab, name)
    reference = (inspect.getdoc(public) or "").partition("\n\nExamples\n")[0]
    summary, *rest = re.split(r"\n\n(\w+)\n-+\n", reference)
    parts = [f"### {name}", summary, *map(_format_section, rest[::2], rest[1::2])]
    if "Parameters" in rest[::2]:
        all_parameters = inspect.signature(public).parameters.values()
        parameters = [parameter for parameter in all_parameters if re.search(rf"\b{parameter.name}\b", public.__doc__)]
        signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
        parts.insert(1, f"`{name}{signature}`")
    return "\n\n".join(parts)


def build_api_page() -> str:
    entries: dict[str, list[str]] = {title: [] for title in _SECTIONS.values()}
    for name in sorted(interpolab.__all__, key=str.lower):
        module = getattr(interpolab, name).__module__.removeprefix("interpolab.")
        title = next(title for prefix, title in _SECTIONS.items() if module.startswith(prefix))
        entries[title].append(_format_entry(name))
    return _HEAD + "".join(
        f"\n## {title}\n\n" + "\n\n".join(section_entries) + "\n" for title, section_entries in entries.items()
    )


def draw_rule_graph() -> bytes:
    with tempfile.TemporaryDirectory() as empty_directory:
        command = [str(Path(sys.executable).with_name("interpolab")), "run", "--rulegraph", "--config"]
        command += ["preset=paper", "extensions=true", "offline=false"]
        graph = subprocess.run(
            command, cwd=empty_directory, env={"PATH": os.defpath}, check=True, capture_output=True
        ).stdout
    return subprocess.run(["dot", "-Tsvg"], input=graph, check=True, capture_output=True).stdout


if __name__ == "__main__":
    (DOCS / "api.md").write_text(build_api_page(), encoding="utf-8")
    (DOCS / "rules.svg").write_bytes(draw_rule_graph())
