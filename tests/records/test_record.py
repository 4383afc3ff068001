import json
import re
from pathlib import Path

from provenbench.model.measurement import Description
from provenbench.records.record import Metric, Process, Record


def test_keys_from_a_later_release_are_kept(real_record):
    stored = json.loads(real_record.model_dump_json())
    stored["processes"][0]["gpu"] = {"clock_mhz": 1}
    for part in (
        *(stored[n] for n in ("about", "protocol", "provenance")),
        stored["processes"][0]["gpu"],
    ):
        part["new"] = [1, {"a": None}]
    assert json.loads(Record.model_validate_json(json.dumps(stored)).model_dump_json()) == stored


def test_the_manual_explains_every_field():
    page = (Path(__file__).parents[2] / "docs/records.md").read_text()
    rows = "".join(re.findall(r"(?m)^\| [^|]+", page))
    fields = [*Record.model_fields, *Process.model_fields, *Metric.model_fields]
    assert {*fields, *Description.__annotations__} <= set(re.findall(r"`(\w+)`", rows))
