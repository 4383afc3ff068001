"""Runs the script of a rule: reads its command line, logs it, and reports its problems."""

import contextlib
import gc
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from provenbench.files import ownership
from provenbench.files.disk import machine_lock
from provenbench.files.layout import slug
from provenbench.model.errors import MachineFault, Problem, fault_of
from provenbench.study.loading import Study, load_study
from provenbench.study.request import Request, current_request
from provenbench.sweep import workfiles
from provenbench.sweep.watchdog import stop_with_snakemake
from provenbench.worker.supervision import children


@dataclass(frozen=True)
class RuleJob:
    """What Snakemake gives a script."""

    study: Study
    request: Request
    wildcards: Sequence[str] = ()
    inputs: Sequence[Path] = ()
    outputs: Sequence[Path] = ()

    @property
    def target(self) -> str:
        """The target that the first wildcard names."""
        return next(name for name in self.study.config.targets if slug(name) == self.wildcards[0])

    def require_inputs(self) -> None:
        """Raise the problem that an earlier job met, such as a failed build."""
        for message, status in workfiles.problems(self.inputs).items():
            raise Problem(message) if status == Problem.exit_status else MachineFault(message)

    def beside_others(self) -> contextlib.AbstractContextManager[None]:
        """Wait for other studies' timed jobs, unless this sweep only reads stored results."""
        measures = workfiles.PROGRESS.exists()
        return machine_lock(timed=False) if measures else contextlib.nullcontext()


def run_job(main: Callable[[RuleJob], None]) -> None:
    """Run `main` for the command line `WILDCARDS LOG -- INPUTS -- OUTPUTS`.

    A job whose output is a flag file notes its problem and succeeds. Snakemake then goes on to the
    other targets and the tables, and the sweep fails at its end.
    """
    words = sys.argv[1:]
    first = words.index("--")
    second = words.index("--", first + 1)
    *wildcards, log = words[:first]
    inputs, outputs = [*map(Path, words[first + 1 : second])], [*map(Path, words[second + 1 :])]
    gc.set_threshold(1_000_000)  # collecting over many records would take longer than reading them
    try:
        stop_with_snakemake()
        children.adopt_orphans()  # those of a supervisor that was killed
        logger, request = _logger(log), current_request()
        try:
            study = load_study(Path.cwd(), request.overrides)
            main(RuleJob(study, request, wildcards, inputs, outputs))
            logger.debug("done")
        except (Problem, OSError) as error:
            problem = error if isinstance(error, Problem) else fault_of(error)
            logger.debug(problem)
            if not outputs or outputs[0].suffix != ".done":
                sys.exit(str(problem))
            workfiles.note_problem(outputs[0], problem)
    except OSError as error:
        sys.exit(str(fault_of(error)))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        children.end_all()


def _logger(path: str) -> logging.Logger:
    logging.raiseExceptions = False  # a full disk is reported once, as itself
    logger = logging.getLogger("provenbench")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(logging.FileHandler(path, "w", encoding="utf-8"))
    logger.debug(ownership.LOG_HEADING)
    logger.addHandler(terminal := logging.StreamHandler())
    terminal.setLevel(logging.INFO)
    return logger
