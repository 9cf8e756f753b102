"""A Snakemake logger plug-in that omits routine messages. The command adds its parent directory to `sys.path`."""

import logging
import sys

from snakemake_interface_logger_plugins.base import LogHandlerBase
from tqdm import tqdm

_PRINTED_MESSAGES = ("Nothing to be done", "Report created", "Creating conda", "submitted with SLURM", "Terminating")
# A script that exits with status 1 has already printed the cause.
_HIDDEN_WARNINGS = (
    "returned non-zero exit status 1.",
    "At least one job did not",
    "Exiting because a job",
    "Restored previous version",
    "no backup found",
)


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            is_printed = any(phrase in message for phrase in _PRINTED_MESSAGES)
        else:
            is_printed = not any(phrase in message for phrase in _HIDDEN_WARNINGS)
        if is_printed:
            tqdm.write(self.format(record), sys.stderr)  # This prints above the progress bar.
