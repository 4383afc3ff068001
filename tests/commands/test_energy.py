"""`metric: energy`. No machine of the tests has RAPL, so a folder stands in for its counters."""

import pytest
from studies import assert_no_figure

from provenbench.measure.commands import rapl

USING = """#!/bin/sh
sleep "$2"
for file in "$1"/*/energy_uj; do
    echo $(( ($(cat "$file") + 700000) % 1000000 )) > "$file"
done
"""
ZONES = {"0": "package-0", "1": "package-1", "0:0": "core", "2": "psys"}


@pytest.fixture
def using(study, tmp_path, monkeypatch):
    monkeypatch.setattr(rapl, "POWERCAP", counters := tmp_path / "powercap")
    study.write("use", USING)

    def using(seconds, zones=ZONES, **more):
        for number, name in zones.items():
            (zone := counters / f"intel-rapl:{number}").mkdir(parents=True)
            for file, text in {"name": name, "energy_uj": 5, "max_energy_range_uj": 10**6}.items():
                (zone / file).write_text(f"{text}\n")
        words = ["{study}/use", str(counters), str(seconds)]
        entry = {"command": words, "prepare": words, "check": "none", "metric": "energy"} | more
        rows = study.configure({"w": entry}, protocol={"processes": 3}).measure()
        return rows if rows[1:] else rows[0]

    return using


def test_the_packages_energy_is_that_of_the_command_alone_across_a_wrap(using):
    row = using(0.03, metric={"energy": {"unit": "mJ"}})
    assert (row["median"], row["min"], row["unit"], row["better"]) == (1400, 1400, "mJ", "lower")


def test_a_machine_without_counters_skips_with_the_reason(using):
    assert_no_figure(using(0, {}, command="true", prepare="true"), "skipped", "no RAPL counters")


def test_the_other_metrics_are_measured_without_counters(using):
    time, energy = using(0.03, {}, command="sleep 0.03", prepare="true", metric=["time", "energy"])
    assert time["median"] >= 30
    assert_no_figure(energy, "skipped", "no RAPL counters")


def test_counters_that_stop_in_a_later_process_give_no_energy(using, study, tmp_path):
    runs = tmp_path / "runs"
    study.write(
        "use", USING.replace("for ", f"echo >> {runs}; [ $(wc -l < {runs}) -gt 6 ] || for ")
    )
    time, energy = using(0.03, prepare="true", metric=["time", "energy"])
    assert time["processes"] == 3
    assert_no_figure(energy, "skipped", "did not move")


def test_counters_that_stand_still_give_no_energy(using):
    assert_no_figure(using(0, command="sleep 0.03", prepare="true"), "skipped", "did not move")


def test_a_run_shorter_than_the_counters_steps_is_skipped(using, monkeypatch):
    monkeypatch.setattr(rapl, "LEAST_MS", 60_000)
    assert_no_figure(using(0), "skipped", "too short")
