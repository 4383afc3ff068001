"""The result of `provenbench judge`: the table of `bench`, and each candidate's speed-up."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from provenbench.analysis.compare.side_by_side import (
    SideBySide,
    Timed,
    ratios_to_baselines,
    side_by_side,
)
from provenbench.analysis.fast_p import Score, scores_among
from provenbench.analysis.intervals import ClockName
from provenbench.analysis.verdict import Ratio
from provenbench.model.judging import BASELINES, COMPILED, REFERENCE, SEEN_PRECISION
from provenbench.report.text import timings
from provenbench.report.text.wording import OF_SPEED

_BASELINE_WORDS = {REFERENCE: "eager PyTorch", COMPILED: "`torch.compile`"}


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
            OF_SPEED.amount(ratio.as_speed_up(), _BASELINE_WORDS[baseline], with_verdict=True)
            for baseline, ratios in self.ratios.items()
            if baseline != result.name and (ratio := ratios[result.name]) and ratio.ratio
        ]
        by = f": by {self.compared.clock} time, {', and '.join(speed_ups)}" if speed_ups else ""
        return f"`{result.name}` passes{by}."


def scores_of(problems: Sequence[Verdicts]) -> Iterator[Score]:
    names = [result.name for problem in problems for result in problem.compared.results]
    return scores_among(dict.fromkeys(names, len(problems)), [p.ratios for p in problems])
