"""Which variables enter the key, and what a record shows of them."""

import string
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import TOOK

from provenbench.environments.user_variables import shell_variables
from provenbench.provenance import variables
from provenbench.provenance.credentials import scrubbed
from provenbench.provenance.variables import stated

UUID = "5c89852c-d268-c3f3-1b07-005d5ae1dc3f"
SETTINGS = {
    **dict.fromkeys(("RAYON_NUM_THREADS", "GOMAXPROCS", "JULIA_NUM_THREADS", "NTHREADS"), "4"),
    **dict.fromkeys(("MY_SOLVER_THREADS", "UV_THREADPOOL_SIZE", "HOST_POOL_THREADS"), "12"),
    **dict.fromkeys(("TORCH_CUDNN_V8_API_DISABLED", "TRITON_INTERPRET", "JAX_ENABLE_X64"), "1"),
    **dict.fromkeys(("TF_ENABLE_ONEDNN_OPTS", "DOTNET_TieredPGO", "PYTHON_GIL"), "0"),
    "XLA_FLAGS": "--xla_force_host_platform_device_count=8 --xla_cpu_enable_fast_math=true",
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "TF_GPU_HOST_MEM_LIMIT_IN_MB": "512",
    "VIPS_CONCURRENCY": "3",
    "NCCL_ALGO": "Ring",
    "GOGC": "off",
    "JAVA_TOOL_OPTIONS": "-Xmx2g -XX:+UseSerialGC",
    "NODE_OPTIONS": "--max-old-space-size=4096",
    "PYTHONMALLOC": "malloc",
    "MALLOC_CONF": "background_thread:true",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "RUSTFLAGS": "-C target-cpu=native",
    "TOKENIZERS_PARALLELISM": "false",
}


def inherited(shell, salt=b"salt"):
    return variables.inherited(shell, salt)


def test_settings_of_any_language_enter_the_key_and_are_shown():
    assert inherited(SETTINGS) == stated(SETTINGS) == SETTINGS


def test_any_other_variable_enters_the_key_as_a_digest_that_needs_the_salt():
    names = """DELAY GOPATH JAVA_HOME NODE_AUTH_TOKEN TORCH_HOME TRITON_CACHE_DIR NCCL_COMM_ID
        TF_VAR_db TF_TOKEN_app JAX_COORDINATOR_PORT VLLM_API_KEY OCL_ICD_VENDORS TF_CONFIG"""
    names = names.split()
    one, other = (dict.fromkeys(names, value) for value in ("pin-1", "pin-2"))
    shown = [inherited(one), inherited(other), inherited(one, b"another study's")]
    assert all(len({form[name] for form in shown}) == 3 for name in names)
    assert "pin" not in str(shown) and len(set(shown[0].values())) == len(names)


@pytest.mark.parametrize(
    "form",
    [
        "-Xmx1g -Dhttp.proxyPassword={}",
        "-Dhttp.proxyHost={}",
        "--import=https://{}.example/a.js",
        "--report={}@example.org",
        "-Dcode={}0123456789abcdef",
        f"-I/scratch/{Path.home().name}/{{}}",
    ],
)
def test_private_option_enters_the_key_as_a_digest(form):
    old, new = (inherited({"JAVA_TOOL_OPTIONS": form.format(word)}) for word in ("tulip", "daisy"))
    assert old != new
    assert "tulip" not in str(old)


@given(
    st.sampled_from(["TORCH_", "CUDA_", "TF_", "JULIA_", ""]),
    st.sampled_from(["API_KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIALS", "AUTH", "USER"]),
    st.text(string.ascii_uppercase, min_size=6),
)
def test_no_secret_is_shown_under_any_prefix(prefix, name, secret):
    assert inherited({prefix + name: secret})[prefix + name].startswith("hmac:")
    assert stated({prefix + name: secret})[prefix + name].startswith("sha256:")


@pytest.mark.parametrize(
    "card", [f"MIG-{UUID}", f"MIG-GPU-{UUID}/1/0", f"0,GPU-{UUID}", f"MIG-{UUID[:8]}"]
)
def test_no_uuid_of_a_card_or_a_mig_instance_is_kept(card):
    shell = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "GPU_OF"), card)
    log = scrubbed({"log": [f"Device 0 (UUID: {card}) failed"]}, {}, {})
    assert UUID[:8] not in str([inherited(shell), stated(shell), log])
    assert log["log"][0].endswith(") failed")
    assert stated({"CUDA_VISIBLE_DEVICES": "0,1"}) == {"CUDA_VISIBLE_DEVICES": "0,1"}


def test_changed_thread_count_is_named_by_status(study, monkeypatch):
    monkeypatch.setenv("RAYON_NUM_THREADS", "1")
    study.says("right, took 1 ms", protocol={"processes": 1}).measure()
    monkeypatch.setenv("RAYON_NUM_THREADS", "2")
    assert "variable RAYON_NUM_THREADS 1 → 2" in study.command("status").stdout


def test_a_job_and_a_build_are_redone_when_any_variable_that_they_see_changes(study, monkeypatch):
    said = "echo took ${SOME_DELAY:-1} ms"
    build = {"command": ["sh", "-c", f"{said} > said"]}
    workloads = {
        "job": {"command": ["sh", "-c", said]},
        "built": {"command": "cat {build}/said", "build": build},
    }
    study.configure({n: w | {"metric": TOOK, "check": "none"} for n, w in workloads.items()})
    assert [row["median"] for row in study.measure()] == [1, 1]
    monkeypatch.setenv("SOME_DELAY", "271828")
    assert "variable SOME_DELAY none → set" in study.command("status").stdout
    assert [row["median"] for row in study.measure()] == [271828, 271828]
    assert "271828" not in str([record.conditions for record in study.records()])


def test_names_that_only_resemble_a_shells_are_passed(monkeypatch):
    names = ["HISTOGRAM_BINS", "PROMPT_LENGTH", "SYSTEM_PROMPT", "WORKSPACE_MB", "AGENT_COUNT"]
    for name in names:
        monkeypatch.setenv(name, "8")
    assert [shell_variables()[name] for name in names] == ["8"] * 5


@pytest.mark.system
def test_variables_of_a_login_or_a_ci_run_are_neither_passed_nor_keyed(study, monkeypatch):
    names = """SSH_AUTH_SOCK SSH_CONNECTION TERM TMUX_PANE DISPLAY XDG_SESSION_ID OLDPWD GIT_DIR
        GITHUB_RUN_ID GITHUB_TOKEN CI_JOB_ID BUILD_NUMBER RUNNER_NAME SLURM_JOB_NAME USER LANG"""
    listing = {"command": ["sh", "-c", "env > {study}/seen"], "check": "none"}
    study.configure({"w": listing})
    for name in names.split():
        monkeypatch.setenv(name, "first-login")
    study.command("run")  # through Snakemake, which adds variables of its own
    assert "first-login" not in (study.root / "seen").read_text()
    for name in names.split():
        monkeypatch.setenv(name, "second-login")
    study.measure()
    [record] = study.records()
    seen = {line.partition("=")[0] for line in (study.root / "seen").read_text().splitlines()}
    fixed = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "PWD"}
    assert {name for name in seen - fixed if f"variable {name}" not in record.conditions} == set()
