"""The result of `bench`, `time` and `judge`: a table that ends with the answer."""

from collections.abc import Iterator, Mapping, Sequence

from provenbench.analysis.compare.side_by_side import SideBySide, name_of
from provenbench.analysis.points import Point
from provenbench.analysis.verdict import Ratio, contradiction
from provenbench.model.disturbance import STAYED_DISTURBED
from provenbench.model.judging import BASELINES, COMPILED, OF_CEILING, REFERENCE, THEIR_RULE
from provenbench.model.measurement import SHORT_ROUNDS
from provenbench.model.medians import LEAST_FOR_INTERVAL
from provenbench.model.numerals import rounded
from provenbench.model.precisions import SEEN_PRECISION
from provenbench.report.text.context import claim_of
from provenbench.report.text.displays import Display
from provenbench.report.text.wording import OF_SPEED, duration

_OF_THE_ROW = (
    *("status", "reason", "median", "ci_low", "ci_high", "unit"),
    *("device_median", "device_ci_low", "device_ci_high", "throughput", "throughput_unit"),
    *("peak_memory_bytes", "error_over_bound", "device", "driver", "compiler", "libraries", "date"),
)
OF_THE_RATIO = ("ratio", "ratio_low", "ratio_high", "verdict")
_NUMERIC = (
    "wall time",
    "device time",
    "95% interval",
    "range",
    "throughput",
    "memory",
    "ratio",
    "of ceiling",
)
_BASELINE_WORDS = {REFERENCE: "eager PyTorch", COMPILED: "`torch.compile`"}
COLUMNS = ("name", *_OF_THE_ROW, *OF_THE_RATIO, "clock", "notes")
_THEIR_VERDICTS = {True: "passes", False: "fails", None: ""}


def as_dicts(compared: SideBySide) -> list[dict[str, object]]:
    rows = []
    for side, ratio in zip(compared.sides, compared.ratios, strict=True):
        notes = filter(None, (*_notes(side, ratio), ratio and compared.withheld))
        row: dict[str, object] = {"name": name_of(side)}
        row |= {name: getattr(side.row, name) for name in _OF_THE_ROW}
        row |= zip(OF_THE_RATIO, (ratio or Ratio())[:4], strict=True)
        row |= {"clock": compared.clock, "notes": "; ".join(notes) or None}
        if compared.is_judged:
            to_compiled = compared.to_baselines.get(COMPILED, {}).get(name_of(side)) or Ratio()
            row |= zip((f"compiled_{n}" for n in OF_THE_RATIO), to_compiled[:4], strict=True)
            row[SEEN_PRECISION] = side.row.details.get(SEEN_PRECISION)
            row[OF_CEILING] = _of_ceiling(side, compared)
            row[THEIR_RULE] = _passes_their_rule(side)
        rows.append(row)
    return rows


def _notes(side: Point, ratio: Ratio | None) -> list[str]:
    """List what bears on a side's time, in words that sides can share."""
    if side.row.median is None:
        return []
    notes = side.record.about.get("notes", [])
    if "command" in side.record.conditions:  # what it depends on matters only to a study
        notes = notes[: "background" in side.row.details]
    notes = [note for note in notes if note != SHORT_ROUNDS and " stayed disturbed in " not in note]
    doubts = STAYED_DISTURBED if side.row.is_disturbed else None, ratio and contradiction(ratio)
    return [*notes, *filter(None, doubts)]


def display_of(compared: SideBySide) -> Display:
    *sentences, last = answers(compared)
    return as_display(lines_of(compared), [*remarks_on(compared), *sentences], last)


def as_display(lines: Sequence[Mapping[str, str]], remarks: list[str], answer: str) -> Display:
    """Make a table of some lines' cells, without the columns that are empty."""
    names = dict.fromkeys(name for line in sorted(lines, key=len, reverse=True) for name in line)
    every = {name: [line.get(name, "") for line in lines] for name in names}
    return Display(
        {n: cells for n, cells in every.items() if any(cells)}, _NUMERIC, remarks, answer
    )


def lines_of(compared: SideBySide) -> list[dict[str, str]]:
    sides = zip(compared.sides, compared.ratios, strict=True)
    return [_cells(side, ratio, compared) for side, ratio in sides]


def _cells(side: Point, ratio: Ratio | None, compared: SideBySide) -> dict[str, str]:
    row, on_device = side.row, compared.clock == "device"
    low, high = (row.device_ci_low, row.device_ci_high) if on_device else (row.ci_low, row.ci_high)
    times = {"wall time": duration(row.median), "device time": duration(row.device_median)}
    deciding, shown_ms = f"{compared.clock} time", compared.time_of(side)
    cells = {"name": name_of(side), "status": row.status, deciding: times.pop(deciding)}
    has_few = any(len(passed.row.medians) < LEAST_FOR_INTERVAL for passed in compared.passed)
    cells["range" if has_few else "95% interval"] = (
        f"{duration(low, shown_ms, '')}–{duration(high, shown_ms)}" if low else ""
    )
    cells |= times
    if row.throughput and row.median and shown_ms:
        rate = rounded(row.throughput * row.median / shown_ms)
        cells["throughput"] = f"{rate} {row.throughput_unit}"
    if row.peak_memory_bytes:
        cells["memory"] = f"{rounded(row.peak_memory_bytes / 2**20)} MiB"
    if ratio and len(compared.fastest) > 1:
        cells["ratio"] = rounded(ratio.ratio)
        cells["verdict"] = "baseline" if side is compared.passed[0] else ratio.verdict
    share = _of_ceiling(side, compared)
    cells["of ceiling"] = f"{rounded(100 * share, 2)}%" if share else ""
    cells["as exact as"] = str(row.details.get(SEEN_PRECISION, ""))
    cells["their rule"] = _THEIR_VERDICTS[_passes_their_rule(side)]
    return cells


def _of_ceiling(side: Point, compared: SideBySide) -> float | None:
    least_ms, time_ms = side.record.about.get("least_ms"), compared.time_of(side)
    return least_ms / time_ms if least_ms and time_ms else None


def _passes_their_rule(side: Point) -> bool | None:
    return None if (passes := side.row.details.get(THEIR_RULE)) is None else bool(passes)


def remarks_on(compared: SideBySide) -> Iterator[str]:
    """Yield the device, stack and date, then each reason and note with the sides that have it."""
    yield claim_of([side.row for side in compared.sides])
    for remark, names in sides_by_remark(compared).items():
        yield f"{', '.join(f'`{name}`' for name in names)}: {remark}"


def sides_by_remark(compared: SideBySide) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for side, ratio in zip(compared.sides, compared.ratios, strict=True):
        reason = [f"{side.row.status}: {side.row.reason}"] if side.row.reason else []
        for remark in (*reason, *_notes(side, ratio)):
            names.setdefault(remark, []).append(name_of(side))
    return names


def answers(compared: SideBySide) -> list[str]:
    """Say which side is fastest, or for `judge` how each candidate did."""
    if not compared.is_judged:
        return [_which_is_fastest(compared)]
    sides = compared.sides
    candidates = [side for side in sides if name_of(side) not in BASELINES] or sides[1:] or sides
    return [_how_it_did(candidate, compared) for candidate in candidates]


def _which_is_fastest(compared: SideBySide) -> str:
    fastest, by = compared.fastest, f"{compared.clock} time"
    if compared.withheld:
        return f"No verdict: {compared.withheld}."
    if not fastest:
        is_timed = bool(compared.passed)
        return "Nothing has a device time." if is_timed else "Nothing passed, so there is no time."
    first, unchecked = f"`{name_of(fastest[0])}`", any(s.row.status != "ok" for s in fastest[:2])
    caveat = " The answers were not verified." if unchecked else ""
    if not (lead := fastest[1:] and compared.ratio(fastest[0], fastest[1])):
        alone = ", and nothing else can be compared" if compared.sides[1:] else ""
        return f"{first} takes {duration(compared.time_of(fastest[0]))} by {by}{alone}.{caveat}"
    speed_up = lead.reversed().as_speed_up()
    winner = OF_SPEED.winner(first, f"`{name_of(fastest[1])}`", speed_up, by=by)
    is_noisy = lead.verdict == "inconclusive" and not lead.of_means
    return f"{winner}{' Measure for longer.' if is_noisy else ''}{caveat}"


def _how_it_did(candidate: Point, compared: SideBySide) -> str:
    name = name_of(candidate)
    if candidate.row.median is None:
        return f"`{name}` has no time: {candidate.row.status}."
    speed_ups = [
        OF_SPEED.amount(ratio.as_speed_up(), _BASELINE_WORDS[baseline], with_verdict=True)
        for baseline, ratios in compared.to_baselines.items()
        if baseline != name and (ratio := ratios[name]) and ratio.ratio
    ]
    by = f": by {compared.clock} time, {', and '.join(speed_ups)}" if speed_ups else ""
    return f"`{name}` passes{by}."
