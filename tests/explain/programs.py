"""Programs whose time lies in known functions. The axis `n` multiplies `checksum`'s work."""

C = """
#include <stdio.h>
#include <stdlib.h>
#define LOOP(name) __attribute__((noinline)) void name(long count) { \\
    for (long i = 0; i < count; i++) __asm__ volatile(""); }
LOOP(checksum) LOOP(parse) LOOP(prepared)
int main(int count, char **words) {
    if (count < 2) return prepared(20000000), 0;
    for (int k = 0; k < atoi(words[1]); k++) checksum(2000000 + k);
    parse(3000000);
    puts(atoi(words[1]) == 13 ? "wrong" : "right");
}
"""
C_ENTRY = {
    "build": {"command": "cc -O1 -o prog {study}/prog.c"},
    "prepare": "{build}/prog",
    "command": "{build}/prog {n}",
    "check": {"stdout": "right"},
    "axes": {"n": [1, 8]},
}
WORKLOAD = """
    import sys, time
    import numpy as np
    from provenbench import Workload

    def checksum(n):
        total = 0
        for i in range(60_000 * n):
            total += i

    def only_in_the_gate():
        checksum(4)

    class Sorting(Workload):
        n: int = 1
        size: int = 10
        fault: str = "none"

        def inputs(self, rng):
            return {"x": rng.random(self.size)}

        def varies_inputs(self):
            return False

        def reset(self):
            only_in_the_gate()

        def reference(self, x):
            return {"y": np.sort(x)}

        def run(self, x):
            checksum(self.n)
            callers = [frame.f_code.co_name for frame in (sys._getframe(1), sys._getframe(2))]
            if self.fault == "when profiled" and "profiled_call" in callers:
                return x
            if self.fault == "sleep":
                nap()
            return np.sort(x)

    def nap():
        time.sleep(0.02)
"""


def on_a_cpu(rows):
    """Leave out the row of waiting, which is the largest when other tests fill the machine."""
    return [row for row in rows if not row["name"].startswith("(waiting")]
