"""A Snakemake logger plug-in that records the jobs of a dry run for its estimate."""

import logging

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from interpolab.cli.dry_run import PLANNED_JOBS, PlannedJob


class LogHandler(LogHandlerBase):
    has_filter = True  # Snakemake's filter would drop the jobs under --quiet.
    writes_to_stream = writes_to_file = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        if fields.get("event") == LogEvent.JOB_INFO:
            outputs = [output.partition(" (")[0] for output in fields["output"]]  # Flags follow in parentheses.
            PLANNED_JOBS.append(PlannedJob(fields["rule_name"], outputs, fields["resources"].get("mem_mb")))
