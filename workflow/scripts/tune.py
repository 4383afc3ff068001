"""Search the parameters of every tunable case."""

import logging

from provenbench.measure import tuning
from provenbench.sweep.jobs import RuleJob, run_job
from provenbench.sweep.outputs import update_outputs


def main(job: RuleJob) -> None:
    try:
        for line in tuning.tune(job.study, job.request):
            logging.getLogger("provenbench").info(line)
    finally:
        update_outputs(job.study)  # other parameters' results are old now


if __name__ == "__main__":
    run_job(main)
