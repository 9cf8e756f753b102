"""Resolves `extends`: merges a block over the block of the analysis that it names."""

from collections.abc import Mapping
from pathlib import Path

from interpolab.analyses.analysis import Analysis, build_analysis
from interpolab.analyses.analysis_config import EXPERIMENT_KEYS, ORIGINAL_TABLE, Block, merge_config
from interpolab.analyses.analysis_validation import list_plot_names
from interpolab.analyses.summaries import list_axes
from interpolab.common.errors import InputError
from interpolab.common.schema import as_list
from interpolab.experiments.parameter_grid import expand_grid

_BUILTIN_HOOK_KEYS = ("hooks", "parameters", "inputs", "tolerance")
_KIND_SPECIFIC_PLOT_KEYS = ("y", "colour", "band", "bars", "reference", "log", "subtitle", "xlabel", "ylabel", "ylim")


def _omit_keys(block: Mapping[str, object], *keys: str) -> Block:
    return {key: value for key, value in block.items() if key not in keys}


def _override_table(table: Block, data: Block, axes: Block) -> Block:
    """Return `table` with `data` and `axes` set wherever it or one of its variants has `data` or `sweep`."""
    table = dict(table)
    if table.get("data") is not None:
        is_same_model = data.get("model") in (None, table["data"].get("model", "linear"))
        table["data"] = table["data"] | data if is_same_model else data
    if table.get("sweep") is not None:
        grids = [
            {axis: values for axis, values in (grid | axes).items() if values is not None}
            for grid in as_list(table["sweep"])  # type: ignore[attr-defined]
        ]
        table["sweep"] = grids[0] if len(grids) == 1 else grids
    if table.get("variants"):
        table["variants"] = [_override_table(variant, data, axes) for variant in table["variants"]]
    return table


def _merge_experiment(parent: Block, changes: Block) -> Block:
    """Return the experiment keys of `parent` with those of `changes` applied."""
    table = {key: parent[key] for key in EXPERIMENT_KEYS if key in parent}
    is_single_grid = isinstance(changes.get("sweep"), Mapping)
    table = {key: {} for key in ("data", "sweep") if changes.get(key)} | table
    table = _override_table(table, changes.get("data") or {}, changes["sweep"] if is_single_grid else {})
    replaced = _omit_keys(changes, "data", *(["sweep"] if is_single_grid else []))
    if table.get("variants"):
        table["variants"] = [_omit_keys(variant, *replaced) for variant in table["variants"]]
    return table | replaced


def _get_experiment_changes(parent: Analysis, block: Block) -> Block:
    """Return the experiment keys of `block`. A key of `data` that `parent` sweeps becomes an axis of one value."""
    changes = {key: block[key] for key in EXPERIMENT_KEYS if block.get(key) is not None}
    sweep = changes.get("sweep", {})
    if isinstance(sweep, Mapping):
        swept = {
            axis: [changes["data"][name]]
            for axis in list_axes(parent.experiments)
            if (name := axis.removeprefix("data.")) in changes.get("data", {}) and axis not in sweep
        }
        if swept:
            changes["data"] = _omit_keys(changes["data"], *(axis.removeprefix("data.") for axis in swept))
            changes["sweep"] = swept | dict(sweep)
    return changes


def _remove_stale_keys(inherited: Block, parent: Analysis, changes: Block) -> Block:
    """Return `inherited` without the keys that hold for the experiment of `parent` only before `changes`."""
    changed_keys = set(changes)
    stale_keys = {"caption"}
    stale_plot_keys = {"title", "subtitle", "reference"}
    stale_claim_keys = set()
    if parent.config.has_builtin_hooks:
        stale_keys.update(_BUILTIN_HOOK_KEYS)
    if "data" in changed_keys:
        stale_claim_keys.add("population_size")
    if changes.get("data", {}).keys() & {"model", "noise_model", "task"}:
        stale_plot_keys.update(["labels", "percent", "names"])  # "10% flipped" depends on these parameters.
    if changed_keys != {"data"}:
        stale_keys.update(["must_interpolate", "diagnostics"])
    if changed_keys & {"estimators", "metrics", "variants"}:
        stale_keys.add("summary")
    if "metrics" in changed_keys:
        stale_plot_keys.update(["metrics", "percent", "ylabel", "ylim"])
    claims = [
        claim | {"skip": "the experiment differs from that of the reference curve"}
        if "matches_reference" in claim
        else _omit_keys(claim, *stale_claim_keys)
        for claim in inherited.get("claims", [])
    ]
    plot = _omit_keys(inherited.get("plot", {}), *stale_plot_keys)
    return _omit_keys(inherited, *stale_keys) | {"plot": plot, "claims": claims}


def _find_error(block: Block, working_directory: Path) -> InputError | None:
    try:
        build_analysis(block, working_directory).validate()
    except InputError as error:
        return error
    return None


def _build_original_table(parent: Analysis, changes: Block) -> Block:
    """Return the experiment keys to draw for reference: all `changes` but `data`, or none if the others need it."""
    table = _merge_experiment(parent.block, _omit_keys(changes, "data"))
    if set(changes) != {"data"} and _find_error({"name": parent.config.name} | table, parent.working_directory):
        table = _merge_experiment(parent.block, {})
    return dict.fromkeys(EXPERIMENT_KEYS) | {"variants": []} | table


def _remove_stale_references(merged: Block, block: Block, working_directory: Path) -> Block:
    """Remove from `merged` the plot keys, and skip the claims, that are not from `block` and no longer apply."""
    experiment = {key: merged[key] for key in ("name", *EXPERIMENT_KEYS) if key in merged}
    analysis = build_analysis(experiment, working_directory)
    grid_points = [point for config in analysis.experiments for point in expand_grid(config, working_directory)]
    valid_names = list_plot_names(analysis, grid_points)
    plot = dict(merged["plot"])
    for key in set(plot) - set(block.get("plot") or {}):
        if key in ("x", "y", "colour") and plot[key] not in valid_names:
            plot = _omit_keys(plot, key, f"{key}label")
        elif key in ("names", "labels"):
            plot[key] = {name: text for name, text in plot[key].items() if name in valid_names}
    claims = merged["claims"]
    if "claims" not in block:
        reason = {"skip": "the inherited claim does not apply to the changed experiment"}
        claims = [
            reason | claim if _find_error(experiment | {"claims": [claim]}, working_directory) else claim
            for claim in claims
        ]
        # A name such as "best p is 1" depends on the sweep, whereas the generated one is always right.
        claims = [claim if "skip" in claim else _omit_keys(claim, "name") for claim in claims]
    return merged | {"plot": plot, "claims": claims}


def extend_block(parent: Analysis, block: Block) -> Block:
    """Return a block without `extends` that applies `block` to `parent`, on the same random stream.

    `data`, `sweep`, `plot`, `parameters` and `inputs` merge key by key, and other keys are replaced. If the experiment
    changes, what was specific to the old one is removed, including built-in hooks. If `data` changes, the table
    `original` is added.
    """
    changes = _get_experiment_changes(parent, block)
    before = _merge_experiment(parent.block, {})
    experiment = _merge_experiment(parent.block, changes)
    changed_keys = {
        key for key in changes if repr(_merge_experiment(parent.block, {key: changes[key]})) != repr(before)
    }
    inherited = _omit_keys(parent.block, *EXPERIMENT_KEYS)
    if "trials" in parent.inputs:
        inherited["stream"] = parent.inputs["trials"].stream
    if changed_keys:
        inherited = _remove_stale_keys(inherited, parent, {key: changes[key] for key in changed_keys})
    if isinstance(block.get("plot"), Mapping) and block["plot"].get("kind") not in (None, parent.config.plot.kind):
        inherited["plot"] = _omit_keys(inherited.get("plot", {}), *_KIND_SPECIFIC_PLOT_KEYS)
    if "data" in changed_keys and parent.experiments:
        inherited["inputs"] = inherited.get("inputs", {}) | {ORIGINAL_TABLE: _build_original_table(parent, changes)}
    settings = _omit_keys(block, "extends", *EXPERIMENT_KEYS)
    merged = {"name": block["name"]} | experiment | merge_config(_omit_keys(inherited, "name"), settings)
    merged |= {key: settings[key] for key in ("summary", "tolerance") if key in settings}
    if changed_keys - {"data"}:
        merged = _remove_stale_references(merged, block, parent.working_directory)
    return merged
