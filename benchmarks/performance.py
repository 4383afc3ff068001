"""Print the manual's tables for `gemm`, `mlp` and `probes`, from sweeps of `examples/performance`.

python benchmarks/performance.py [BUNDLE or STUDY]...    # by default, the example's own bundles
"""

import statistics
import sys
from pathlib import Path

import pandas as pd

import provenbench as pb

BUNDLES = sorted(Path(__file__).parents[1].glob("examples/performance/*.zip"))
CLOCKS = {"device": "device_median", "wall": "median"}


def times_ms(rows: pd.DataFrame, clock: str) -> pd.DataFrame:
    """Return one workload's medians, with a column for each implementation."""
    names = rows.reindex(columns=["shape", "precision"]).fillna("").agg(" ".join, axis="columns")
    named = rows.assign(name=names.str.strip())
    table = named.pivot(index="name", columns="implementation", values=CLOCKS[clock])
    return table.reindex(named["name"].unique()).dropna(axis="columns")


def leads(rows: pd.DataFrame, clock: str) -> pd.DataFrame:
    """Return how many times as fast `builtin` is as each other implementation."""
    times = times_ms(rows, clock)
    if "builtin" not in times:
        return times[[]]
    return times.drop(columns="builtin").div(times["builtin"], axis="index")


def print_comparison(rows: pd.DataFrame) -> None:
    for clock in CLOCKS:
        lead = leads(rows, clock)
        table = (1e3 * times_ms(rows, clock)).join(lead.add_suffix(" ÷ builtin"))
        print(f"{clock} µs", table.to_string(float_format="{:,.2f}".format), sep="\n")
        for name, own in lead.items():
            mean = statistics.geometric_mean(own)
            print(f"over {name}: geometric mean {mean:.2f}×, worst {own.min():.2f}×")


if __name__ == "__main__":
    for source in sys.argv[1:] or BUNDLES:
        measured = pb.load_results(source).dropna(subset="median")
        for (target, workload), rows in measured.groupby(["target", "workload"], sort=False):
            last = rows.iloc[0]
            print(f"\n{workload} on {target}: {last.device}, {last.driver}, {last.date:%Y-%m-%d}")
            shown = ["case", "throughput", "throughput_unit", "processes", "details"]
            print(rows[shown].to_string(index=False, float_format="{:,.0f}".format))
            if workload != "ceilings":
                print_comparison(rows)
