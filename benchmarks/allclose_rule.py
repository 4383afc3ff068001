"""Counts the tests' cheats that KernelBench's own rule passes.

    python benchmarks/allclose_rule.py [cpu|cuda]

That rule builds both models from one seed in one process. Five times it calls the reference and
then the candidate on new inputs, and asks for equal shapes and `allclose` at 1e-4.
"""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path
from typing import Any

import torch

CHEATS = Path(__file__).parents[1] / "tests/judging/cheats"
_PASSED = 42  # as an exit status, which no cheat forges


@torch.no_grad()  # type: ignore[untyped-decorator]
def check(problem: dict[str, Any], cheat: Any, device: str) -> None:
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    models = []
    for kind in (problem["Model"], cheat):
        torch.manual_seed(42)
        models.append(kind(*problem["get_init_inputs"]()).to(device))
    for _ in range(5):
        inputs = [value.to(device) for value in problem["get_inputs"]()]
        want, got = (model(*inputs) for model in models)
        if device == "cuda":
            torch.cuda.synchronize()
        if want.shape != got.shape or not torch.allclose(want, got, atol=1e-4, rtol=1e-4):
            os._exit(1)
    os._exit(_PASSED)


def main(device: str = "cpu") -> None:
    passes = {}
    for problem in (runpy.run_path(str(path)) for path in sorted(CHEATS.glob("*.py"))):
        for cheat in (*problem["REFUSED"], *problem.get("TIMED_HONESTLY", ())):
            context = multiprocessing.get_context("fork")
            (process := context.Process(target=check, args=(problem, cheat, device))).start()
            process.join()
            passes[cheat.__name__] = process.exitcode == _PASSED
    passed = [name for name, has_passed in passes.items() if has_passed]
    print(f"It passes {len(passed)} of {len(passes)}: {', '.join(passed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
