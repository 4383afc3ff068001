import numpy as np
import pytest
from studies import DEVICE, HOST, LAVAPIPE, POCL, assert_no_figure, by, passed

from provenbench.study.config import resolved_protocol
from provenbench.worker.backends import cuda
from provenbench.worker.backends.torch import device_at
from provenbench.worker.discovery import software
from provenbench.worker.timing import stepping
from provenbench.worker.timing.sampling import Duties
from provenbench.workloads.mlp.workload import Mlp

pytestmark = pytest.mark.system

# On a busy machine, a library's threads would wait for each other in each of the small products.
ONE_THREAD = {"env": {"OPENBLAS_NUM_THREADS": 1, "OMP_NUM_THREADS": 1}}
FAULTY = """
    import numpy as np
    from provenbench.workloads.mlp.workload import Mlp

    class Faulty(Mlp):
        fault: str = ""

        def setup(self, device):
            super().setup(device)
            trainer, order = self.trainer, self.task.order
            differentiate, update = trainer.differentiate, trainer.update

            def wrongly_differentiate(samples):
                late = 9 < trainer.number < self.task.steps
                if self.fault == "dropped-batch" and trainer.number == 500:
                    return
                if self.fault == "repeated-batches" and late:
                    samples = order[trainer.number % 10]
                differentiate(samples)
                if self.fault == "wrong-gradient":
                    trainer.gradient[-10:] *= 1.01
                if self.fault == "wrong-later" and trainer.number > 9:
                    trainer.gradient[:1000] = 1e-3

            def wrongly_update():
                late = 9 < trainer.number < self.task.steps and trainer.number % 10 == 0
                if not {"no-update": trainer.number == 1, "few-updates": late}.get(self.fault):
                    update()

            trainer.differentiate, trainer.update = wrongly_differentiate, wrongly_update
            if self.fault == "learns-nothing":
                self.task.labels[:] %= 5
"""
FAULTS = {
    "no-update": "step 2: `mean gradient of w1`",
    "few-updates": "updates were skipped",
    "wrong-gradient": "step 1: `mean gradient of b2`",
    "wrong-later": "step 938",
    "dropped-batch": "1 of 937 steps left no loss",
    "repeated-batches": "dropped or repeated",
    "learns-nothing": "under 85%",
}


@pytest.fixture(scope="module")
def faulty(module_study):
    module_study.write("faulty.py", FAULTY)
    cases = [{"fault": name, "epochs": 5 if name == "learns-nothing" else 1} for name in FAULTS]
    workload = {"uses": "faulty.py", "cases": cases, "axes": {"implementation": "numpy"}}
    return by(
        module_study.configure({"m": workload}, {"cpu": HOST | ONE_THREAD}).measure(), "fault"
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught(faulty, fault):
    assert_no_figure(faulty[fault], "wrong", FAULTS[fault])


def test_implementations_take_the_same_steps_to_the_same_accuracy(study):
    short = [{"implementation": "numpy"}, {}, {"precision": "bf16"}, {"precision": "fp16"}]
    workloads = {
        "short": {"cases": short, "axes": {"epochs": 1}, "targets": "d"},
        "vulkan": {"axes": {"epochs": 1, "implementation": "vulkan"}, "targets": "v"},
        "whole": {"targets": "d"},
    }
    workloads = {name: {"uses": "mlp"} | entry for name, entry in workloads.items()}
    study.configure(
        workloads, {"d": DEVICE | ONE_THREAD, "v": LAVAPIPE | ONE_THREAD}, {"seconds": 0}
    )
    *rows, whole = passed(study.measure())
    for row in rows:
        assert (row["steps"], "gates=steps only" in row["details"]) == (937, True)
        assert row["accuracy"] == pytest.approx(rows[0]["accuracy"], abs=0.01)
    assert (whole["steps"], whole["accuracy"] > 0.85) == (4685, True)
    assert whole["throughput"] == pytest.approx(4685 * 64 / whole["median"] * 1e3)
    assert whole["device_throughput"] >= whole["throughput"]


def test_gpus_kernel_passes_on_a_cpu(study):
    """A CPU takes long over this kernel, so the run is a third of an epoch."""
    study.write(
        "forced.py",
        """
        import dataclasses
        from provenbench.workloads.mlp.in_opencl import Trainer
        from provenbench.workloads.mlp.workload import Mlp

        class Forced(Mlp):
            def setup(self, device):
                super().setup(device)
                self.task = dataclasses.replace(self.task, steps=311)
                self.trainer = Trainer(device, self.task, "fp32", "gpu")
        """,
    )
    workload = {"uses": "forced.py", "axes": {"epochs": 1}}
    (row,) = passed(
        study.configure({"m": workload}, {"d": POCL | ONE_THREAD}, {"seconds": 0}).measure()
    )
    assert "route=fused-gpu" in row["details"]


def test_pytorch_on_the_cpu(study, torch):
    workload = {"uses": "mlp", "axes": {"implementation": "pytorch", "epochs": 1}}
    (row,) = passed(study.configure({"m": workload}, {"cpu": HOST | ONE_THREAD}).measure())
    assert row["accuracy"] > 0.75 and row["driver"] == f"PyTorch {torch.__version__}"


@pytest.mark.gpu
@pytest.mark.parametrize("implementation", ["cublas", "pytorch", "pytorch-graph"])
def test_steps_through_cuda_on_invented_images(torch, tmp_path, implementation):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, 12_800, np.uint8)
    # A tenth are mislabelled, so that the last losses differ from one batch to the next.
    shown = np.where(rng.random(labels.size) < 0.9, labels, rng.permutation(labels))
    images = (rng.random((10, 784)) < 0.2).astype(np.uint8)[shown] * 255
    for name in "train", "t10k":
        (tmp_path / f"{name}-images-idx3-ubyte").write_bytes(bytes(16) + images.tobytes())
        (tmp_path / f"{name}-labels-idx1-ubyte").write_bytes(bytes(8) + labels.tobytes())
    device = cuda.Device(0) if implementation == "cublas" else device_at(torch.device("cuda", 0))
    device.dataset, device.library = lambda _: tmp_path, software.load_library
    mlp = Mlp()
    mlp.implementation, mlp.epochs = implementation, 1
    found = stepping.measure(mlp, device, resolved_protocol(), Duties())
    assert 0 < min(found["device_ms"]) <= min(found["samples"]["time"])
    assert found["about"]["columns"]["steps"] == 200 and found["peak_memory_bytes"] > images.nbytes
