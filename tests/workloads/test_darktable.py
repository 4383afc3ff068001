import numpy as np
import pytest
from studies import assert_no_figure, by

from provenbench import Wrong
from provenbench.workloads.darktable import axes, raw
from provenbench.workloads.darktable import workload as darktable
from provenbench.workloads.darktable.program import forcing_settings, read_log

RUSTICL = {
    "environment": "darktable-rusticl",
    "runtime": "docker",
    "device": {"platform": "rusticl"},
}

DEVICES = """
[dt_opencl_device_init]
   DEVICE:                   0: 'Other Card'
   CANONICAL NAME:           othercard
[dt_opencl_device_init]
   DEVICE:                   1: 'Our Card'
   CANONICAL NAME:           ourcard
"""
MODULE = "     1.2 [dev_pixelpipe] took {} secs (0.020 CPU) "
TOTAL = "     1.3 [dev_process_export] pixel pipeline processing took 0.250 secs (0.300 CPU)\n"
LOGS = {
    "4.2": f"""{DEVICES}[pixelpipe_process] [export] using device 1
{MODULE.format("0.012")}processed `highlight reconstruction' on CPU, blended on CPU [export]
{MODULE.format("0.200")}processed `local contrast' on GPU with tiling, blended on CPU [export]
{MODULE.format("9.000")}processed `exposure' on GPU, blended on GPU [thumbnail]
{TOTAL}""",
    "5": f"""{DEVICES}     1.1 pipe starting   CL1 [export]   (0/0) 384x256
{MODULE.format("0.012")}[export] processed `highlights' on CPU, blended on CPU
{MODULE.format("0.200")}[export] processed `bilat' on GPU with tiling, blended on CPU
{TOTAL}""",
    "5.4": f"""{DEVICES}
{MODULE.format("0.012")}[export] processed `highlights' on CPU, blended on CPU
{MODULE.format("0.200")}[export] processed `bilat' on GPU with tiling, blended on CPU
{TOTAL} [opencl_summary_statistics] device 'Our Card' id=1: 59 out of 59 events were successful
""",
}


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("version", LOGS)
def test_log_is_read_in_each_form(version, mark):
    log = read_log(LOGS[version].replace(".", mark))
    assert log.pipelines_ms == [250]
    assert {name: (m.ms, m.on_device, m.tiled) for name, m in log.modules.items()} == {
        "highlights": (12, False, False),
        "bilat": (200, True, True),
    }
    darktable.require_device(log, log.devices[1])


@pytest.mark.parametrize("version", LOGS)
@pytest.mark.parametrize(
    ("old", "new", "device", "why"),
    [
        ("", "", 0, "ran on Our Card, not Other Card"),
        ("", "", None, "switched off"),
        ("on GPU", "on CPU", 1, "fell back"),
        (TOTAL, f"[opencl_pixelpipe] couldn't copy image to device\n{TOTAL}", 1, "couldn't copy"),
        (TOTAL, TOTAL * 2, 1, "exactly one pipeline"),
    ],
)
def test_export_that_ran_elsewhere_is_wrong(version, old, new, device, why):
    log = read_log(LOGS[version].replace(old, new))
    with pytest.raises(Wrong, match=why):
        darktable.require_device(log, None if device is None else log.devices[device])


def test_real_log_with_no_export_has_a_device_and_no_time(samples):
    log = read_log((samples / "darktable/5.4.1-opencl-init-only.log").read_text())
    assert [device.name for device in log.devices] == ["Intel(R) Iris(R) Xe Graphics"]
    assert (log.pipelines_ms, log.modules, log.devices[0].key[:10]) == ([], {}, "cldevice_v")
    assert log.used == {0}


def device_with_settings(version):
    key = f"cldevice_v{version}_ourcard"
    return read_log(f"{DEVICES}   CONF KEY:                 {key}\n").devices[1]


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        (4, "atomics nap pinned width height events async disabled benchmark advantage"),
        (5, "atomics nap pinned width height events async disabled unused advantage unified"),
        (6, "nap pinned events async disabled advantage unified"),
    ],
)
def test_device_is_enabled_in_each_version_of_the_settings(version, fields):
    device = device_with_settings(version)
    numbers = map(float, forcing_settings(device)[device.key].split())
    read = dict(zip(fields.split(), numbers, strict=True))
    assert [read[name] for name in ("disabled", "async", "pinned", "nap")] == [0, 0, 0, 250]
    assert read["events"] > 0


def test_device_listed_only_with_its_key_is_still_forced_by_name():
    (device,) = read_log("   DEVICE:  0: 'Our Card'\n   CONF KEY:  cldevice_v6_ourcard\n").devices
    assert forcing_settings(device)["opencl_device_priority"].split("/") == ["+ourcard"] * 5


def test_settings_of_an_unknown_version_are_left_to_darktable():
    device = device_with_settings(7)
    assert device.key not in forcing_settings(device)


@pytest.mark.parametrize("brightness", [1, 0.01])
def test_pixels_are_held_against_the_cpus(brightness):
    right = brightness * raw.scene(1536, 1024)
    holed = right.copy()
    holed[-16:, -16:] = 0
    assert darktable.psnr_db(right * 1.001, right) > 55
    for wrong in (right * 0, right * 1.05, right[..., ::-1], right[:-1], holed, right * np.nan):
        with pytest.raises(Wrong):
            darktable.psnr_db(wrong, right)


def test_real_darktable_on_the_cpu_and_on_rusticl(study, docker_engine):
    """Rusticl 22.3 gets filmic, one of the default modules, wrong. The own history lacks it."""
    (study.root / "own.dng").write_bytes(raw.dng(200, 120))
    study.write("own.xmp", axes.xmp("light").replace('applied="0"', 'applied="1"'))
    study.write("broken.xmp", "<x:xmpmeta")
    cases = [
        {"image": "tiny", "history": "heavy", "path": "cpu"},
        {"image": "tiny", "history": "light", "path": "opencl"},
        {"image": "own.dng", "history": "own.xmp", "path": "opencl"},
        {"image": "tiny", "history": "broken.xmp", "path": "cpu"},
    ]
    workloads = {
        "d": {"uses": "darktable", "cases": cases},
    }
    study.configure(workloads, {"cl": RUSTICL})
    row = by(study.measure(), "history", "metric")
    assert row["heavy", "pipeline"]["driver"] == "darktable 4.2.1"
    assert 0 < row["heavy", "module:diffuse"]["median"] < row["heavy", "pipeline"]["median"]
    assert_no_figure(row["light", "pipeline"], "wrong", "all black")
    assert_no_figure(row["broken.xmp", "pipeline"], "crashed", "XMP")
    assert row["own.xmp", "module:sharpen"]["details"] == "ran_on=opencl"
    assert 0 <= row["own.xmp", "pipeline"]["cpu_module_share"] < 0.5
    study.edit("own.xmp", "<rdf:Seq>", "<rdf:Seq> ")
    assert (
        by(study.rows(), "case", "metric")[row["own.xmp", "pipeline"]["case"], "pipeline"]["status"]
        == "pending"
    )


def test_rusticl_gets_a_gpus_kernels_and_no_device_time(study, docker_engine):
    """Its kernels allow smaller groups than its device claims, so the first route does not fit."""
    workloads = {
        "g": {"uses": "gemm", "axes": {"shape": "128x128x64", "precision": ["fp32", "fp64"]}},
        "p": {"uses": "probes", "axes": {"probe": "fp32"}},
    }
    single, double, probe = study.configure(workloads, {"cl": RUSTICL}).measure()
    assert (single["status"], single["device_median"], probe["status"]) == ("ok", None, "ok")
    assert "device_clock=dropped" in single["details"] and "route=gpu-tile" in single["details"]
    assert_no_figure(double, "skipped", "no FP64")
