"""The worker of `provenbench judge`. It imports PyTorch once, and forks a judge for each problem.

A judge stays for the next order on its problem, so that it keeps the device and its references.
"""

import gc
import importlib.util
import json
import multiprocessing
import os
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from provenbench.model.events import emit
from provenbench.model.job import Judge
from provenbench.model.judging import JudgeJob, Task
from provenbench.model.measurement import Failure
from provenbench.worker.judging import isolation
from provenbench.worker.supervision import children
from provenbench.worker.supervision.supervisor import orders_beside, supervising

_NO_TORCH = (
    "PyTorch is not installed here: `pip install 'provenbench[torch]'`, or say "
    "`--environment pytorch-cpu`"
)


def main(job_file: str) -> None:
    job: JudgeJob = json.loads(Path(job_file).read_text())
    if not importlib.util.find_spec("torch"):
        emit({"event": "refused", "reason": _NO_TORCH})
        return
    # The import starts no thread and no driver, so this process may fork afterwards.
    importlib.import_module("provenbench.worker.judging.judge")
    gc.freeze()  # so that no fork pays for walking, and so copying, PyTorch's objects
    incoming, judge = Path(tempfile.mkdtemp()), None
    with supervising(Path(job_file).parent):
        for order in orders_beside(job_file):
            assert order["order"] == "judge"
            if not (judge and judge.can_take(order)):
                children.end_all()
                judge = _JudgeProcess(job, order["task"]["problem"], incoming)
            judge.carry_out(order)


class _JudgeProcess:
    def __init__(self, job: JudgeJob, problem: str, incoming: Path) -> None:
        self._problem = problem
        self._last: Task | None = None
        self._has_room = self._is_sound = True
        self._connection, child_end = multiprocessing.Pipe()
        if not (pid := os.fork()):
            self._connection.close()
            _be_judge(job, problem, incoming, child_end)
        self._pid = pid
        child_end.close()

    def can_take(self, order: Judge) -> bool:
        is_wanted = order["task"]["problem"] == self._problem and not order["needs_new_judge"]
        return self._is_sound and is_wanted and (self._has_room or order["task"] == self._last)

    def carry_out(self, order: Judge) -> None:
        try:
            self._connection.send(order)
            # It has run the problem's code, so its reply is not unpickled.
            self._is_sound, self._has_room = map(bool, self._connection.recv_bytes(2))
            self._last = order["task"]
        except (EOFError, OSError, ValueError):
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            reason = f"the judge stopped early: it {children.ending(status)}"
            outcomes = [Failure(status="crashed", reason=reason) for _ in order["candidates"]]
            print()  # the problem may have left a line of its own unfinished
            emit({"event": "judged", "outcomes": outcomes, "loaded": [[] for _ in outcomes]})
            self._is_sound = False


def _be_judge(job: JudgeJob, problem: str, incoming: Path, orders: Connection) -> None:
    from provenbench.worker.judging.judge import ProblemJudge

    try:
        children.die_with_parent()
        pairs = ((task["problem"], candidate) for task, candidate in job["pairs"])
        homes = [isolation.home_of(*pair) for pair in pairs if pair[0] == problem]
        if all(homes):
            isolation.isolate_judge([*filter(None, homes), incoming])
        judge = ProblemJudge(job, incoming)
        while True:
            is_sound = judge.carry_out(orders.recv())
            orders.send_bytes(bytes([is_sound, judge.has_room]))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
