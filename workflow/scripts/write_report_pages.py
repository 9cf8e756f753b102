"""Write the pages of the report that are not single figures."""

import json

from interpolab.common.files import write_bytes
from interpolab.pipeline.jobs import job_context
from interpolab.pipeline.report import render_pages

with job_context(snakemake):
    for name, page in render_pages(json.loads(snakemake.params.content)).items():
        write_bytes(snakemake.output[name], page.encode())
