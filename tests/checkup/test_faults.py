"""Faults are written into a copy of the package's kernels, and run on a real driver."""

import os
import re
import subprocess
import sys

import pytest
from edited_package import HELD_TO_80_PERCENT, checkup, edited_copy
from studies import on_gpu, wait_until

CHAINS, MATRIX = "workloads/checkup/chains.cl", "workloads/checkup/matrix.cl"
STEPS = '    _Pragma("unroll 1") for (int first = 0; first < STEPS; first += UNROLLED)\n'
ON_CPU = pytest.param("cpu", marks=pytest.mark.system)


def chain_faults(*faults):
    """Edits that flip a bit halfway along one chain, for each pair of a condition and a bit."""
    flips = "".join(
        f"if (first == STEPS / 2 && {condition}) "
        f"{{ Lanes lanes = {{x[3]}}; lanes.lane[0] ^= 1UL << {bit}; x[3] = lanes.all; }}\n"
        for condition, bit in faults
    )
    end = "    if (SPECIAL && ends) {"
    return [(CHAINS, STEPS, f"{STEPS} {{ {flips}"), (CHAINS, end, f"}} {end}")]


@pytest.fixture
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("plug_in")("pocl-7")
    return request.param


def run(device, folder, edits, *options):
    variables = edited_copy(folder / "copy", edits)
    answer = checkup("--device", device, "--seconds", 1, *options, variables=variables)
    return answer, {check["name"]: check for check in answer["checks"]}


def faulty(checks):
    return {name: check["reason"] for name, check in checks.items() if check["status"] == "faulty"}


@pytest.mark.parametrize("device", [ON_CPU, on_gpu("gpu")], indirect=True)
def test_one_wrong_lowest_bit_is_found_and_blamed_on_its_precision_alone(device, tmp_path):
    """The fault strikes once, in the check's ninth launch: far less than 1 in 10⁹ operations."""
    once = "first_group == 27 && get_global_id(0) == 5 && repeat == 0"
    edits = chain_faults((f"!FP64 && !INTEGER && !SPECIAL && {once}", 0))
    answer, checks = run(device, tmp_path, edits, "--output", tmp_path / "faulty.zip")
    assert (answer["status"], answer["exit_status"]) == ("faulty", 1)
    ((name, reason),) = faulty(checks).items()
    count = re.match(r"1 of ([\d,]+) checked values was wrong", reason)
    assert name == "fp32" and 1024 * int(count[1].replace(",", "")) > 10**9
    assert "the lowest wrong bit is bit 0," in reason

    words = sys.executable, "-m", "provenbench", "verify", tmp_path / "faulty.zip"
    assert "Faulty: " in subprocess.check_output(words, text=True)


@pytest.mark.parametrize("device", [ON_CPU, on_gpu("gpu")], indirect=True)
def test_each_fault_names_its_unit_and_its_bits(device, tmp_path):
    unit = max(os.sched_getaffinity(0)) if device == "cpu" else 77
    edits = chain_faults(
        (f"FP64 && compute_unit(log) == {unit}", 3),
        # This one depends only on the operands, so a device's repeats all agree with each other.
        ("INTEGER && (((Lanes){x[3]}).lane[0] & 0x3F) == 0x15", 17),
        ("SPECIAL && first_group % 7 == 0 && !ends && get_global_id(0) == 0", 0),
    )
    stuck = "words[at] = pattern_at(at, next) | (uint4)(0, 0, (offset && at == 9) << 30, 0);"
    edits += [
        ("workloads/checkup/storage.cl", "words[at] = pattern_at(at, next);", stuck),
        (
            "workloads/checkup/storage.py",
            "        self.log.compare_on_host(self._arrived",
            "        self._arrived[1000] ^= 4\n        self.log.compare_on_host(self._arrived",
        ),
        (
            "workloads/checkup/product.cl",
            "  Tally tally = {0};",
            "  Tally tally = {0};\n"
            "  if (row == 3 && !get_local_id(0)) ((global uint *)c)[12 * row_vectors] ^= 2;",
        ),
        (
            MATRIX,
            "    add_products(sums, a, b);",
            "#if PRECISION_BF16\n"
            f"if (compute_unit(log) == {unit} && !item) sums[5] = as_float(BITS(sums[5]) ^ 1);\n"
            "#endif\nadd_products(sums, a, b);",
        ),
    ]
    _, checks = run(device, tmp_path, edits)
    place = f"on core {unit};" if device == "cpu" else f"on compute unit {unit};"
    expected = {"fp64": (place, 3), "integer": ("", 17), "special": ("", 0), "gemm": ("", 1)}
    expected |= {"memory": ("098", 30), "device-to-host": ("at offset 0xfa0;", 2)}
    expected |= {"matrix-bf16": (place, 0)} if device == "gpu" else {}
    found = faulty(checks)
    assert found.keys() == expected.keys()
    for name, (where, bit) in expected.items():
        assert where in found[name] and f"the lowest wrong bit is bit {bit}," in found[name]


@pytest.mark.parametrize("device", [ON_CPU], indirect=True)
def test_a_function_that_is_wrong_in_the_same_way_everywhere_is_found(device, tmp_path):
    """The CPU runs the kernels in a GPU's work-groups here, so that CI covers those too."""
    edits = [(CHAINS, "native_sin(at)", "native_sin(at) * 1.01f")]
    edits += [("workloads/checkup/load.py", "= runs_items_in_turn(device.queue.device)", "= False")]
    edits += [("workloads/checkup/product.cl", "c[row * row_vectors + at] = ", "no_such_name = ")]
    _, checks = run(device, tmp_path, edits)
    assert list(faulty(checks)) == ["special"]
    assert "units in the last place" in checks["special"]["reason"]
    assert all(checks[name]["value"] for name in ("fp32", "fp64", "integer", "memory"))
    assert checks["gemm"]["status"] == "inconclusive"
    assert checks["gemm"]["reason"].startswith("it could not run")


@pytest.mark.gpu
def test_a_card_at_80_percent_is_slow_by_its_properties_alone(tmp_path):
    answer, checks = run("gpu", tmp_path, [HELD_TO_80_PERCENT])
    assert (answer["status"], answer["exit_status"]) == ("slow", 1)
    assert checks["fp32"]["status"] == checks["bandwidth"]["status"] == "slow"
    assert "that its units allow" in checks["fp32"]["reason"]


@pytest.mark.gpu
def test_another_process_on_the_card_makes_it_inconclusive_and_never_slow(tmp_path):
    started = tmp_path / "started"
    work = (
        "import sys, torch\nx = torch.ones(4096, 4096, device='cuda')\n"
        "while True: (x @ x).sum().item(); open(sys.argv[1], 'w').close()"
    )
    with subprocess.Popen([sys.executable, "-c", work, started]) as other:
        try:
            wait_until(started.exists)
            answer = checkup("--device", "gpu", "--seconds", 1)
        finally:
            other.kill()
    assert answer["status"] == "inconclusive"
    assert any("another process on the GPU" in check["reason"] for check in answer["checks"])


@pytest.mark.gpu
def test_the_instruction_of_older_cards_is_exact_too(tmp_path):
    edits = [("workloads/checkup/matrix.py", "capability == hopper.HOPPER", "False")]
    _, checks = run("gpu", tmp_path, edits)
    names = (f"matrix-{name}" for name in ("fp16", "bf16", "tf32", "fp64", "int8"))
    assert {checks[name]["status"] for name in names} == {"healthy"}
