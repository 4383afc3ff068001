"""How environment variables enter the key: known speed settings by value, and others as digests.

A salted digest replaces any value in a record that must not be shown or guessed.
"""

import hmac
import json
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from provenbench.files.digests import digest
from provenbench.files.disk import locked, write_whole
from provenbench.files.layout import Results
from provenbench.workloads import VARIABLE_PREFIXES

_FAMILIES = (
    # Threads, and libraries for CPUs
    "OMP KMP GOMP LIBOMP LIBOMPTARGET TBB RAYON TOKIO POLARS ARROW DASK NUMEXPR NUMBA NPY NUMPY",
    "OPENBLAS GOTO MKL BLIS VECLIB ARMPL NVPL AOCL FLEXIBLAS LIBXSMM FBGEMM FFTW OPENCV GGML",
    "CILK CHPL_RT STARPU HPX ACC JOBLIB LOKY OMPI_MCA I_MPI MPICH UCX MAGICK VIPS ZSTD XZ",
    # Allocators and sanitisers
    "MALLOC MIMALLOC TCMALLOC JEMALLOC JE_MALLOC _RJEM HUGETLB ASAN TSAN MSAN UBSAN",
    # Drivers
    "POCL RUSTICL LP MESA GALLIUM GALLIVM RADV ACO ANV NVK VK WGPU __GL PYOPENCL OCL_ICD",
    "CL_CONFIG AMD GPU HSA HIP ROC ROCR CUDA IGC ZE SYCL ONEAPI",
    # Libraries for GPUs, and frameworks
    "CUBLASLT CUDNN CUFFT CUSPARSE CUTENSOR NCCL RCCL NVTE ROCBLAS HIPBLASLT MIOPEN CUPY",
    "TORCH PYTORCH TORCHINDUCTOR TORCHDYNAMO ATEN TRITON JAX XLA TF ORT TVM HL KOKKOS VLLM",
    "KERAS MXNET OV OPENVINO PYTENSOR",
    # Languages
    "JULIA DOTNET COMPlus MONO PYPY RUBY_GC RUBY_YJIT BUN_JSC DENO_V8 R_GC CARGO_PROFILE",
    " ".join(VARIABLE_PREFIXES),
)
_NAMES = (
    r"\w*(THREADS|THREAD_(COUNT|LIMIT|NUM)|THREADPOOL_SIZE|WORKERS|NUM_(CORES|CPUS|PROCS))",
    r"\w+_(PARALLELISM|CONCURRENCY)",
    r"PROVENBENCH_(GATE|COUNTER)|LANG|LANGUAGE|LC_\w+",
    r"NVIDIA_TF32_OVERRIDE|GLIBC_TUNABLES|GLIBCXX_(TUNABLES|FORCE_NEW)|LD_(PRELOAD|AUDIT|BIND_NOW)",
    r"GO(MAXPROCS|GC|MEMLIMIT|DEBUG|FLAGS|AMD64|EXPERIMENT)|RUST_MIN_STACK|GHCRTS|OCAMLRUNPARAM",
    r"(_|JDK_)?JAVA_(TOOL_)?(OPTIONS|OPTS)|JVM_OPTS|NODE_(OPTIONS|ENV)|RUBYOPT|PERL5OPT|R_ENABLE_JIT",
    r"ERL_[AZ]?FLAGS|PYTHON_(GIL|JIT|CPU_COUNT|TLBC)",
    r"PYTHON(OPTIMIZE|MALLOC|HASHSEED|DEVMODE|TRACEMALLOC|PERFSUPPORT|UNBUFFERED|ASYNCIODEBUG)",
    # Compilers read these in builds, and at run time for a JIT.
    r"CC|CXX|FC|(C|CXX|CPP|F|LD|RUST)FLAGS|NVCC_(PREPEND|APPEND)_FLAGS",
)
_SETTING = re.compile("|".join([*_NAMES, *(rf"{f}_\w+" for f in " ".join(_FAMILIES).split())]))
_PATH_VARIABLE = re.compile(r"(?!WGPU_LIB_)\w+_(HOME|PATH|DIR|DIRECTORY|ROOT|FILE)|OCL_ICD_\w+")
# The key holds each program that was found through PATH, and each file that was read under HOME.
_KEYED_BY_USE = ("PATH", "HOME")
_UNRELATED = re.compile(
    # These differ from one job or shell to the next.
    r"(SLURM|PROVENBENCH)_(?!GATE$|COUNTER$)\w+|\w+_(ID|RANK|ADDR|PORT|URL|ENDPOINT|EDITOR)|TF_CONFIG"
    # Terraform shares TensorFlow's prefix.
    r"|TF_(VAR|CLI|CLOUD|LOG|WORKSPACE|INPUT|IN_AUTOMATION|BUILD)\w*"
)
_PRIVATE_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CRED|AUTH|USER|HOST|SERIAL|UUID|LICEN[CS]E")
_SECRET_WORD = re.compile(r"(?i)(?<![a-z])(api)?key|token(?!i)|secret|passw|_pass$|credential")
_SWITCH = re.compile(r"(?i)[01]|true|false|on|off")
# A list of options can hold a login, an address, a card's UUID or a long random key.
_PRIVATE_VALUE = re.compile(
    r"(?i:(host|user|name|pass|pwd|auth|key)=)|://|@|\b(GPU|MIG)-|(?=[A-Za-z]*\d)[A-Za-z\d]{20}"
)

CARD_UUID = re.compile(r"\b(MIG-GPU|MIG|GPU)-[0-9a-fA-F]{8}[0-9a-fA-F-]*")
"""The UUID of a card or of a MIG instance, whole or short. It serves as a serial number."""


def inherited(variables: Mapping[str, str], salt: bytes) -> dict[str, str]:
    """Return the shell's variables as the key stores them. Possibly private values are salted."""
    stored = {}
    for name, value in sorted(variables.items()):
        shown = None if _PATH_VARIABLE.fullmatch(name) else _public_value(name, value)
        if name not in _KEYED_BY_USE:
            text = withheld([name, value], salt) if shown is None else shown
            stored[name.encode(errors="replace").decode()] = text
    return stored


def salt_of(results: Results) -> bytes:
    """Read or create this copy of the study's random salt. It never enters git or a bundle."""
    with locked(results.private):
        if not results.salt.exists():
            write_whole(results.private / ".gitignore", "*\n")
            write_whole(results.salt, secrets.token_hex(16))
    return results.salt.read_bytes()


def stated(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a stated `env` as the key stores it. A possibly secret value becomes a digest."""
    shown = {name: _public_value(name, value) for name, value in sorted(variables.items())}
    return {n: f"sha256:{digest(variables[n])[:12]}" if v is None else v for n, v in shown.items()}


def _is_setting(name: str, value: str) -> bool:
    """Say whether a variable can change a program's speed, and is not named like a secret."""
    # TOKENIZERS_PARALLELISM=false and TF_GPU_HOST_MEM_LIMIT_IN_MB=512 only sound like secrets.
    is_count = value.isdigit() and (name.endswith("THREADS") or "HOST_MEM" in name)
    is_private = _PRIVATE_NAME.search(name) and not _SWITCH.fullmatch(value) and not is_count
    return bool(_SETTING.fullmatch(name)) and not _UNRELATED.fullmatch(name) and not is_private


def _public_value(name: str, value: str) -> str | None:
    """Give a setting's value without the home folder, or None if it could be private."""
    home = Path.home()
    # A path starts a word, or follows an option such as `-I`.
    text = re.sub(rf"((?<![\w.-])|(?<=-[A-Za-z])){re.escape(str(home))}(?=/|$)", "~", value)
    names_user = home.name in text.split("/")[1:]
    could_leak = names_user or _SECRET_WORD.search(text) or _PRIVATE_VALUE.search(text)
    return text if _is_setting(name, value) and text.isprintable() and not could_leak else None


_WITHHELD = re.compile(r"hmac:(?P<salt>[0-9a-f]{4}):[0-9a-f]{16}")
"""A withheld value. Its middle part identifies the salt."""
OTHER_USES = "external:withheld"
"""The use whose version is a digest of everything that a published record leaves out."""


def withheld(value: object, salt: bytes) -> str:
    """Return a salted digest of a JSON value. A value that is already withheld is unchanged."""
    if is_withheld(value):
        return str(value)
    salt_part = hmac.digest(salt, b"salt", "sha256").hex()[:4]
    value_part = hmac.digest(salt, json.dumps(value, sort_keys=True).encode(), "sha256").hex()[:16]
    return f"hmac:{salt_part}:{value_part}"


def is_withheld(value: object) -> bool:
    return salt_id(value) is not None


def cannot_be_compared(first: object, second: object) -> bool:
    """Tell whether two values were withheld with different salts, or only one was withheld."""
    return None not in (first, second) and salt_id(first) != salt_id(second)


def salt_id(value: object) -> str | None:
    """Return the id of the salt that a value was withheld with, or None if it is not withheld."""
    match = _WITHHELD.fullmatch(value) if isinstance(value, str) else None
    return match["salt"] if match else None
