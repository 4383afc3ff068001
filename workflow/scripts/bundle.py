"""Pack the study and its evidence."""

import logging

from provenbench.bundles.packing import write_bundle
from provenbench.sweep.jobs import RuleJob, run_job


def main(job: RuleJob) -> None:
    with job.beside_others():
        lines = write_bundle(job.study, job.outputs[0])
    logging.getLogger("provenbench").info("%s\nWrote %s", "\n".join(lines), job.outputs[0])


if __name__ == "__main__":
    run_job(main)
