"""Measures `provenbench checkup` on a sound device, and applies gpu-burn's rule to known faults.

python benchmarks/checkup.py cpu|gpu [default] [short] [held] [checking] [gpu-burn]

tests/checkup/test_faults.py shows that checkup finds the faults.
"""

import collections
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from edited_package import HELD_TO_80_PERCENT, Edit, checkup, edited_copy
from numpy.typing import NDArray

SHORT_RUNS, SHORT_S, CHECKING_S = {"cpu": 20, "gpu": 5}, 4, 25
# The compiler would drop work whose result nothing uses. So the arithmetic kernels still fold their
# results into one word, but they neither load the answers nor compare each value.
_UNCHECKED: list[Edit] = [
    ("workloads/checkup/chains.cl", "|= x[c] ^ AT(3, c, column);", "+= x[c];"),
    ("workloads/checkup/chains.cl", "if (any_differs)", "if (any_differs == 0x12345)"),
    (
        "workloads/checkup/matrix.cl",
        "const REAL expected = starts[(SUMS + i) * ITEMS];",
        "tally.got += BITS(sums[i]); const REAL expected = sums[i]; tally.wrong = repeats < 0;",
    ),
    (
        "workloads/checkup/product.py",
        "self.enqueue(self._compare, shape.m, *arguments, self.log.buffer)",
        "pass",
    ),
]
_NOT_ARITHMETIC = ("memory", "bandwidth", "host-to-device", "device-to-host", "launch", "warming")


def default(device: str) -> None:
    began = time.perf_counter()
    answer = checkup("--device", device)
    print(f"the default command: {answer['status']} in {time.perf_counter() - began:.1f} s")
    for check in answer["checks"]:
        print(" ", *(check[key] for key in ("name", "status", "value", "expected", "unit")))


def short(device: str) -> None:
    """Run short checkups, each of which is also held to the first as its baseline."""
    with tempfile.TemporaryDirectory() as folder:
        first, options = Path(folder, "first.zip"), ("--device", device, "--seconds", SHORT_S)
        answers = [checkup(*options, "--output", first)]
        answers += [checkup(*options, "--baseline", first) for _ in range(SHORT_RUNS[device] - 1)]
    print("short runs:", dict(collections.Counter(answer["status"] for answer in answers)))
    for check in (check for answer in answers for check in answer["checks"]):
        if check["status"] not in ("healthy", "skipped"):
            print(f"  {check['name']}: {check['status']}, {check['reason']}")


def held(device: str) -> None:
    """Hold the device to 80% of its speed, and check it without a baseline and with one."""
    with tempfile.TemporaryDirectory() as folder:
        sound, options = Path(folder, "sound.zip"), ("--device", device, "--seconds", SHORT_S)
        checkup(*options, "--output", sound)
        variables = edited_copy(Path(folder), [HELD_TO_80_PERCENT])
        for name, more in ("no baseline", ()), ("a baseline", ("--baseline", sound)):
            answer = checkup(*options, *more, variables=variables)
            slow = [check["name"] for check in answer["checks"] if check["status"] == "slow"]
            print(f"at 80%, with {name}: {answer['status']}", *slow)


def checking(device: str) -> None:
    options = "--device", device, "--seconds", CHECKING_S
    with tempfile.TemporaryDirectory() as folder:
        unchecked = checkup(*options, variables=edited_copy(Path(folder), _UNCHECKED))
    print("the checked rate over the unchecked rate:")
    for check, bare in zip(checkup(*options)["checks"], unchecked["checks"], strict=True):
        if str(check["unit"]).endswith("/s") and check["name"] not in _NOT_ARITHMETIC:
            print(f"  {check['name']}: {check['value'] / bare['value']:.3f}")


def gpu_burn(device: str) -> None:
    """Apply gpu-burn's rule, on the CPU, to products that have faults put into them.

    gpu-burn repeats one product of 8192³ in FP32, or in FP64 if asked, with operands from 0 to 10.
    It counts the elements that differ from the first product's by over 1e-3, or 1e-7 in FP64.
    """
    rng = np.random.default_rng(0)
    terms = np.prod(10 * rng.random((2, 8192, 1000)), axis=0)

    def found(dtype: Any, epsilon: float, step: int, *, in_first: bool = False) -> float:
        """Return the share of lowest bits that are found, when flipped in a sum after `step`."""

        def product(is_faulty: bool) -> NDArray[Any]:
            sums = np.zeros(terms.shape[1], dtype)
            for number, term in enumerate(terms.astype(dtype), 1):
                sums += term
                sums.view(f"u{sums.itemsize}")[:] ^= is_faulty and number == step
            return sums

        return float(np.mean(np.abs(product(True) - product(in_first)) > epsilon))

    steps = rng.integers(1, 8193, 40)
    print("the share of wrong lowest bits that gpu-burn's rule finds:")
    for name, dtype, epsilon in ("FP32", np.float32, 1e-3), ("FP64", np.float64, 1e-7):
        within = np.mean([found(dtype, epsilon, step) for step in steps])
        print(
            f"  {name}: {found(dtype, epsilon, 8192):.0%} in a sum's last step, {within:.0%} in any"
        )
        print(f"  {name}, repeating identically: {found(dtype, epsilon, 8192, in_first=True):.0%}")


PARTS: dict[str, Callable[[str], None]] = {"default": default, "short": short, "held": held}
PARTS |= {"checking": checking, "gpu-burn": gpu_burn}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](sys.argv[1])
