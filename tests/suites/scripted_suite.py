"""A program with Google Benchmark's flags and output, whose times are read from `times.txt`.

Each line of that file is a name and a time in ns, or what goes wrong in place of a time. The
program adds the names that each process ran to the file that `$SUITE_LOG` names.
"""

import json
import os
import re
import sys
import time

flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
with open("times.txt") as file:  # noqa: PTH123
    every = [line.rstrip("\n").rsplit(" ", 1) for line in file]
chosen = [pair for pair in every if re.search(flags.get("--benchmark_filter", ""), pair[0])]
print(f"started at {time.time()}")
if "--benchmark_list_tests" in flags:
    print("\n".join(name for name, _ in chosen))
    sys.exit()
if log := os.environ.get("SUITE_LOG"):
    with open(log, "a") as file:  # noqa: PTH123
        print(json.dumps([name for name, _ in chosen]), file=file)
runs = []
for index, (name, fate) in enumerate(chosen):
    run = {"name": name, "family_index": index, "time_unit": "ns"}
    if fate == "abort":
        os.abort()
    elif fate == "hang":
        time.sleep(1000)
    elif fate == "error":
        runs.append(run | {"error_occurred": True, "error_message": "no such input"})
    elif fate == "noisy":
        runs.append(run | {"real_time": 100 + os.getpid() * 7919 % 97})
    elif fate != "silent":
        runs.append(run | {"real_time": float(fate)})
with open(flags["--benchmark_out"], "w") as file:  # noqa: PTH123
    json.dump({"benchmarks": runs}, file)
