"""A chart's colours, and its axes' limits and ticks. The ticks fit a phone's width."""

import collections
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from provenbench.analysis.points import grouped
from provenbench.report.charts.chart import Chart, Panel, Scale

COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
"""Petroff's ten colours, which survive colour blindness (arXiv:2107.02270)."""
_LOGARITHMIC = ", log scale"
"""The end of a logarithmic scale's label."""
_MOST_TICKS = 6
_LETTERS_ACROSS = 42
_MANTISSAS = (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)


def is_wide(values: Collection[float], factor: float) -> bool:
    """Tell whether values span more than a factor, and so ask for a logarithmic scale."""
    return bool(values) and max(values) > factor * min(values) > 0


def value_scale(
    label: str, values: Collection[float], *, log: bool, from_zero: bool = True, suffix: str = ""
) -> Scale:
    """Make a scale that holds the values. It is linear if one of them has no logarithm."""
    low, high = min(values, default=0), max(values, default=1)
    if log := log and low > 0:
        margin = max((high / low) ** 0.05, 1.04)
        low, high = low / margin, high * margin
    elif from_zero:
        low, high = 1.04 * min(low, 0), 1.04 * max(high, 0) or float(low == 0)
    else:
        margin = max(0.15 * (high - low), 0.02 * abs(high)) or 1
        low, high = low - margin, high + margin
    ticks = _ticks(low, high, log, suffix)
    return Scale(label + _LOGARITHMIC if log else label, low, high, log, ticks)


def _joined_scale(scales: Sequence[Scale]) -> Scale:
    """Make one scale that spans several scales of the same measure."""
    low, high = min(scale.low for scale in scales), max(scale.high for scale in scales)
    like = max(scales, key=lambda scale: scale.log == (low > 0))
    suffix = "×" if like.ticks[0][1].endswith("×") else ""
    return like._replace(low=low, high=high, ticks=_ticks(low, high, like.log, suffix))


def size_scale(label: str, sizes: Collection[float], *, log: bool) -> Scale:
    """Make a scale with a tick at each size, as far as their labels fit."""
    ordered = sorted(set(sizes))
    log = log and ordered[0] > 0
    places = [math.log(size) if log else size for size in ordered]
    span = places[-1] - places[0] or 1
    ticks, free = [], -math.inf
    for size, place in zip(ordered, places, strict=True):
        text = f"{size:,.0f}" if size.is_integer() and size < 1e9 else f"{size:.6g}"
        reach = span * (len(text) + 3) / _LETTERS_ACROSS / 2
        if place - reach >= free:
            ticks.append((size, text))
            free = place + reach
    ends = places[0] - 0.06 * span, places[-1] + 0.06 * span
    low, high = map(math.exp, ends) if log else ends
    return Scale(label + _LOGARITHMIC if log else label, low, high, log, ticks)


def named_scale(label: str, names: Sequence[str]) -> Scale:
    """Make a scale with a place for each name, counted from 0."""
    return Scale(label, -0.5, len(names) - 0.5, False, list(enumerate(names)))


def _ticks(low: float, high: float, log: bool, suffix: str) -> list[tuple[float, str]]:
    places = _log_ticks(low, high) if log else _linear_ticks(low, high)
    return [(place, f"{_tick_text(place)}{suffix}") for place in places]


def _tick_text(value: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e15:
            return f"{value / size:g}{letter}"
    return f"{value:,g}"


def _linear_ticks(low: float, high: float) -> list[float]:
    rough = (high - low) / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(m * power for m in (1, 2, 2.5, 5, 10, 20) if m * power >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for mantissas in _MANTISSAS:
        ticks = [v for p in powers for m in mantissas if low <= (v := m * 10.0**p) <= high]
        if len(ticks) <= _MOST_TICKS:
            return ticks if len(ticks) > 2 else _linear_ticks(low, high)
    stride = math.ceil(len(ticks) / _MOST_TICKS)
    return [tick for tick in ticks if round(math.log10(tick)) % stride == 0]


class Palette:
    """Gives each comparator one colour, for every figure of a study."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._uses = collections.Counter[str]()

    def colours(self, names: Iterable[str]) -> dict[str, str]:
        """Colour the names in one chart. A new name gets the least used of the free colours."""
        names = list(dict.fromkeys(names))
        taken = {self._given[name] for name in names if name in self._given}
        for name in (name for name in names if name not in self._given):
            colour = min(COLOURS, key=lambda colour: (colour in taken, self._uses[colour]))
            self._given[name] = colour
            self._uses[colour] += 1
            taken.add(colour)
        return {name: self._given[name] for name in names}


def on_shared_scales(charts: Sequence[Chart]) -> list[Chart]:
    """Give a chart and its published namesake one scale, since they stand side by side."""
    # Panels that have separate scales, as a trend's do, share only with their namesakes.
    apart = {
        chart.name
        for chart in charts
        if len({(p.y.low, p.y.high, p.y.label) for p in chart.panels})
        > len({p.y.label.removesuffix(_LOGARITHMIC) for p in chart.panels})
    }

    def measure(chart: Chart, panel: Panel) -> tuple[str, ...]:
        title = panel.title if chart.name in apart else ""
        return chart.name, panel.y.label.removesuffix(_LOGARITHMIC), title

    panels = ((measure(chart, panel), panel.y) for chart in charts for panel in chart.panels)
    groups = grouped(panels, lambda pair: pair[0]).items()
    scales = {key: _joined_scale([scale for _, scale in group]) for key, group in groups}
    return [
        replace(chart, panels=[p._replace(y=scales[measure(chart, p)]) for p in chart.panels])
        for chart in charts
    ]
