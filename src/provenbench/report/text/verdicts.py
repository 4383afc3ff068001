"""The result of `provenbench judge`: the table of `bench`, and each candidate's speed-up."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from provenbench.analysis.compare.side_by_side import (
    SideBySide,
    Timed,
    ratios_to_baselines,
    side_by_side,
)
from provenbench.analysis.fast_p import Score, comparisons
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.verdict import Ratio
from provenbench.model.judging import BASELINES, COMPILED, REFERENCE, SEEN_PRECISION
from provenbench.model.numerals import interval_text, rounded
from provenbench.report.text import timings

_BASELINE_WORDS = {REFERENCE: "eager PyTorch", COMPILED: "`torch.compile`"}
_VERDICT_WORDS = {"better": "faster", "worse": "slower", "same": "level"}


@dataclasses.dataclass(frozen=True)
class Verdicts:
    """One problem's results, with the reference first."""

    compared: SideBySide
    ratios: Mapping[str, Mapping[str, Ratio | None]]
    """For each baseline that passed, the time of every result over its time."""

    @classmethod
    def of(cls, results: Sequence[Timed], clock: ClockName | None) -> "Verdicts":
        compared, ratios = side_by_side(results, clock), ratios_to_baselines(results, clock)
        if REFERENCE not in ratios:  # no candidate may take its place
            compared = dataclasses.replace(compared, ratios=[None] * len(results))
        return cls(compared, ratios)

    def as_dicts(self) -> list[dict[str, object]]:
        rows = timings.as_dicts(self.compared)
        for row, result in zip(rows, self.compared.results, strict=True):
            ratio = self.ratios.get(COMPILED, {}).get(result.name) or Ratio()
            row |= {
                f"compiled_{n}": v for n, v in zip(timings.OF_THE_RATIO, ratio[:4], strict=True)
            }
            row[SEEN_PRECISION] = result.row.details.get(SEEN_PRECISION)
        return rows

    def text(self) -> str:
        display, results = timings.display_of(self.compared), self.compared.results
        seen = [str(result.row.details.get(SEEN_PRECISION, "")) for result in results]
        columns = display.columns | ({"as exact as": seen} if any(seen) else {})
        own = [result for result in results if result.name not in BASELINES] or results[1:]
        *sentences, last = map(self._sentence, own or results)
        return timings.Display(columns, [*display.remarks, *sentences], last).text()

    def _sentence(self, result: Timed) -> str:
        if result.row.median is None:
            return f"`{result.name}` has no time: {result.row.status}."
        speed_ups = [
            _speed_up(ratio, baseline)
            for baseline, ratios in self.ratios.items()
            if baseline != result.name and (ratio := ratios[result.name]) and ratio.ratio
        ]
        by = f": by {self.compared.clock} time, {', and '.join(speed_ups)}" if speed_ups else ""
        return f"`{result.name}` passes{by}."


def _speed_up(ratio: Ratio, baseline: str) -> str:
    found, low, high = ratio.reversed()[:3]
    interval = interval_text(low, high)
    verdict = _VERDICT_WORDS.get(ratio.verdict, ratio.verdict)
    return f"{rounded(found)}× as fast as {_BASELINE_WORDS[baseline]} ({interval}; {verdict})"


def scores_of(problems: Sequence[Verdicts]) -> Iterator[Score]:
    names = dict.fromkeys(result.name for own in problems for result in own.compared.results)
    for candidate, baseline in comparisons(names):
        if ratios := [
            own.ratios[baseline][candidate] for own in problems if baseline in own.ratios
        ]:
            yield Score(candidate, baseline, ratios, len(problems) - len(ratios))
