"""Makes results of what was timed in short rounds, which stand in for a sweep's processes."""

from collections.abc import Iterable, Sequence

from provenbench.analysis.compare.side_by_side import Timed
from provenbench.analysis.summary import rows_of, summarise_cells, work_cells
from provenbench.model.disturbance import (
    STAYED_DISTURBED,
    TOLERATED,
    is_disturbed,
    least_disturbed,
    share_of,
)
from provenbench.model.judging import PRECISIONS, SEEN_PRECISION
from provenbench.model.measurement import LOWERED_CLOCK, InRounds, Outcome, Round
from provenbench.provenance.probe import now
from provenbench.records.record import Process

_LEAST_ROUNDS = 6


def timed_of(
    names: Iterable[str],
    results: Sequence[InRounds],
    device: str,
    driver: str,
    unverified: str | None = None,
) -> list[Timed]:
    """`unverified` is a reason to give that status to those that passed."""
    shared = {"device": device, "driver": driver, "date": now(), "unit": "ms", "better": "lower"}
    cells = [shared | _cells(result, unverified) for result in results]
    rows = rows_of(summarise_cells(cells))
    return list(map(Timed, names, rows, map(_notes, results), map(_as_processes, results)))


def over_processes(results: Sequence[InRounds]) -> InRounds:
    """Join the results of one candidate's processes, with a round for each. A failure stands."""
    if len(results) == 1:
        return results[0]
    outcome = max((result["outcome"] for result in results), key=_inexactness)
    rounds = [
        Round(
            wall_ms=[ms for own in kept for ms in own["wall_ms"]],
            device_ms=[ms for own in kept for ms in own["device_ms"]],
            lost=max((own["lost"] for own in kept), key=share_of),
        )
        for kept in map(_kept_rounds, results if outcome["status"] == "ok" else ())
    ]
    return {"outcome": outcome, "rounds": rounds}


def _inexactness(outcome: Outcome) -> tuple[int, float]:
    if outcome["status"] != "ok":
        return len(PRECISIONS), 0
    measurement = outcome["measurement"]
    seen = str(measurement["about"]["details"][SEEN_PRECISION])
    return PRECISIONS.index(seen), measurement["error_over_bound"] or 0


def _is_disturbed(own: Round) -> bool:
    return is_disturbed(own["lost"], TOLERATED)


def _kept_rounds(result: InRounds) -> list[Round]:
    return least_disturbed(
        result["rounds"], _LEAST_ROUNDS, lambda own: (_is_disturbed(own), share_of(own["lost"]))
    )


def _as_processes(result: InRounds) -> list[Process]:
    return [
        Process(
            samples={"time": timed["wall_ms"]},
            device_ms=timed["device_ms"],
            round=number,
            lost=timed["lost"],
            disturbed=_is_disturbed(timed),
        )
        for number, timed in enumerate(result["rounds"])
    ]


def _cells(result: InRounds, unverified: str | None) -> dict[str, object]:
    outcome, rounds = result["outcome"], _kept_rounds(result)
    cells: dict[str, object] = {"details": {}, "medians": (), "device_medians": ()}
    if outcome["status"] != "ok":
        return cells | outcome
    measurement = outcome["measurement"]
    cells |= {
        "status": "unverified" if unverified else "ok",
        "reason": unverified,
        "samples": [own["wall_ms"] for own in rounds],
        "details": measurement["about"]["details"],
        "error_over_bound": measurement["error_over_bound"],
        "peak_memory_bytes": measurement["peak_memory_bytes"],
        "to_ms": 1,
    }
    if all(own["device_ms"] for own in rounds):
        cells["device_ms"] = [own["device_ms"] for own in rounds]
    return cells | work_cells(measurement["about"])


def _notes(result: InRounds) -> list[str]:
    if result["outcome"]["status"] != "ok":
        return []
    measurement = result["outcome"]["measurement"]
    notes = list(measurement["about"]["notes"])
    if any(map(_is_disturbed, _kept_rounds(result))):
        notes.append(STAYED_DISTURBED)
    if measurement["lowered_clock"]:
        notes.append(f"{LOWERED_CLOCK} in some rounds")
    return notes
