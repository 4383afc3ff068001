"""Draw one chart, in the format of each output."""

from provenbench.report.chart import Chart
from provenbench.report.figures import save
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    with job.beside_others():
        save(Chart.from_json(job.inputs[0].read_text("utf-8")), job.outputs)


if __name__ == "__main__":
    run_job(main)
