"""All analyses of a run by name. Listing them is cheap, and each is built only when it is requested."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from interpolab.analyses.analysis import Analysis, build_analysis
from interpolab.analyses.analysis_config import ORIGINAL_TABLE, THEORY_LINES_TABLE, Block, validate_block
from interpolab.analyses.builtin import (
    FIT_RULE,
    THEORY_RULE,
    BuiltinAnalysis,
    ChecksumGetter,
    list_extension_analyses,
    list_paper_analyses,
)
from interpolab.analyses.config_sections import AnalysisSections
from interpolab.analyses.inheritance import extend_block
from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.file_names import to_file_name
from interpolab.common.schema import as_list, require_known

_PATH_KEYS = ("path", "label_file", "test_path")


def _find_paths(value: object) -> Iterator[str]:
    """Yield the text under each of `_PATH_KEYS`, at any depth of `value`."""
    if isinstance(value, list):
        for item in value:
            yield from _find_paths(item)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if str(key).removeprefix("data.") in _PATH_KEYS:
                yield from (path for path in as_list(item) if isinstance(path, str))  # type: ignore[attr-defined]
            else:
                yield from _find_paths(item)


class AnalysisCatalog:
    """The built-in analyses and the blocks under `experiments:` in `sections`.

    Paths in the blocks are relative to `working_directory`. `get_checksum` returns the SHA-256 of a table's file,
    which identifies Leukemia; by default it returns the `sha256` that the config declares.
    """

    def __init__(
        self, sections: AnalysisSections, working_directory: Path, get_checksum: ChecksumGetter | None = None
    ) -> None:
        self._sections = sections
        self._working_directory = working_directory
        self._get_checksum = get_checksum or (lambda file: file.sha256)
        entries: list[BuiltinAnalysis | Block] = [
            *list_paper_analyses(sections),
            *sections.experiments,
            *list_extension_analyses(sections),
        ]
        typed_names = [str(entry["name"]) if isinstance(entry, dict) else entry.name for entry in entries]
        self.names = list(map(to_file_name, typed_names))  # A name that is used twice occurs twice.
        self.display_names = dict(zip(self.names, typed_names, strict=True))
        self._entries = dict(zip(self.names, entries, strict=True))
        self._analyses: dict[str, Analysis] = {}

    def is_extension(self, name: str) -> bool:
        """Return whether the analysis `name` is built in but belongs to neither paper."""
        entry = self._entries[name]
        return isinstance(entry, BuiltinAnalysis) and entry.is_extension

    def _resolve_name(self, typed_name: str) -> str:
        name = to_file_name(typed_name)
        if name not in self._entries:
            require_known("analyses", typed_name, list(self._entries))
        return name

    def _list_lineage(self, name: str) -> list[BuiltinAnalysis | Block]:
        """Return the entry `name`, followed by the entry that it extends, and so on."""
        names = [name]
        while isinstance(entry := self._entries[names[-1]], dict) and entry.get("extends") is not None:
            with prefix_errors(f"experiment {entry['name']}: extends"):
                parent_name = self._resolve_name(str(entry["extends"]))
                if parent_name in names:
                    raise InputError(f"{' extends '.join([*names, parent_name])}, which is a cycle")
            names.append(parent_name)
        return [self._entries[name] for name in names]

    def _get_input_rules(self, name: str) -> dict[str, str]:
        """Return the rule of each input that the analysis `name` may have, without building it."""
        lineage = self._list_lineage(name)
        main_rule: str | None = FIT_RULE
        table_rules: dict[str, str] = {}
        for entry in reversed(lineage):
            if isinstance(entry, BuiltinAnalysis):
                main_rule = entry.rule
                table_rules |= entry.table_rules
            block = entry.section if isinstance(entry, BuiltinAnalysis) else entry
            if isinstance(block, dict):
                main_rule = main_rule or FIT_RULE
                table_rules[THEORY_LINES_TABLE] = FIT_RULE
                if block.get("extends") is not None:
                    table_rules[ORIGINAL_TABLE] = main_rule
                for table, keys in (block.get("inputs") or {}).items():
                    table_rules[table] = THEORY_RULE if "solve" in keys else table_rules.get(table, FIT_RULE)
        if isinstance(lineage[0], BuiltinAnalysis):
            name = lineage[0].shares_inputs_with or name
        rules = {f"{name}_{table}": rule for table, rule in table_rules.items()}
        return {name: main_rule} | rules if main_rule else rules

    @cached_property
    def _rules_by_owner(self) -> dict[str, dict[str, str]]:
        return {name: self._get_input_rules(name) for name in self._entries}

    @cached_property
    def input_rules(self) -> dict[str, str]:
        """The rule that computes each input, by the input's name. It includes inputs that may turn out not to exist."""
        return {name: rule for rules in self._rules_by_owner.values() for name, rule in rules.items()}

    @property
    def further_input_names(self) -> list[str]:
        """The inputs that are named ANALYSIS_TABLE. The planner rejects any that occurs twice or names an analysis."""
        return [name for owner, rules in self._rules_by_owner.items() for name in rules if name.startswith(f"{owner}_")]

    def get_input_owner(self, input_name: str) -> str:
        """Return the name of the first analysis that may have the input `input_name`."""
        return next(owner for owner, rules in self._rules_by_owner.items() if input_name in rules)

    def list_data_paths(self) -> list[str]:
        """Return every data file that the settings name, whether or not a requested analysis reads it."""
        sections = self._sections
        entries = [dict(entry) for entry in (*sections.datasets, *sections.image_sets)]
        public_tables = [f"{name}.mat" for name in sections.real_tables.tables]
        return [*_find_paths([*entries, *sections.experiments, sections.kernel_bias]), *public_tables]

    def build(self, name: str) -> Analysis:
        """Return the analysis `name`, building it on the first call."""
        if name not in self._analyses:
            entry = self._list_lineage(name)[0]
            if isinstance(entry, dict):
                self._analyses[name] = self.build_from_block(entry)
            else:
                block = entry.render_block(self._get_checksum)
                paper_settings = bool(block.pop("paper_settings", False))
                self._analyses[name] = Analysis(
                    name, block, self._working_directory, paper_settings, entry.shares_inputs_with
                )
        return self._analyses[name]

    def build_from_block(self, block: Block) -> Analysis:
        """Return the analysis that a user's `block` defines. The block may extend any analysis of the catalog."""
        if block.get("extends") is not None:
            validate_block(block, "experiment")
            with prefix_errors(f"experiment {block['name']}: extends"):
                parent_name = self._resolve_name(str(block["extends"]))
            block = extend_block(self.build(parent_name), block)
        return build_analysis(block, self._working_directory)

    def format_block(self, typed_name: str) -> str:
        """Return the analysis `typed_name` as a config file, with its template evaluated and `extends` resolved."""
        from interpolab.analyses.block_format import format_config

        analysis = self.build(self._resolve_name(typed_name))
        block = dict(analysis.block)
        if "trials" in analysis.inputs:
            block["stream"] = analysis.inputs["trials"].stream
        return format_config(block)
