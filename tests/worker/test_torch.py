"""The `torch` back end in a sweep."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from studies import GPU, HOST, SAXPY, StudyFolder, assert_no_figure, by, on_gpu

from provenbench.model.workload import Skip
from provenbench.worker.backends import cuda_driver
from provenbench.worker.backends import torch as backend

WAYS = ["filled", "bf16", "declared", "patching", "bf16-off", "overrun"]


@pytest.fixture(scope="module", params=[pytest.param(HOST, id="cpu"), on_gpu(GPU)])
def rows(request, torch, tmp_path_factory):
    workload = {"uses": str(Path(__file__).parent / "cheats/tensors.py"), "axes": {"way": WAYS}}
    study = StudyFolder(tmp_path_factory.mktemp("study"))
    return by(study.configure({"w": workload}, {"t": request.param}).measure(), "way")


@pytest.mark.parametrize("way", WAYS[:3])
def test_honest_workload_passes(rows, way):
    assert (rows[way]["status"], rows[way]["reason"]) == ("ok", None)
    assert rows[way]["driver"].startswith("PyTorch") == (rows[way]["device_median"] is None)


def test_replaced_wait_and_timer_change_nothing(rows):
    assert rows["patching"]["median"] >= 6, rows["patching"]["reason"]


def test_cheats_are_wrong(rows):
    assert_no_figure(rows["bf16-off"], "wrong", "times the bound of 0.016")
    assert_no_figure(rows["overrun"], "wrong", "past the end of `y`")


@pytest.mark.parametrize(("line", "ahead"), [("", True), ("os.environ['OMP_X'] = '1'", False)])
def test_torch_is_imported_ahead_unless_the_workload_configures_it(torch, study, line, ahead):
    head = f"    import os, sys\n    AHEAD = 'torch' in sys.modules\n    {line}\n    import torch\n"
    study.write("w.py", head + SAXPY + "\n        def details(self): return {'ahead': AHEAD}\n")
    (row,) = study.configure({"w": {"uses": "w.py"}}).measure()
    assert f"ahead={ahead}" in row["details"]


def test_a_pytorch_without_pci_addresses_finds_its_card(torch, monkeypatch):
    """Before PyTorch 2.8, a card's properties have no address. The driver writes it in capitals."""

    def address(text, _, card):
        text.value = [b"0000:1A:00.0", b"0000:3B:00.0"][card]
        return 0

    monkeypatch.setattr(cuda_driver, "driver", lambda: SimpleNamespace(cuDeviceGetPCIBusId=address))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="H100"))
    monkeypatch.setattr(backend, "device_at", lambda place: place)
    job, tracker = {"device": {"type": "gpu", "pci": "0000:3b:00.0"}}, SimpleNamespace(package=str)
    assert backend.opened(job, tracker) == torch.device("cuda", 1)
    monkeypatch.setattr(torch.version, "hip", "6.2")
    with pytest.raises(Skip, match=r"install PyTorch 2\.8"):
        backend.opened(job, tracker)
