"""Lists the built-in analyses, and renders their templates in workflow/analyses/ with the sections of config.yaml."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from interpolab.analyses.analysis_config import Block, merge_config
from interpolab.analyses.config_sections import LEUKEMIA_SHA256, AnalysisSections
from interpolab.analyses.tolerance import DESCENT_TOLERANCE, SAMPLING_TOLERANCE
from interpolab.common.locations import WORKFLOW
from interpolab.common.schema import ConfigModel, make_p_grid
from interpolab.datasets.formats import TableFile
from interpolab.plotting.style import escape_mathtext

FIT_RULE = "fit_interpolators"
THEORY_RULE = "solve_theory"
_PREDICTION_TABLES = {"theory": FIT_RULE}
_OVERLAP_TABLES = {"theory": THEORY_RULE}
_RATE_TABLES = {"theory": THEORY_RULE, "rates": THEORY_RULE}
_EXTENSIONS = {  # Each has the rule of its trials, and the rules of its further tables.
    "sampled_interpolators": ("sample_interpolators", _OVERLAP_TABLES),
    "predicted_risk": (FIT_RULE, _PREDICTION_TABLES),
    "best_p": (FIT_RULE, _PREDICTION_TABLES),
    "measured_rates": (FIT_RULE, _PREDICTION_TABLES),
    "rarity": (FIT_RULE, _RATE_TABLES),
    "measured_tails": ("measure_tails", _RATE_TABLES),
    "closing_gap": (FIT_RULE, _OVERLAP_TABLES),
    "regularised": (FIT_RULE, _PREDICTION_TABLES),
    "robustness": (FIT_RULE, _PREDICTION_TABLES),
    "kernel_bias": (FIT_RULE, {}),
    "real_tables": (FIT_RULE, {}),
}
_NOISE_LABELS = {
    "flips": "{percent:g}% flipped",
    "random_flips": "{percent:g}% flip chance",
    "logistic": r"logistic, $1/\sigma = {level:g}$",
    "quantization": r"$\sigma = {level:g}$ before the sign",
    "target": r"noise {level:g} $\times$ sd",
}

ChecksumGetter = Callable[[TableFile], str | None]


def format_noise_labels(noise_model: str, levels: list[float]) -> dict[float, str]:
    """Return the legend text of each of the noise `levels` under `noise_model`."""
    label = _NOISE_LABELS[noise_model]
    return {level: label.format(level=level, percent=100 * level) if level else "no noise" for level in levels}


_TEMPLATE_GLOBALS = {
    "np": np,
    "product": product,
    "make_p_grid": make_p_grid,
    "format_noise_labels": format_noise_labels,
    "escape_mathtext": escape_mathtext,
    "LEUKEMIA_SHA256": LEUKEMIA_SHA256,
    "DESCENT_TOLERANCE": DESCENT_TOLERANCE,
    "SAMPLING_TOLERANCE": SAMPLING_TOLERANCE,
}


@dataclass(frozen=True)
class BuiltinAnalysis:
    """What the planner knows of a built-in analysis before its template is rendered."""

    name: str  # As the user typed it, for an entry of `datasets` or `image_sets`.
    template: str  # The stem of a file in workflow/analyses/.
    section: ConfigModel | Block  # A model's keys are variables of the template. A block is merged over the result.
    variables: Mapping[str, object] = field(default_factory=dict)  # These override the config section's variables.
    rule: str | None = FIT_RULE  # The rule that computes its trials, or None if it has none.
    table_rules: Mapping[str, str] = field(default_factory=dict)  # The rule of each entry of its `inputs`.
    shares_inputs_with: str | None = None  # The analysis under whose name its inputs are stored.
    is_extension: bool = False

    def render_block(self, get_checksum: ChecksumGetter) -> Block:
        """Evaluate the template with YTE and return the block. `get_checksum` tells whether a table is Leukemia."""
        from yte import process_yaml

        variables = {**_TEMPLATE_GLOBALS, **dict(self.section), "section": self.section, "name": self.name}
        if isinstance(self.section, TableFile):
            variables["is_leukemia"] = get_checksum(self.section) == LEUKEMIA_SHA256
        template = (WORKFLOW / "analyses" / f"{self.template}.yaml").read_text(encoding="utf-8")
        block = {"name": self.name} | process_yaml(template, variables=variables | dict(self.variables))
        if self.is_extension:
            block["caption"] = f"Ours, not in the papers. {block['caption']}"
        return merge_config(block, self.section) if isinstance(self.section, dict) else block


def _list_depth_analyses(sections: AnalysisSections) -> Iterator[BuiltinAnalysis]:
    cntk = sections.cntk
    for name, layout, sizes in (
        ("cntk_depth", "rows", cntk.as_published),
        ("cntk_depth_as_written", "2d", cntk.as_written),
    ):
        yield BuiltinAnalysis(name, "depth", cntk, {"layout": layout, "image_set": None, **dict(sizes)}, "fit_cntk")
    for entry in sections.image_sets:
        entry_sizes = entry.model_dump(include={"n", "max_depth", "test_size", "trials"}, exclude_none=True)
        variables = {"layout": "2d", "image_set": entry, **dict(cntk.as_written), **entry_sizes}
        yield BuiltinAnalysis(entry.name, "depth", cntk, variables, "fit_cntk")


def list_paper_analyses(sections: AnalysisSections) -> Iterator[BuiltinAnalysis]:
    """Yield the analyses of the two papers in `sections`."""
    for task in ("regression", "classification", "comparison"):
        yield BuiltinAnalysis(f"rates_{task}", "rates", sections.rates, {"task": task}, rule=None)
    yield BuiltinAnalysis("regression", "regression", sections.regression, {"as_published": True})
    yield BuiltinAnalysis("regression_as_written", "regression", sections.regression, {"as_published": False})
    yield BuiltinAnalysis("classification", "classification", sections.classification)
    for entry in sections.datasets:
        yield BuiltinAnalysis(entry.name, "dataset", entry)
    leukemia_entries = (entry for entry in sections.datasets if entry.sha256 == LEUKEMIA_SHA256)
    leukemia_file = next((entry.model_dump(include={"path", "url", "sha256"}) for entry in leukemia_entries), None)
    yield BuiltinAnalysis(
        "replay", "replay", sections.replay, {"leukemia_file": leukemia_file}, table_rules={"leukemia": FIT_RULE}
    )
    yield from _list_depth_analyses(sections)
    yield BuiltinAnalysis("abundance", "abundance", sections.abundance, table_rules=_OVERLAP_TABLES)
    yield BuiltinAnalysis(
        "rate_function", "abundance", sections.abundance, table_rules=_RATE_TABLES, shares_inputs_with="abundance"
    )


def list_extension_analyses(sections: AnalysisSections) -> Iterator[BuiltinAnalysis]:
    """Yield the analyses that go beyond the papers. Each has a template and a key of `sections` with its name."""
    for name, (rule, table_rules) in _EXTENSIONS.items():
        yield BuiltinAnalysis(name, name, getattr(sections, name), {}, rule, table_rules, is_extension=True)
