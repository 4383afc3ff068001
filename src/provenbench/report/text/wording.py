"""The words for a verdict, for a speed-up with its interval, and for which side is fastest."""

from collections.abc import Iterable
from typing import NamedTuple

from provenbench.analysis.summary import Row
from provenbench.analysis.verdict import THRESHOLD, WHY_MEANS_DIFFER, Ratio
from provenbench.model import units
from provenbench.model.numerals import interval_text, rounded

FAILED = {"wrong": "was wrong", "crashed": "crashed", "timeout": "timed out"}


class Wording(NamedTuple):
    """The words for a metric. A speed-up is a `Ratio` that is above 1 where a side is better."""

    best: str
    good: str
    better: str
    worse: str

    def verdict(self, verdict: str) -> str:
        return {"better": self.better, "worse": self.worse, "same": "level"}.get(verdict, verdict)

    def amount(
        self, speed_up: Ratio, baseline: str, *, by: str = "", with_verdict: bool = False
    ) -> str:
        """Word a speed-up: `1.13× as fast as b by wall time (95% interval 1.05–1.21; faster)`."""
        how_surely = interval_text(speed_up.ci_low, speed_up.ci_high)
        if with_verdict:
            how_surely += f"; {self.verdict(speed_up.verdict)}"
        clock = f" by {by}" if by else ""
        amount = f"{rounded(speed_up.ratio)}× as {self.good} as {baseline}{clock}"
        if not speed_up.of_means:
            return f"{amount} ({how_surely})"
        return (
            f"{amount} in the median ({how_surely}), but {rounded(speed_up.of_means)}× as "
            f"{self.good} in the mean, since {WHY_MEANS_DIFFER}"
        )

    def winner(
        self,
        leader: str,
        rival: str,
        speed_up: Ratio,
        *,
        place: str = "",
        by: str = "",
        on_average: bool = False,
        threshold: float = THRESHOLD,
        short_names: tuple[str, str] | None = None,
    ) -> str:
        """Say whether the leader is fastest, given its speed-up over its closest rival.

        `short_names` stand for the leader and the rival where the sentence names them again.
        """
        amount, where = self.amount(speed_up, rival, by=by), f" in {place}" if place else ""
        if speed_up.verdict == "better":
            return f"{leader} is {self.best}{' on average' if on_average else ''}{where}: {amount}."
        if speed_up.verdict == "same":
            level = f"are level{where}, within {percent(threshold)}"
            first, second = short_names or (leader, rival)
            amount = self.amount(speed_up, second, by=by)
            return f"{leader} and {rival} {level}: {first} is {amount}."
        return f"No clear winner{where}: {leader} is {amount}{doubt_about(speed_up)}."


OF_SPEED = Wording("fastest", "fast", "faster", "slower")
NEUTRAL = Wording("best", "good", "better", "worse")


def wording_for(rows: Iterable[Row]) -> Wording:
    """Choose the words of speed for times and rates, and neutral words for other metrics."""
    is_speed = all(units.usually_better(row.unit or "") == row.better for row in rows)
    return OF_SPEED if is_speed else NEUTRAL


def times(ratio: Ratio) -> str:
    """Format a ratio with its interval, for a table: `1.13× (1.05–1.21)`."""
    interval = span(ratio.ci_low, ratio.ci_high) or "no interval"
    return f"{rounded(ratio.ratio)}× ({interval})" if ratio.ratio else ""


def span(low: float | None, high: float | None, digits: int = 3) -> str:
    """Format a ratio's interval, or return nothing if there is none."""
    return f"{rounded(low, digits)}–{rounded(high, digits)}" if low else ""


def with_span(value: float | None, low: float | None, high: float | None, suffix: str = "") -> str:
    """Format a speed-up or an efficiency for a table: `0.880 (0.860–0.900)`."""
    if value is None:
        return ""
    is_exact = value == low == high
    return f"{rounded(value)}{suffix}" + (
        "" if is_exact else f" ({span(low, high) or 'no interval'})"
    )


def duration(ms: float | None, scale_ms: float | None = None, unit: str | None = None) -> str:
    """Format a time in the unit that suits it, or that suits `scale_ms`."""
    if ms is None:
        return ""
    size = scale_ms or ms
    factor, name = (1e3, " µs") if size < 1 else (1, " ms") if size < 1e3 else (1e-3, " s")
    return rounded(ms * factor) + (name if unit is None else unit)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def doubt_about(speed_up: Ratio) -> str:
    """Return the clause that follows an inconclusive amount, unless the amount gives the reason."""
    is_unexplained = speed_up.verdict == "inconclusive" and not speed_up.of_means
    return ", which is inconclusive" if is_unexplained else ""
