import json

from provenbench.records import merged
from provenbench.records.merged import MergedMachine, device_name, machine_names


def test_a_name_has_no_more_than_it_needs():
    machines = [
        MergedMachine("H200", "gpu", "a", 1),
        MergedMachine("Xeon", "pocl-6", "a", 2),
        MergedMachine("Xeon", "pocl-7", "a", 3),
        MergedMachine("A100", "gpu", "b", 4),
        MergedMachine("A100", "gpu", "c", 5),
        MergedMachine("L4", "gpu", "bundle", 6),
        MergedMachine("L4", "gpu", "bundle", 7),
        MergedMachine("mine", "gpu", "d", 8),
    ]
    assert dict(sorted(machine_names(machines, ["mine"]).items())) == {
        **{1: "H200", 2: "Xeon (pocl-6)", 3: "Xeon (pocl-7)", 4: "A100 (b)", 5: "A100 (c)"},
        **{6: "L4 (6)", 7: "L4 (7)", 8: "mine (gpu)"},
    }


def test_device_name_drops_trade_marks_and_frequency(real_record):
    record = real_record.model_copy(deep=True)
    record.provenance["device"] = None
    record.provenance["machine"]["cpu"]["model"] = "Intel(R) Core(TM) i7-8700 CPU @ 3.20GHz"
    assert device_name(record) == "Intel Core i7-8700"
    record.provenance["device"] = {"name": "NVIDIA H200", "type": "gpu"}
    assert device_name(record) == "NVIDIA H200"


def test_only_namesakes_are_renamed_and_none_that_an_earlier_release_merged(study):
    stored = [("gpu", None), ("gpu", None), ("gpu", "H200"), ("own", "L4")]
    for number, (target, device) in enumerate(stored, 1):
        fields = {"format": 1, "number": number, "target": target}
        study.write(
            f"results/merged/{number}/target.json",
            json.dumps(fields | ({"device": device} if device else {})),
        )
    loaded = study.configure().load()
    assert list(merged.origins(loaded)) == ["gpu", "gpu-2", "H200", "own"]
