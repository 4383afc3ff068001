"""Chooses the environment variables that a job on `host` inherits from the user's shell.

Every variable that is passed enters the key, so those that differ between two logins, terminals or
CI runs are left out. Snakemake's changes are undone: its thread counts would slow a BLAS, and make
a result depend on `--cores`.
"""

import contextlib
import json
import os
import pwd
import re

_SAVED = "PROVENBENCH_CALLER"
_SET_BY_SNAKEMAKE = (
    *("OMP_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "TMPDIR", "TEMPDIR", "TMP", "TEMP"),
)
# Never list a variable that a program could use as input, since the job would not get it.
_NOT_PASSED = (
    # The shell itself, and the login
    "_ __CF_* PWD OLDPWD SHLVL SHELL SHELLOPTS USER USERNAME LOGNAME HOSTNAME MAIL HISTFILE",
    "HISTSIZE HISTFILESIZE HISTCONTROL HISTTIMEFORMAT PS[0-4] PROMPT_COMMAND VIRTUAL_ENV_PROMPT",
    "CONDA_PROMPT_MODIFIER SSH_* MOSH_* SUDO_* KRB5CCNAME GPG_AGENT_INFO MOTD_SHOWN REMOTEHOST",
    "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID* MEMORY_PRESSURE_* NOTIFY_SOCKET",
    "LANG LANGUAGE LC_* DIRENV_* ATUIN_* STARSHIP_* P9K_* _P9K_* WSL_INTEROP",
    "FNM_MULTISHELL_PATH",
    # The desktop
    "DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_* SESSION_MANAGER DESKTOP_* GNOME_* KDE_*",
    "GIO_LAUNCHED_* XDG_SESSION_* XDG_RUNTIME_DIR XDG_SEAT* XDG_VTNR XDG_CURRENT_DESKTOP",
    "XDG_ACTIVATION_TOKEN SWAYSOCK I3SOCK HYPRLAND_*",
    # The terminal, and editors with a built-in terminal
    "TERM TERM_* TERMCAP TERMINFO* TERMINAL_EMULATOR TERMINATOR_* COLORTERM COLORFGBG COLUMNS",
    "LINES TTY GPG_TTY LS_COLORS LSCOLORS LESS LESSOPEN LESSCLOSE PAGER EDITOR VISUAL BROWSER",
    "WINDOWID WINDOWPATH TMUX TMUX_* STY ZELLIJ* VTE_VERSION KONSOLE_* KITTY_* ALACRITTY_*",
    "WEZTERM_* GHOSTTY_* ITERM_* WT_SESSION WT_PROFILE_ID TILIX_ID VSCODE_* NVIM* INSIDE_EMACS",
    "JPY_*",
    # One run of a CI service, a scheduler or a test runner
    "CI CI_* GITHUB_* RUNNER_* ACTIONS_* ImageVersion GITLAB_* BUILDKITE* CIRCLE_* CIRCLECI",
    "TRAVIS* BITBUCKET_* DRONE_* TEAMCITY_* JENKINS_* HUDSON_* EXECUTOR_NUMBER BUILD_ID",
    "BUILD_NUMBER BUILD_TAG BUILD_URL BUILD_DISPLAY_NAME BUILD_BUILD* BUILD_SOURCEVERSION*",
    "BUILD_SOURCEBRANCH* AGENT_ID AGENT_NAME AGENT_MACHINENAME AGENT_JOB* JOB_ID JOB_NAME",
    "JOB_BASE_NAME JOB_URL JOB_DISPLAY_URL RUN_*DISPLAY_URL SYSTEM_*ID TF_BUILD BRANCH_NAME",
    "CHANGE_ID GIT_COMMIT GIT_PREVIOUS_* GIT_BRANCH TRACEPARENT SLURM_* SLURMD_* PBS_* LSB_*",
    "PYTEST_CURRENT_TEST PYTEST_VERSION PYTEST_XDIST_*",
    # In a git hook, these point to the user's repository.
    "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_PREFIX GIT_NAMESPACE",
    "GIT_*OBJECT_DIRECTOR* GIT_QUARANTINE_PATH GIT_EXEC_PATH GIT_AUTHOR_DATE GIT_REFLOG_ACTION",
    "GIT_EDITOR GIT_ASKPASS GIT_CONFIG GIT_CONFIG_PARAMETERS GIT_SHALLOW_FILE GIT_GRAFT_FILE",
    # Some images set these for old builds of OpenBLAS. They would slow a current one.
    "OPENBLAS_CORETYPE OPENBLAS_L2_SIZE",
    # How provenbench itself was started
    "MAKELEVEL MFLAGS MAKE_TERM* SNAKEMAKE_* PROVENBENCH_(?!GATE$|COUNTER$|TEST_)*",
)
_IS_NOT_PASSED = re.compile("|".join(" ".join(_NOT_PASSED).replace("*", ".*").split()))
_SET_BY_SLURM = r"SLURMD?_.*|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|TMPDIR"


def save_variables() -> None:
    """Save the shell's variables for jobs to restore. Call this in Snakemake's main process."""
    os.environ.pop(_SAVED, None)
    shell = shell_variables()
    values = {name: shell[name] for name in _SET_BY_SNAKEMAKE if name in shell}
    saved = {"names": list(shell), "values": values, "slurm_job": os.environ.get("SLURM_JOB_ID")}
    saved["slurm_conf"] = os.environ.get("SLURM_CONF")
    os.environ[_SAVED] = json.dumps(saved)


def shell_variables() -> dict[str, str]:
    """Return the variables of the user's shell that jobs are given, and that the key holds."""
    variables = dict(os.environ)
    if saved := json.loads(variables.get(_SAVED, "{}")):
        kept = {name: variables[name] for name in saved["names"] if name in variables}
        return {**kept, **saved["values"]}
    if "MAKELEVEL" in variables:  # under `make`, MAKEFLAGS names that run's job server
        variables.pop("MAKEFLAGS", None)
    if "STY" in variables:  # GNU screen numbers its windows in this one
        variables.pop("WINDOW", None)
    return {name: value for name, value in variables.items() if not _IS_NOT_PASSED.fullmatch(name)}


def slurm_variables() -> dict[str, str]:
    """Return the variables with which Slurm's programs find their cluster and this job."""
    names = ("SLURM_JOB_ID", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME")
    found = {name: os.environ[name] for name in names if name in os.environ}
    # Snakemake's plugin may have removed this variable from the job's environment.
    saved = json.loads(os.environ.get(_SAVED, "{}")).get("slurm_conf")
    return ({"SLURM_CONF": saved} if saved else {}) | found


def host_variables() -> dict[str, str]:
    """Return all variables of a job on `host`, before the target's `env` is added."""
    fixed = {"LANG": "C.UTF-8"}
    with contextlib.suppress(KeyError):  # a container's user may have no name
        fixed |= dict.fromkeys(("USER", "LOGNAME"), pwd.getpwuid(os.geteuid()).pw_name)
    variables, saved = fixed | shell_variables(), json.loads(os.environ.get(_SAVED, "{}"))
    if saved and saved["slurm_job"] != os.environ.get("SLURM_JOB_ID"):
        # The sweep submitted this job, so it keeps the allocation and devices that Slurm set.
        variables |= {n: v for n, v in os.environ.items() if re.fullmatch(_SET_BY_SLURM, n)}
    return variables
