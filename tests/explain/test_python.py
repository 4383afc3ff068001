"""`explain` on Python workloads, and on the functions of `bench`."""

import pickle
import shlex

import numpy as np
import pytest
from explain.programs import WORKLOAD, on_a_cpu
from studies import DEVICE, GPU, HOST, POCL, TOOK, by

import provenbench as pb

BRIEFLY = "--seconds", 1


def sorting(study, **axes):
    study.write("sorting.py", WORKLOAD)
    return study.configure({"w": {"uses": "sorting.py", "axes": axes}})


@pytest.mark.system
def test_the_timed_call_is_profiled_and_none_of_the_gate(study):
    rows = sorting(study, n=[1, 6]).json("explain", "n", *BRIEFLY)
    assert (rows[0]["name"], rows[0]["file"]) == ("checksum", "sorting.py")
    assert rows[0]["b"] > 2 * rows[0]["a"] and rows[0]["status_b"] == "ok"
    trace = study.root / "trace.json"
    study.command("explain", "n=1", *BRIEFLY, "--trace", trace)
    assert '"checksum"' in trace.read_text() and "gate" not in trace.read_text()


@pytest.mark.system
def test_native_frames_and_sleeps_show_beside_pythons(study):
    rows = sorting(study, size=400_000, fault="sleep").json("explain", "cpu", "--seconds", 3)
    assert by(rows, "name")["nap"]["a"] > 10
    assert any("_multiarray_umath" in (row["file"] or "") for row in rows)


@pytest.mark.system
def test_a_library_that_py_spy_misreads_gets_no_false_names_and_perf_names_it(study):
    gemm = {"uses": "gemm", "axes": {"shape": "300x300x300", "implementation": "numpy"}}
    study.configure({"w": gemm}, {"t": POCL | {"env": {"OPENBLAS_NUM_THREADS": "1"}}})
    spied = [
        row["name"] for row in study.json("explain", "t", *BRIEFLY) if "blas" in str(row["file"])
    ]
    assert spied[0].startswith(("(unnamed code in libopenblas", "sgemm_kernel"))
    rows = study.json("explain", "t", *BRIEFLY, "--profiler", "perf")
    assert on_a_cpu(rows)[0]["name"].startswith("sgemm_")
    assert not any("dgemm" in row["name"] for row in rows)  # the reference's


def test_a_call_that_is_wrong_only_while_profiled_gets_no_profile(study):
    done = sorting(study, fault="when profiled").command("explain", "cpu", *BRIEFLY, status=1)
    assert "cpu has no profile: wrong" in done.stdout and "checksum" not in done.stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["cpu@2026-01-01", "cpu"], "stands for stored results"),
        (["gpu"], "explain takes AXIS=VALUE or a target"),
        (["n"], "takes one side or two"),
        (["cpu", "--case", "n=4"], "no such case `n=4`"),
        (["cpu", "--trace", "mine.json"], "was not written by provenbench"),
    ],
)
def test_bad_usage_is_named(study, words, said):
    study.write("mine.json", "{}")
    assert said in sorting(study, n=[1, 2, 3]).command("explain", *words, status=2).stderr


def test_a_failed_check_ends_with_the_command_that_explains_it(study):
    entry = {"command": "echo right, took {ms} ms", "metric": TOOK, "check": {"stdout": "right"}}
    axes = {"ms": [10, 20], "text": "a b"}
    study.configure({"w": entry | {"axes": axes}}, protocol={"processes": 3}).measure()
    last = study.command("compare", "ms", "--check", status=1).stderr.splitlines()[-1]
    words = shlex.split(last.removeprefix("To see why: provenbench "))
    assert words == ["explain", "ms=10", "ms=20", "--workload", "w", "--case", "text=a b"]


OPENCL = """
    import numpy as np, pyopencl as cl
    from provenbench import Workload

    class Doubling(Workload):
        backend = "opencl"
        repeats: int = 1

        def setup(self, device):
            program = device.build(
                "kernel void twice(global const float *x, global float *y) { local float s[8];"
                " s[get_local_id(0)] = x[get_global_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);"
                " y[get_global_id(0)] = 2 * s[get_local_id(0)]; }"
            )
            self.kernel = cl.Kernel(program, "twice")
            self.other = cl.CommandQueue(device.context)  # it keeps no times

        def inputs(self, rng):
            return {"x": rng.random(4096, dtype=np.float32)}

        def reference(self, x):
            return {"y": 2 * x}

        def run(self, x, y):
            cl.enqueue_copy(self.other, y.data, x.data, byte_count=64)
            self.other.finish()
            for _ in range(self.repeats):
                self.kernel(self.device.queue, x.shape, (8,), x.data, y.data)
"""


@pytest.mark.system
def test_opencl_kernels_and_copies_of_one_call(study):
    study.write("doubling.py", OPENCL)
    study.configure({"w": {"uses": "doubling.py", "axes": {"repeats": [1, 3]}}}, {"t": DEVICE})
    rows = by(study.json("explain", "repeats", *BRIEFLY), "name")
    assert rows.keys() == {"twice", "CopyBuffer"}  # and none of the gate's
    kernel, copy = rows["twice"], rows["CopyBuffer"]
    assert (kernel["kind"], kernel["calls_a"], kernel["calls_b"]) == ("kernel", 1, 3)
    assert (kernel["grid_a"], kernel["block_a"], kernel["shared_bytes_a"]) == ([4096], [8], 32)
    assert (copy["kind"], copy["bytes_b"], copy["calls_b"]) == ("copy", 64, 1)
    assert kernel["a"] > 0 and copy["a"] > 0 and kernel["idle_a"] >= 0


@pytest.mark.system
def test_bench_explains_each_function_that_passed():
    def checksum():
        sum(i for i in range(200_000))

    def slow(x):
        checksum()
        return -x

    functions = {"quick": np.negative, "slow": slow, "wrong": np.positive}
    table = pb.bench(functions, lambda rng: rng.random(10), np.negative, seconds=0.01)
    rows = table.explain(seconds=0.1)
    assert rows["name"][0].endswith("checksum") and set(rows["case"]) == {"slow"}
    assert (rows["name_a"][0], rows["a"][0]) == ("quick", 0) and rows.answer in repr(rows)
    with pytest.raises(ValueError, match="`wrong` was wrong or crashed"):
        table.explain("wrong")
    with pytest.raises(ValueError, match="lost its functions"):
        pickle.loads(pickle.dumps(table)).explain()


PROBLEM = """
    import torch
    class {name}(torch.nn.Module):
        def forward(self, x):
            {extra}
            return x * 2
    def get_inputs():
        return [torch.randn(128, 128)]
    def get_init_inputs():
        return []
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_judge_explains_a_candidate(study, torch, device):
    study.write("problem.py", PROBLEM.format(name="Model", extra=""))
    study.write("mine.py", PROBLEM.format(name="ModelNew", extra="x.sort()"))
    words = "--device", device, "--processes", 1, "--seconds", 0.01, "--own-inputs", "--explain"
    first = study.json("judge", "problem.py", "mine.py", *words)[0]
    assert (first["workload"], first["case"], first["a"]) == ("problem", "mine", 0)
    assert "sort" in first["name"].lower() and first["calls_b"] >= 1
    assert first["kind"] == ("kernel" if device == "gpu" else "function")


@pytest.mark.gpu
def test_cuda_kernels_of_a_call_and_of_a_command_and_a_calls_energy(study):
    study.write(
        "k.cu",
        """
        #include <cstdio>
        __global__ void fill(float *x) { __shared__ float s[64]; s[threadIdx.x] = 1;
            __syncthreads(); x[threadIdx.x] = s[63 - threadIdx.x]; }
        int main() { float *x, y; cudaMalloc(&x, 256); fill<<<3, 64>>>(x); fill<<<3, 64>>>(x);
            cudaMemcpy(&y, x, 4, cudaMemcpyDeviceToHost); printf("%g", y); }
        """,
    )
    program = {"build": {"command": "nvcc -o k {study}/k.cu"}, "command": "{build}/k"}
    gemm = {"uses": "gemm", "axes": {"shape": "square-2048", "implementation": "cublas"}}
    study.configure(
        {"k": program | {"check": {"stdout": "^1$"}}, "gemm": gemm}, {"gpu": GPU | HOST}
    )
    rows = study.json("explain", "gpu", *BRIEFLY)
    fill, copy = (by(rows, "name")[name] for name in ("fill(float*)", "Memcpy DtoH"))
    assert (fill["calls_a"], fill["grid_a"], fill["block_a"]) == (2, [3, 1, 1], [64, 1, 1])
    assert (fill["shared_bytes_a"], copy["kind"], copy["bytes_a"]) == (256, "copy", 4)
    product = next(row for row in rows if row["workload"] == "gemm")
    measured = by(study.measure(), "workload")["gemm"]
    assert product["a"] == pytest.approx(measured["device_median"], rel=0.1)
    assert 50 < measured["energy_j"] / measured["median"] * 1e3 < 1500  # watts
