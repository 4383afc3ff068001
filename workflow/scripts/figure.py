"""Draw one chart as PNG and SVG."""

from provenbench.report.charts import import_seaborn_quickly
from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.outputs import write_figure

import_seaborn_quickly()  # here, so that the job server does it once for all figures


def main(job: RuleJob) -> None:
    with job.beside_others():
        write_figure(job.inputs[0], job.outputs)


if __name__ == "__main__":
    run_job(main)
