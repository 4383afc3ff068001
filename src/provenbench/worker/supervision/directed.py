"""Runs one side of a paired comparison: each process, and each turn of one, when it is told to."""

import json
from pathlib import Path

from provenbench.model.events import emit
from provenbench.model.job import ORDERS, Job, Order
from provenbench.worker.supervision import command_cases, python_cases
from provenbench.worker.supervision.supervisor import require_disk_room, supervise
from provenbench.worker.timing.scheduling import move_to_cpu


def main(job_file: str) -> None:
    supervise(job_file, _follow_orders)


def _follow_orders(job: Job) -> None:
    with Path(job["file"]).with_name(ORDERS).open() as lines:
        orders = map(json.loads, lines)
        runner = (
            command_cases.Runner(job)
            if job["kind"] == "command"
            else python_cases.Runner(job, orders)
        )
        order: Order
        for order in orders:
            move_to_cpu(order["cpu"])
            # The round must end before the event goes, since ending it stops a fork server.
            ((index, outcome),) = runner.one_round([order["case"]], not order["round"])
            require_disk_room(job, outcome)
            emit(
                {
                    "event": "end",
                    "case": index,
                    "outcome": outcome,
                    "round": order["round"],
                    "last": outcome["status"] != "ok",
                    "control_ms": None,
                }
            )
