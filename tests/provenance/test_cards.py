"""A card's settings, address and throttling, against mock replies of NVML and sysfs."""

import ctypes
from types import SimpleNamespace

import pynvml
import pyopencl as cl
import pytest

from provenbench.model.errors import MachineFault
from provenbench.provenance import key, probe
from provenbench.provenance.gpu import Sensors, settings_of, with_settings
from provenbench.worker.discovery import cards, devices, selection

H100 = {
    **{"platform": "NVIDIA CUDA", "vendor": "NVIDIA Corporation", "name": "NVIDIA H100"},
    **{"type": "gpu", "driver": "580.1", "compiler": "OpenCL C 1.2", "opencl_version": "3.0"},
    **{"pci": "0000:3b:00.0", "compute_units": 132, "memory_bytes": 80 * 2**30},
}
NOT_SUPPORTED = pynvml.NVML_ERROR_NOT_SUPPORTED


@pytest.fixture
def card(monkeypatch):
    """Stands in for NVML's C library. Tests set its replies."""
    card = SimpleNamespace(limit_mw=700_000, counters_ns={74: 9 * 10**9, 75: 0, 269: 0, 270: 0})
    card.driver = "580.82.07"
    monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: card.driver)

    def answer(*pairs):
        for pointer, value in pairs:
            pointer._obj.value = value
        return 0

    def handle(pci, pointer):
        pointer = ctypes.cast(pointer, ctypes.POINTER(ctypes.c_void_p))
        pointer[0] = 1
        return 0 if getattr(pci, "value", pci) == b"0000:3b:00.0" else pynvml.NVML_ERROR_NOT_FOUND

    def fields(_, count, pointer):
        for field in pointer._obj:
            field.nvmlReturn = 0 if field.fieldId in card.counters_ns else NOT_SUPPORTED
            field.value.ullVal = card.counters_ns.get(field.fieldId, 0)
        return 0

    library = {
        "nvmlDeviceGetHandleByPciBusId_v2": handle,
        "nvmlDeviceGetFieldValues": fields,
        "nvmlDeviceGetPowerManagementLimit": lambda _, to: answer((to, card.limit_mw)),
        "nvmlDeviceGetApplicationsClock": lambda _, n, to: answer(
            (to, {1: 1980, 2: 2619}[n.value])
        ),
        "nvmlDeviceGetEccMode": lambda _, now, pending: answer((now, 1), (pending, 0)),
        "nvmlDeviceGetGpcClkVfOffset": lambda _, to: answer((to, -100)),
        "nvmlDeviceGetMemClkVfOffset": lambda *_: NOT_SUPPORTED,
    }
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(
        pynvml, "_nvmlGetFunctionPointer", lambda name: library.get(name, lambda *_: NOT_SUPPORTED)
    )
    return card


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "PCI_DEVICES", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_nvml_gives_the_settings_that_the_card_supports(card):
    assert settings_of(H100) == {
        **{"power limit": 700, "application clock": 1980, "application memory clock": 2619},
        **{"clock offset": -100, "ECC": 1},
    }
    assert settings_of(H100 | {"pci": "0000:3c:00.0"}) == {}


def test_power_limit_enters_the_key(study, card, monkeypatch):
    loaded = study.configure(
        targets={"gpu": {"environment": "host", "device": {"type": "gpu"}}}
    ).load()
    seen = {"devices": [H100 | {"platform_version": "3.0"}], "software": {}}
    monkeypatch.setattr(probe, "discover", lambda *_, **__: seen)

    def conditions():
        return key.target_conditions(loaded, "gpu", probe.probe_target(loaded, "gpu").facts)

    old, card.limit_mw = conditions(), 350_000
    assert key.differences(old, conditions()) == ["power limit 700 → 350"]


def test_limit_changed_during_a_sweep_stores_nothing(card):
    sensors = Sensors(with_settings(H100))
    sensors.begin()
    assert sensors.end()
    card.limit_mw = 350_000
    with pytest.raises(MachineFault, match="power limit 700 → 350"):
        sensors.end()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"hwmon/hwmon4/power1_cap": 255_000_000, "power_dpm_force_performance_level": "low"},
            {"power limit": 255, "performance level": "low"},
        ),
        (
            {"hwmon/hwmon2/power1_max": 190_000_000, "drm/card1/gt_max_freq_mhz": 2400},
            {"power limit": 190, "clock limit": 2400},
        ),
        ({"tile0/gt0/freq0/max_freq": 2850, "hwmon/hwmon0/power1_input": 5}, {"clock limit": 2850}),
    ],
)
def test_sysfs_gives_the_settings_of_amd_and_intel(sysfs, files, expected):
    sysfs({f"0000:3b:00.0/{name}": text for name, text in files.items()})
    assert settings_of(H100 | {"vendor": "another"}) == expected


def test_overclock_changes_an_amd_cards_identity(sysfs):
    found = []
    for mhz in (2500, 2700):
        sysfs({"0000:3b:00.0/pp_od_clk_voltage": f"OD_SCLK:\n0: 500Mhz\n1: {mhz}Mhz"})
        found.append(selection.identity(with_settings(H100 | {"vendor": "AMD"})))
    assert found[0] != found[1]


@pytest.mark.parametrize(
    ("gained_ms", "expected"),
    [
        ({}, {}),  # the nine seconds from before the case do not count
        ({74: 2}, {}),
        ({74: 150}, {"power cap": 0.15}),
        ({75: 80}, {"thermal": 0.08}),
        ({75: 80, 270: 80}, {"thermal, in hardware": 0.08}),
    ],
)
def test_throttling_is_what_the_counters_gained_during_the_case(card, gained_ms, expected):
    sensors = Sensors(H100)
    sensors.begin()
    for field, ms in gained_ms.items():
        card.counters_ns[field] += ms * 10**6
    reading = sensors.end()
    assert (reading["throttled"], reading["throttled_s"]) == (list(expected), expected)


@pytest.mark.parametrize(
    ("driver", "expected_s"),
    [
        ("570.86.15", None),
        ("575.51.03", 253),
        ("580.65.06", 253),
        ("580.105.08", 271),
        ("590.4", 271),
    ],
)
def test_the_fields_are_those_of_the_drivers_version(card, driver, expected_s):
    """Each field gains as many seconds as its number."""
    card.driver, card.counters_ns = driver, dict.fromkeys(range(300), 0)
    sensors = Sensors(H100)
    sensors.begin()
    card.counters_ns = {field: field * 10**9 for field in range(300)}
    assert sensors.end()["throttled_s"].get("power brake") == expected_s


@pytest.mark.parametrize(("fields", "expected"), [((74, 75), ["power cap", "thermal"]), ((), None)])
def test_older_driver_tells_less_or_nothing_of_throttling(card, fields, expected):
    sensors, card.counters_ns = Sensors(H100), dict.fromkeys(fields, 0)
    sensors.begin()
    card.counters_ns = dict.fromkeys(fields, 10**9)
    assert sensors.end()["throttled"] == expected


@pytest.mark.parametrize(
    ("vendors", "expected"),
    [
        ({"0000:c1:00.0": "0x1002", "0000:c1:00.1": "0x1002"}, "0000:c1:00.0"),
        ({"0000:c1:00.0": "0x8086", "0002:c1:00.0": "0x1002"}, "0002:c1:00.0"),
        ({"0001:c1:00.0": "0x1002", "0002:c1:00.0": "0x1002"}, "c1:00.0"),
        ({}, "c1:00.0"),
    ],
)
def test_amd_domain_is_found_or_left_out(sysfs, vendors, expected):
    sysfs({f"{address}/vendor": vendor for address, vendor in vendors.items()})
    device = SimpleNamespace(
        extensions="cl_amd_device_attribute_query",
        type=cl.device_type.GPU,
        topology_amd=SimpleNamespace(bus=0xC1 - 256, device=0, function=0),  # a signed char
    )
    assert devices._pci(device) == expected
    assert selection.matches({"pci": "c1:00.0"}, {"pci": expected})
