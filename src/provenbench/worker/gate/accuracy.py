"""The least error bound, which follows from an output's type, and the check against that bound."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provenbench.model.workload import Wrong
from provenbench.worker.gate.layouts import float_limits

SHORT_SUM = 256
FEW_ELEMENTS = 32
REFERENCE_ROUNDING = 1e-13
"""A value under this share of the RMS may be only the reference's own rounding."""
_PIECE = 12_000  # under the size at which malloc asks the kernel for new pages


def default_bound(dtype: np.dtype[Any], terms: int) -> float:
    """Return the error allowed, relative to the larger of an element's size and the output's RMS.

    Each addition adds an independent error of about 0.4·u times the partial sum, so the worst
    order, one term after another, gives about 0.3·u·√K times the result's size. The worst of
    millions of elements lies some ten times further out; 8·u·√K covers that twice over. The
    textbook K·u would let FP16 inputs pass as FP32 at K = 1024.
    """
    unit = float_limits(dtype).eps / 2
    growth = 8 * math.sqrt(max(terms, SHORT_SUM))
    if unit > 2**-24:  # a narrow type: its sums are kept in FP32, and rounded a few times
        return 4 * unit + growth * 2**-24
    return growth * unit * (2 if unit < 2**-24 else 1)  # in FP64 the reference rounds too


def bound_for(dtype: np.dtype[Any], tolerance: float | None, terms: int) -> float:
    """Return a workload's tolerance, or else the default bound. 0 means an exact match."""
    if tolerance is not None and not 0 <= tolerance < 1:
        raise ValueError(
            f"a tolerance of {tolerance} would let an output of zeros or a skipped step pass"
        )
    if dtype.kind not in "fc":
        return 0.0
    return default_bound(dtype, terms) if tolerance is None else float(tolerance)


def poison(dtype: np.dtype[Any], call: int, *, finite: bool = False) -> Any:
    """Return what to fill an output with before a call: NaN, or two values that take turns.

    `finite` is for an output in which NaN is right. It gives values near the type's largest.
    """
    if dtype.kind in "fc" and not finite:
        return dtype.type("nan")
    turn = (call + 1).bit_count() % 2  # it varies among the odd calls too, and among the even
    if dtype.kind == "b":
        return np.bool_(turn)
    patterns = (0xFB, 0x7B) if dtype.kind in "fc" else (0xA5, 0x5A)
    return np.frombuffer(bytes([patterns[turn]] * dtype.itemsize), dtype)[0]


def same_bits(left: NDArray[Any], right: NDArray[Any]) -> bool:
    word = f"u{math.gcd(left.nbytes, 8)}"
    return bool(np.array_equal(left.ravel("K").view(word), right.ravel("K").view(word)))


def rms(values: NDArray[Any]) -> float:
    sizes = np.abs(values[np.isfinite(values)])
    largest = float(sizes.max(initial=0))
    # Scaled first: the squares of very small or very large values leave the type's range.
    return largest * math.sqrt(np.square(sizes / largest).mean()) if largest else 0.0


def usual_size(want: NDArray[Any], other_draws: Iterable[NDArray[Any]]) -> float:
    """Return the RMS over several draws. In a small output, a sum may have cancelled by chance."""
    return rms(np.concatenate([np.ravel(draw) for draw in (want, *other_draws)]))


def leading_error(bound: float) -> float:
    """Return the relative error up to which a value counts as keeping its leading digits."""
    return min(0.5, max(0.05, 100 * bound))


@dataclass(frozen=True)
class Rule:
    """What a floating-point output must meet. The comparison on a device applies it too."""

    bound: float
    dtype: np.dtype[Any]
    strict: bool
    exact: bool

    @property
    def leading(self) -> float:
        return leading_error(self.bound)

    def flushed(self, typical: float) -> float:
        """Return the error of flushing a value to zero, which a device may do below the normals.

        Where the whole output is that small, allowing it would let zeros pass.
        """
        eps, tiny, _ = float_limits(self.dtype)
        return tiny if typical > 1024 * tiny else tiny * eps

    def accepts(self, share: float, error: float, lost: int, size: int) -> bool:
        """Decide by the largest share of the bound, the largest error, and the values lost."""
        is_exact, keeps_digits = error < 0.5, lost <= may_lose(size)
        return share <= 1 and (is_exact or not self.exact) and (keeps_digits or not self.strict)


def judge(
    name: str,
    got: NDArray[Any],
    want: NDArray[Any],
    *,
    bound: float,
    strict: bool,
    exact: bool = False,
    other_draws: Callable[[], Iterable[NDArray[Any]]] = tuple,
    dtype: np.dtype[Any] | None = None,
) -> float:
    """Return the largest error as a share of the bound, or raise Wrong.

    `strict` also checks that small values keep their leading digits. `exact` says that the right
    answer is whole numbers. `other_draws` gives the reference on other inputs. `dtype` is the type
    that the output was declared with, if that may not be `got`'s.
    """
    got, want = np.atleast_1d(got), np.atleast_1d(want)
    if got.dtype.kind not in "fc" or want.dtype.kind not in "fc":
        require(got == want, name, got, want, "must match exactly")
        return 0.0
    rule = Rule(bound, dtype if dtype and dtype.kind in "fc" else got.dtype, strict, exact)
    if (worst := _quick_pass(got, want, rule)) is not None:
        return worst
    finite = require_same_non_finite(name, got, want)
    values = want[finite]
    if values.size < want.size:
        got, want = np.where(finite, got, 0), np.where(finite, want, 0)

    errors = _Errors(got, want, rule, rms(values))
    if exact:
        require(errors.error < 0.5, name, got, want, "is wrong on small whole numbers")
    share = errors.shares(errors.typical)
    if share.max() > 1 and values.size < FEW_ELEMENTS:
        share = errors.shares(usual_size(values, other_draws()))
    worst = float(share.max())
    if not worst <= 1:
        why = f"is off by {worst:.3g} times the bound of {bound:.2g}"
        long_sum_passes = worst * bound < default_bound(rule.dtype, 1000 * SHORT_SUM)
        if strict and long_sum_passes and bound == default_bound(rule.dtype, 1):
            why += f" (if it sums over {SHORT_SUM} terms, say how many in `terms`)"
        require(share <= 1, name, got, want, why, np.argmax(share))
    if strict and np.count_nonzero(~errors.kept()) > may_lose(values.size):
        require(errors.kept(), name, got, want, "has lost its small values")
    return worst


def require_same_non_finite(name: str, got: NDArray[Any], want: NDArray[Any]) -> NDArray[Any]:
    """Raise Wrong unless `got` has the reference's NaNs and infinities. Mark the other elements."""
    is_nan, wants_nan, finite = np.isnan(got), np.isnan(want), np.isfinite(want)
    require(wants_nan | ~is_nan, name, got, want, "is NaN or was never written")
    if not finite.all():
        require(is_nan | ~wants_nan, name, got, want, "should be NaN, or was never written")
        require(finite | wants_nan | (got == want), name, got, want, "should be infinite")
    return np.asarray(finite)


class _Errors:
    def __init__(self, got: NDArray[Any], want: NDArray[Any], rule: Rule, typical: float) -> None:
        self.error, self._size = np.abs(got - want), np.abs(want)
        self._rule, self.typical, self._flushed = rule, typical, rule.flushed(typical)

    def shares(self, floor: float) -> NDArray[Any]:
        """Return each error as a share of its bound. Smaller values count as `floor`."""
        allowed = self._rule.bound * np.maximum(self._size, floor) + self._flushed
        return np.asarray(self.error / allowed)

    def kept(self) -> NDArray[Any]:
        """Mark the values that keep their leading digits, which the bound misses in small ones."""
        is_close = self.error <= self._rule.leading * self._size + self._flushed
        return np.asarray(is_close | (self._size < REFERENCE_ROUNDING * self.typical))


def may_lose(size: int) -> int:
    """Return how many values may lose their digits to honest cancellation: one in a hundred."""
    return max(1, size // 100)


def is_moderate(typical: float) -> bool:
    """Tell whether an RMS is far enough from FP64's limits to come from plain squares."""
    return 1e-100 < typical < 1e100


def _quick_pass(got: NDArray[Any], want: NDArray[Any], rule: Rule) -> float | None:
    """Run `judge`'s tests faster, on pieces that fit the cache. Return None unless all pass."""
    if want.size < 4 * _PIECE or want.dtype != np.float64:
        return None
    got, want = got.ravel(), want.ravel()
    with np.errstate(all="ignore"):
        typical = math.sqrt(np.einsum("i,i", want, want) / want.size)
    if not is_moderate(typical):
        return None
    worst, lost = 0.0, 0
    for start in range(0, want.size, _PIECE):
        errors = _Errors(got[start : start + _PIECE], want[start : start + _PIECE], rule, typical)
        share = float(errors.shares(typical).max())
        if rule.strict:
            lost += int(np.count_nonzero(~errors.kept()))
        if not rule.accepts(share, errors.error.max() if rule.exact else 0, lost, want.size):
            return None
        worst = max(worst, share)
    return worst


def require(
    right: NDArray[Any], name: str, got: NDArray[Any], want: NDArray[Any], why: str, at: Any = None
) -> None:
    """Raise Wrong unless all are `right`, and quote the element `at` or the first wrong one."""
    if not right.all():
        place = np.unravel_index(np.argmin(right) if at is None else at, right.shape)
        raise Wrong(
            f"`{name}` {why}: {right.size - np.count_nonzero(right):,} of {right.size:,} elements, "
            f"such as {list(map(int, place))} = {got[place]!s}, where the reference has "
            f"{want[place]!s}"
        )
