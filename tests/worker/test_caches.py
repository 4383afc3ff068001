"""What is claimed about a GPU's cache, against mock replies of its driver."""

from types import SimpleNamespace

import pytest

from provenbench.model.workload import Skip
from provenbench.worker.backends import opencl
from provenbench.worker.gate.memory import cache_state, evictor
from provenbench.workloads.probes.microbenchmarks import bytes_past_cache

MIB, GIB = 2**20, 2**30
ROCM = "AMD Accelerated Parallel Processing"


def gpu(platform, reported_bytes, memory_bytes=16 * GIB, largest_bytes=4 * GIB, integrated=False):
    backend = opencl.Device.__new__(opencl.Device)
    backend.on_host = False
    backend.info = {"vendor": platform, "fp64": True, "memory_bytes": memory_bytes}
    backend.info["max_allocation_bytes"] = largest_bytes
    backend.queue = SimpleNamespace(
        device=SimpleNamespace(
            platform=SimpleNamespace(name=platform),
            global_mem_cache_size=reported_bytes,
            host_unified_memory=integrated,
        )
    )
    return backend


@pytest.mark.parametrize(
    "backend",
    [gpu(ROCM, 16384), gpu("rusticl", 0), gpu("Intel(R) OpenCL Graphics", MIB, integrated=True)],
)
def test_first_level_or_zero_is_not_taken_for_the_last_level(backend):
    assert cache_state(backend, 100 * MIB, cold=False) == "unknown"
    assert cache_state(backend, 100 * MIB, cold=True) == "unknown"
    assert cache_state(backend, GIB, cold=False) == "exceeds"


def test_discrete_intel_card_reports_its_last_level():
    arc = gpu("Intel(R) OpenCL Graphics", 16 * MIB)
    states = [cache_state(arc, mib * MIB, cold=False) for mib in (8, 32, 64)]
    assert [*states, cache_state(arc, MIB, cold=True)] == ["fits", "partly", "exceeds", "cold"]
    assert bytes_past_cache(arc) == 128 * MIB


@pytest.mark.parametrize(("memory_gib", "true_mib"), [(4, 16), (10, 80), (16, 128), (192, 256)])
def test_eviction_and_the_bandwidth_probe_pass_a_cache_of_unknown_size(memory_gib, true_mib):
    backend, allocated = gpu(ROCM, 16384, memory_gib * GIB), []
    backend.allocate = lambda like: allocated.append(like.nbytes)
    evictor(backend)
    assert allocated[0] >= 3 * true_mib * MIB
    assert bytes_past_cache(backend) >= 8 * true_mib * MIB


def test_device_whose_buffers_cannot_pass_the_cache_is_skipped():
    small = gpu("rusticl", 0, 2 * GIB, largest_bytes=128 * MIB)
    with pytest.raises(Skip, match=r"128 MiB, is under four times the cache \(unknown; at most 64"):
        bytes_past_cache(small)
    with pytest.raises(Skip, match="too little device memory"):
        evictor(small)


def test_bandwidth_probe_passes_a_servers_huge_cache():
    server = SimpleNamespace(cache_bytes=1152 * MIB, info={"max_allocation_bytes": 64 * GIB})
    assert bytes_past_cache(server) == 4 * 1152 * MIB
