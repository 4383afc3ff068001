"""Valgrind's counts of programs whose instructions are known, across `fork` and `exec`."""

import shutil
import subprocess

import pytest
from studies import lacking

from provenbench.worker.supervision import callgrind, children

pytestmark = pytest.mark.system

LOOP_INSTRUCTIONS = 20_000_000
START_INSTRUCTIONS = 1_500_000
"""More than starting all the programs of one test takes, and far less than one loop."""
STEPS = r"""
    #define _GNU_SOURCE
    #include <fcntl.h>
    #include <signal.h>
    #include <spawn.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #include <unistd.h>

    int main(int count, char **words) {
        for (char *step = words[1]; *step; step++) {
            char *rest[] = {words[0], step + 1, 0}, *none[] = {0};
            long n = 10000000;
            int child = 1, ends[2];
            switch (*step) {
            case 'l': __asm__ volatile("1: dec %0; jnz 1b" : "+r"(n)); continue;
            case 'e': return execve(words[0], rest, none);
            case 'd': return fexecve(open(words[0], O_RDONLY), rest, none);
            case 'E': return syscall(SYS_execve, words[0], rest, none);
            case 'f': child = fork(); break;
            case 'F': child = syscall(SYS_fork); break;
            case 's': posix_spawn(&child, words[0], 0, 0, rest, none); break;
            case 'k':
                if (!(child = fork())) pause();
                kill(child, SIGKILL);
            }
            if (child) return wait(0) < 0;
        }
    }
"""
"""Each letter of the argument is a step. After a fork, the child takes the remaining steps."""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not shutil.which("valgrind"):
        lacking("Valgrind")
    folder = tmp_path_factory.mktemp("programs")
    (folder / "steps.c").write_text(STEPS)
    linking = {"dynamic": ["-s"], "static": ["-static"], "stripped": ["-static", "-s"]}
    for name, flags in linking.items():
        subprocess.check_call(["cc", "steps.c", "-o", name, *flags], cwd=folder)
    return folder


def counted(words, folder):
    return callgrind.counted(
        lambda wrapper: children.run([*wrapper, *map(str, words)], folder, 120), folder / "counts"
    )


@pytest.mark.parametrize(
    ("program", "steps"),
    [
        ("dynamic", "lelfl"),
        ("dynamic", "lflelelsl"),
        ("dynamic", "ldl"),
        ("static", "lflelsl"),
        ("stripped", "l"),
    ],
)
def test_every_instruction_counts_once(programs, tmp_path, program, steps):
    done, count = counted([programs / program, steps], tmp_path)
    assert not done.error
    assert 0 < count - steps.count("l") * LOOP_INSTRUCTIONS < START_INSTRUCTIONS


def test_processes_that_run_at_once_all_count(programs, tmp_path):
    script = '"$0" lel & "$0" lfl & "$0" l; wait'
    _, count = counted(["sh", "-c", script, programs / "static"], tmp_path)
    assert 0 < count - 5 * LOOP_INSTRUCTIONS < START_INSTRUCTIONS


@pytest.mark.parametrize(
    ("program", "steps", "cause"),
    [
        ("stripped", "lfl", "stripped` starts a process without calling a function named `fork`"),
        ("stripped", "le", "stripped` runs a program without calling a function named `execve`"),
        ("static", "flF", "static` starts a process without"),
        ("static", "elE", "static` runs a program without"),
        ("static", "k", "static` was killed by signal 9"),
    ],
)
def test_a_count_that_would_be_wrong_is_refused(programs, tmp_path, program, steps, cause):
    done, count = counted([programs / program, steps], tmp_path)
    assert count is None and cause in done.failure("the command")["reason"]
