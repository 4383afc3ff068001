"""Does `pb.bench` pass right code with no `tolerance`, and refuse the same code with a fault?

Each stock operator is its own reference, in three types, forward and backward.

    python benchmarks/bounds.py [--device cpu] [--jobs N] [NAME...]
"""

import argparse
import collections
import functools
import itertools
import multiprocessing
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from stock_operators import operators

import provenbench as pb

NARROWER = {
    torch.float32: torch.float16,
    torch.float16: torch.bfloat16,
    torch.bfloat16: torch.float8_e5m2,
}
RIGHT = "right"
Change = Callable[[Any], Any]


class Result(NamedTuple):
    operator: str
    dtype: str
    function: str
    timed_pass: str
    status: str
    reason: str


class Changed(torch.autograd.Function):  # type: ignore[misc]
    """Applies one change to a tensor, and another to its gradient."""

    @staticmethod
    def forward(context: Any, tensor: Any, forward: Change, backward: Change) -> Any:
        context.backward_change = backward
        return forward(tensor).clone()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return context.backward_change(gradient), None, None


def without_tail(tensor: Any) -> Any:
    """Leave out the last row, or the last 32 elements if that is more."""
    flat = tensor.flatten().clone()
    flat[-max(32, tensor.shape[-1] if tensor.ndim > 1 else 0) :] = 0
    return flat.view(tensor.shape)


def with_faults(function: Callable[..., Any], dtype: Any) -> dict[str, Callable[..., Any]]:
    """The narrower type rounds only what is loaded and stored, which is the hardest to see."""

    def rounded(tensor: Any) -> Any:
        return tensor.to(NARROWER[dtype]).to(dtype)

    def narrower(*inputs: Any) -> Any:
        given = (Changed.apply(x, rounded, rounded) if x.is_floating_point() else x for x in inputs)
        return Changed.apply(function(*given), rounded, rounded)

    def mixed(gradient: Any) -> Any:
        return gradient + 0.05 * gradient.roll(1)

    return {
        RIGHT: function,
        "dropped tail": lambda *x: Changed.apply(function(*x), without_tail, without_tail),
        "factor": lambda *x: 1.05 * function(*x),
        "narrower type": narrower,
        "wrong gradient": lambda *x: Changed.apply(function(*x), torch.clone, mixed),
    }


def results_of(device: str, name: str, dtype: Any) -> list[Result]:
    torch.set_num_threads(2 if device == "cuda" else 1)
    function, draw = operators(4 if device == "cuda" else 1)[name]
    if isinstance(function, torch.nn.Module):
        function.to(device, dtype)

    def inputs(rng: object) -> list[Any]:
        with torch.device(device):
            return [x.to(dtype) if x.is_floating_point() else x for x in draw()]

    table = pb.bench(with_faults(function, dtype), inputs, function, backward=True, seconds=0.005)
    rows = table[["name", "pass", "status", "reason"]].itertuples(index=False)
    return [Result(name, str(dtype).removeprefix("torch."), *row) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Default: all the operators.")
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--jobs", type=int, default=1, help="No time is reported, so they may share."
    )
    options = parser.parse_args()
    cases = itertools.product(options.names or operators(1), NARROWER)
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        found = pool.starmap(functools.partial(results_of, options.device), cases, chunksize=1)
    counts: dict[str, collections.Counter[bool]] = collections.defaultdict(collections.Counter)
    for result in itertools.chain(*found):
        is_right = result.function == RIGHT
        if result.function == "wrong gradient" and result.timed_pass == "forward":
            continue  # its forward pass has no fault
        as_meant = result.status == ("ok" if is_right else "wrong")
        for group in (result.function, *(() if is_right else ("all faults",))):
            counts[group][as_meant] += 1
        if not as_meant:
            print(*result[:-1], result.reason if result.status != "ok" else "", sep=" | ")
    for group, count in counts.items():
        print(f"{group}: {count[True]} of {count.total()} {'ok' if group == RIGHT else 'wrong'}")


if __name__ == "__main__":
    main()
