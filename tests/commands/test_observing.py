"""Being observed changes nothing that a program or a build does."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from studies import SAXPY, TOOK, assert_no_figure, by, lacking, passed

from provenbench.worker.observation.observer import Observer

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("fcntl", "signal", "stdio", "stdlib"))
HEADERS += "".join(f"#include <sys/{name}.h>\n" for name in ("epoll", "time", "wait"))
HEADERS += "#include <unistd.h>\n"
PROGRAMS = {
    # A timer whose handler does not ask for calls to be restarted
    "timer": """
        static void count(int number) {}
        int main(void) {
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, 0);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
            for (int i = 0; i < 1500; i++)
                if (close(open("/etc/passwd", O_RDONLY))) return 1;
            puts("took 1 ms");
        }""",
    # The kernel drops the child's SIGCHLD, unless the parent is traced.
    "ignored": """
        int main(void) {
            if (!fork()) { usleep(50000); _exit(0); }
            struct epoll_event event;
            if (epoll_wait(epoll_create(1), &event, 1, 300)) return 1;
            puts("took 1 ms");
        }""",
    "stopped": """
        int main(void) {
            int status, child = fork();
            if (!child) { raise(SIGSTOP); _exit(7); }
            if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status)) return 1;
            usleep(50000);
            if (waitpid(child, &status, WNOHANG)) return 2;
            kill(child, SIGCONT);
            if (waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 7) return 3;
            puts("took 1 ms");
        }""",
}
SANITIZED = 'int main(void) { free(malloc(1)); puts("took 1 ms"); }'


def compiled(study, name, source, *flags):
    words = ["gcc", "-xc", "-", "-o", study.root / name, *flags]
    subprocess.run(words, input=HEADERS + source, text=True, check=True)
    return timed(f"{{study}}/{name}")


def timed(command, **more):
    return {"command": command, "metric": TOOK, "check": {"stdout": "took"}} | more


def test_signals_reach_a_program_and_a_build_as_they_would_unobserved(study):
    workloads = {name: compiled(study, name, source) for name, source in PROGRAMS.items()}
    jobs = "for i in $(seq 80); do test -r /etc/passwd || exit 1; cat /etc/passwd & done; wait"
    workloads["jobs"] = timed(["sh", "-c", f"{jobs}; echo took 1 ms"])
    build = {"command": ["sh", "-c", "{study}/timer > said"]}
    workloads["built"] = timed("cat {build}/said", build=build)
    assert len(passed(study.configure(workloads).measure())) == 5
    # No process was excused by running it again unobserved.
    assert [record.about.get("unobserved") for record in study.records()] == [None] * 5


def test_a_signal_fails_no_call_of_a_python_workload(study):
    ticking = """
    import ctypes, os, signal
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
    libc = ctypes.CDLL(None)  # Python's own calls would try again
    assert not any(libc.access(b"/etc/passwd", os.R_OK) for _ in range(1500))
    signal.setitimer(signal.ITIMER_REAL, 0)
    """
    study.write("saxpy.py", ticking + SAXPY)
    passed(study.configure().measure())
    assert "unobserved" not in study.records()[0].about


def test_what_cannot_run_under_a_tracer_runs_unobserved(study):
    sanitized = compiled(study, "sanitized", SANITIZED, "-fsanitize=address")
    untraced = "grep -q 'TracerPid:.0' /proc/self/status && echo took 1 ms"
    # As `configure` does, this build goes on without what failed.
    choice = "{study}/sanitized > said || echo took 2 ms > said"
    workloads = {
        "sanitized": sanitized,
        "shy": timed(["sh", "-c", untraced]),
        "partly": timed(["sh", "-c", "{study}/sanitized > /dev/null; echo took 1 ms"]),
        "shy-and-silent": timed(["sh", "-c", f"{untraced}; true"]),
        "built": timed("cat {build}/said", build={"command": ["sh", "-c", choice]}),
    }
    assert [row["median"] for row in passed(study.configure(workloads).measure())] == [1] * 5
    assert all("while it" in record.about["unobserved"][0] for record in study.records())


def test_a_failure_that_observing_did_not_cause_is_not_excused(study):
    once = "cat /proc/self/status; mkdir {study}/failed && exit 3; echo took 1 ms"
    workloads = {
        "once": timed(["sh", "-c", once]),
        "always": compiled(
            study, "leaks", SANITIZED.replace("free", "(void)"), "-fsanitize=address"
        ),
    }
    rows = by(study.configure(workloads).measure(), "workload")
    assert_no_figure(rows["once"], "crashed", "status 3")
    assert_no_figure(rows["always"], "crashed", "leaked")


@pytest.mark.system
def test_system_that_refuses_observation_still_measures_and_says_so(study):
    """A process may have only one tracer, so a sweep under `strace` observes nothing."""
    if not shutil.which("strace"):
        lacking("strace")
    study.says("right, took 4 ms")
    code = "import pathlib, studies; studies.StudyFolder(pathlib.Path.cwd()).measure()"
    words = ["strace", "-f", "--seccomp-bpf", "-e", "trace=none", "-o", os.devnull]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([*words, sys.executable, "-c", code], cwd=study.root, env=variables, check=True)
    [row] = passed(study.rows())
    assert row["median"] == 4 and "not all observed" in row["details"]
    assert "refuses ptrace" in study.records()[0].about["unobserved"][0]


def test_following_one_process_leaves_the_next_ones_request_on_the_channel():
    """A fork server starts its next case at once, and that case's request can arrive early."""
    ours, theirs = socket.socketpair()
    code = """if True:
        import os, socket, sys
        from provenbench.worker.observation import tracing
        channel = socket.socket(fileno=int(sys.argv[1]))
        if os.fork():
            os.wait()
        else:
            tracing.be_traced(channel)
            channel.send(b"4242")
    """
    words = [sys.executable, "-c", code, str(theirs.fileno())]
    with ours, theirs, subprocess.Popen(words, pass_fds=[theirs.fileno()]):
        observer = Observer([])
        observer.follow(ours).join()
        assert observer.is_complete and ours.recv(20, socket.MSG_DONTWAIT) == b"4242"
