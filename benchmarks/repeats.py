"""A real sweep against its own repeat, ten times: every `better` or `worse` is a false alarm.

python benchmarks/repeats.py benchmarks/repeats
"""

import collections
import json
import subprocess
import sys


def provenbench(*words: str) -> str:
    command = [sys.executable, "-m", "provenbench", "--study", sys.argv[1], *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    for repeat in range(11):
        provenbench("run", "--label", f"repeat-{repeat}")
    rows = json.loads(provenbench("results", "--format", "json"))
    for target in dict.fromkeys(row["target"] for row in rows if row["id"]):
        verdicts: collections.Counter[str] = collections.Counter()
        alarmed, past = 0, 0
        for repeat in range(10):
            sides = (f"{target}@repeat-{number}" for number in (repeat, repeat + 1))
            found = json.loads(provenbench("compare", *sides, "--format", "json"))
            verdicts.update(row["verdict"] for row in found)
            alarmed += any(row["verdict"] in ("better", "worse") for row in found)
            past += sum(not 1 / 1.05 <= (row["ratio"] or 1) <= 1.05 for row in found)
        print(f"{target}: {alarmed} of 10 comparisons raised an alarm; verdicts {dict(verdicts)}")
        print(f"{past} ratios were past 5%")
