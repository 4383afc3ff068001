"""Draw one chart, in the format of each output."""

import sys

from provenbench.report.charts.chart import Chart
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    # For seaborn scipy is optional. No chart needs it, and its import would double the job's time.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    from provenbench.report.charts.figures import save

    with job.beside_others():
        save(Chart.from_json(job.inputs[0].read_text("utf-8")), job.outputs)


if __name__ == "__main__":
    run_job(main)
