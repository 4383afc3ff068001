import re

import pytest
from studies import DEVICE, HOST, POCL, assert_no_figure, by, passed

from provenbench.workloads.blas.axes import ROUTINES, points

# From CLBlast's own settings: how many points, and the largest size.
SUITES = {
    "axpy": (85, 2**26),
    "axpybatched": (29, 2**22),
    "gemv": (105, 5140),
    "gemm": (90, 4096),
    "gemm_small": (442, 1024),
    "gemmbatched": (53, 640),
    "gemmstridedbatched": (53, 640),
    "symm": (90, 4096),
    "syrk": (90, 4096),
    "summary": (112, 4_194_320),
}
OPTIONS = {"n": 17, "batch": 3, "incx": 2, "incy": 4}
TURNED = {"layout": "row", "transa": "T", "transb": "T", "side": "right", "triangle": "lower"}
# A CBLAS with one routine. WRONG leaves out the last element.
SAXPY = """
void cblas_saxpy(int n, float alpha, const float *x, int incx, float *y, int incy) {
  for (int i = 0; i < n - WRONG; i++) y[i * incy] += alpha * x[i * incx];
}
"""


@pytest.mark.parametrize("suite", SUITES)
def test_suite_has_the_scripts_points(suite):
    found = points({"suite": suite})
    assert (len(found), max(point["n"] for point in found)) == SUITES[suite]


@pytest.mark.system
def test_every_routine_option_and_precision_on_the_cpus_blas(study):
    """Each option alone is tried on complex numbers, where a transpose could also conjugate."""
    precisions = "fp32", "fp64", "complex64", "complex128"
    variants = [{"precision": name} | turn for name in precisions for turn in ({}, TURNED)]
    variants += [{"precision": "complex64", name: value} for name, value in TURNED.items()]
    cases = [{"routine": routine} | OPTIONS | more for routine in ROUTINES for more in variants]
    workload = {"uses": "blas", "cases": cases, "axes": {"implementation": "numpy"}}
    rows = passed(study.configure({"b": workload}, protocol={"seconds": 0}).measure())
    work = {
        (row["routine"], row["precision"], row["throughput_unit"]): round(
            row["throughput"] * row["median"] * 1e6
        )
        for row in rows
    }
    assert work["axpybatched", "fp64", "GB/s"] == 3 * 17 * 8 * 3
    assert work["gemv", "complex64", "GB/s"] == (17 * 17 + 3 * 17) * 8
    assert work["gemmbatched", "complex128", "GFLOP/s"] == 8 * 17**3 * 3
    assert work["syrk", "fp32", "GFLOP/s"] == 17**3


@pytest.mark.system
def test_every_routine_on_clblast_in_one_process(study):
    cases = [{"routine": routine} | OPTIONS | TURNED for routine in ROUTINES]
    cases += [{"routine": "axpy", "precision": p} for p in ("complex128", "fp16")]
    cases += [{"implementation": name} for name in ("clblas", "cublas")]
    *rows, half, clblas, cublas = study.configure(
        {"b": {"uses": "blas", "cases": cases}}, {"d": DEVICE}
    ).measure()
    assert all(re.search(r"tuned=\w+,.*route=\w", row["details"]) for row in passed(rows))
    if DEVICE is POCL:
        assert_no_figure(half, "skipped", "no FP16")
        assert_no_figure(clblas, "skipped", "not installed")
        assert_no_figure(cublas, "skipped", "NVIDIA")


@pytest.mark.system
def test_own_builds_of_two_commits(study, git):
    study.write("lib/blas.c", SAXPY)
    git(study.root / "lib", "init")
    for tag, wrong in (("good", 0), ("bad", 1)):
        study.write("lib/Makefile", f"all:\n\tcc -shared -fPIC -DWRONG={wrong} blas.c -o own.so\n")
        for words in (["add", "."], ["commit", "-m", tag], ["tag", tag]):
            git(study.root / "lib", *words)
    workload = {"uses": "blas", "library": "{build}/own.so"}
    workload["build"] = {"command": "make", "source": "lib", "ref": "{commit}"}
    workload["axes"] = {"routine": "axpy", "implementation": "numpy", "commit": ["good", "bad"]}
    rows = by(study.configure({"b": workload}, {"cpu": HOST}).measure(), "commit")
    assert (rows["good"]["status"], rows["good"]["driver"][:13]) == ("ok", "own.so sha256")
    assert_no_figure(rows["bad"], "wrong", "1 of 512 elements")
    study.command("compare", "commit=good", "commit=bad", "--check", status=1)


def test_command_takes_the_scripts_flags_and_draws_the_suite(study, plug_in, prefixes):
    plug_in("pocl-7")
    script = ["--benchmark", "axpy", "-p", 0, "-d", 0, "-x", 32, "-c", "CPU-BLAS", "cuBLAS"]
    own = ["--library", prefixes["pocl-7"] / "lib/libclblast.so.1", "--max-n", 65536]
    done = study.command("blas", *script, *own, "--processes", 1, "--verbose")
    for said in ("Platform 0, device 0 is cpu-", "launch: Xaxpy", "library: own", "not tuned"):
        assert said in done.stdout + done.stderr
    assert "exact_name: cpu-" in (study.root / "blas-axpy/config/config.yaml").read_text()
    pdf = study.root / "blas-axpy/results/figures/blas+axpy+fp32.pdf"
    assert pdf.read_bytes().startswith(b"%PDF") and "GB/s" in pdf.with_suffix(".svg").read_text()
    for words, said in ((["gemmm"], "`gemm`"), (["gemm", "-d", "H100"], "no devices fit")):
        assert said in study.command("blas", *words, status=2).stderr
