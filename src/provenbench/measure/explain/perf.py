"""Samples a supervisor's programs with the host's perf, from outside their environment.

One recording covers all the runs of a case, so a short program does not pay for perf's start. The
samples of each run are told apart by their times.
"""

import bisect
import collections
import contextlib
import functools
import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from provenbench.files.disk import scratch_folder
from provenbench.model.errors import MachineFault
from provenbench.model.profile import Profile, RawFrame

_STACK_BYTES = 8192
"""perf unwinds a copy of the stack's top, so programs need no frame pointers."""
_BUFFERS = ("--mmap-pages=1024", "--mmap-pages=256", "--mmap-pages=128")
"""A larger buffer loses fewer samples, but a user may lock only so much memory."""
_FORGETTING = ("--synth=no",)
"""perf 6.1 keeps a parent's libraries in mind after `exec`, and then fails to unwind the child's.
This option, which perf has had since 5.16, keeps it from learning the supervisor's."""
_VARIABLES = {"LC_ALL": "C", "DEBUGINFOD_URLS": "", "PERF_CONFIG": os.devnull}
_HEADING = re.compile(r"\s*(?P<thread>.*?)\s+(?P<process>\d+)\s+(?P<s>\d+)\.(?P<ns>\d+):\s+(\S+):")
_FRAME = re.compile(r"(?m)^\s+[0-9a-f]+ (.*) \((.*)\)$")
_PROGRAM_STARTS = {"_start", "main", "__libc_start_call_main", "_dl_start"}


class NotAllowed(Exception):
    """perf cannot sample here. The message says why, and what would help."""


class _Sample(NamedTuple):
    time_ns: int
    thread: str
    stack: tuple[RawFrame, ...]


class Recording(contextlib.ExitStack):
    """A running `perf record`, for the descendants of the supervisor that has a scratch folder."""

    def __init__(self, scratch: Path, rate_hz: int, *, of_programs: bool) -> None:
        """`of_programs` says that the work runs in new programs, and not in forks of Python."""
        super().__init__()
        if not (perf := shutil.which("perf")):
            raise NotAllowed(
                "perf is not installed (`apt install linux-perf`; on Ubuntu, `linux-tools-generic`)"
            )
        self._perf, self._supervisor = perf, _supervisor_of(scratch)
        self._data = self.enter_context(scratch_folder()) / "perf.data"
        self._variables = _VARIABLES | {"PATH": os.environ.get("PATH", "")}
        for more, buffers in itertools.product(
            [_FORGETTING, ()] if of_programs else [()], _BUFFERS
        ):
            if not (said := self._start(rate_hz, [buffers, *more])):
                return
        self.close()
        level = Path("/proc/sys/kernel/perf_event_paranoid")
        if level.exists() and int(level.read_text()) > 2:
            said = "`sudo sysctl kernel.perf_event_paranoid=2` allows it"
        raise NotAllowed(f"perf cannot sample here ({said[:200]})")

    def _start(self, rate_hz: int, options: list[str]) -> str:
        """Start to record, or return perf's complaint. perf ends with `cat`, and so with us."""
        words = [
            self._perf,
            "record",
            f"--pid={_family_of(self._supervisor)}",
            f"--output={self._data}",
        ]
        words += ["--event=cpu-clock", f"--count={10**9 // rate_hz}", "--clockid=mono", *options]
        words += [f"--call-graph=dwarf,{_STACK_BYTES}", "--user-callchains"]
        words += ["--no-buildid", "--no-buildid-cache", "--no-bpf-event", "--", "/bin/cat"]
        pipe, variables = subprocess.PIPE, self._variables
        process = subprocess.Popen(
            words, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, start_new_session=True
        )
        self._recorder = self.enter_context(process)
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(b"\n")
        if process.stdout.readline() == b"\n":  # `cat` runs only once the sampling does
            return ""
        return " ".join(process.communicate()[1].decode(errors="replace").split()) or "it ended"

    def add_stacks(self, profile: Profile, timed_frame: str | None, *, is_child: bool) -> None:
        """Give a run's profile its samples. This ends the recording.

        `timed_frame` is a suite's. With `is_child`, the program ran beneath a Python workload.
        """
        samples, use = self._samples, profile["cpu_use"]
        spans = ((bisect.bisect(samples, (ns,)) for ns in window) for window in use["windows_ns"])
        of_run = [sample for first, last in spans for sample in samples[first:last]]
        if is_child:
            of_run = [sample for sample in of_run if not sample.thread.startswith("python")]
        kept = _of_benchmark(of_run, re.compile(timed_frame)) if timed_frame else of_run
        profile["has_set_up"] = bool(timed_frame) and kept is of_run
        if left_out := len(of_run) - len(kept):
            left_out_ms = use["cpu_ms"] * left_out / len(of_run)
            use["kernel_ms"] *= len(kept) / len(of_run)
            use["cpu_ms"] -= left_out_ms
            profile["wall_ms"] -= left_out_ms
        counts = collections.Counter(sample.stack for sample in kept)
        profile["stacks"] = [(list(stack), count) for stack, count in counts.items()]
        profile["has_kernel_samples"] = self._has_kernel_samples

    @functools.cached_property
    def _samples(self) -> list[_Sample]:
        self._recorder.communicate()
        words = [self._perf, "script", f"--input={self._data}", "--ns", "--no-inline"]
        words.append("--fields=comm,pid,time,event,ip,sym,dso")
        if not (root := Path(f"/proc/{self._supervisor}/root")).samefile("/"):
            words.append(f"--symfs={root}")  # the libraries as the container sees them
        script = subprocess.run(words, capture_output=True, env=self._variables)
        if script.returncode and not script.stdout:
            raise MachineFault(
                f"perf script failed: {script.stderr.decode(errors='replace')[-300:]}"
            )
        samples, self._has_kernel_samples = [], True
        stack_in = functools.cache(lambda text: tuple(_FRAME.findall(text)[::-1]))
        for block in script.stdout.decode(errors="replace").split("\n\n"):
            heading, _, frames = block.strip("\n").partition("\n")
            if (match := _HEADING.match(heading)) and int(match["process"]) != self._supervisor:
                time_ns = int(match["s"] + match["ns"])
                samples.append(_Sample(time_ns, match["thread"], stack_in(frames)))
                self._has_kernel_samples = not match[5].endswith("u")
        return sorted(samples)


def _of_benchmark(samples: list[_Sample], timed_frame: re.Pattern[str]) -> list[_Sample]:
    """Leave out what a suite's process did around its benchmark, if the symbols show that.

    A stack without the timed frame may be another thread's, or too deep to have been copied whole.
    """

    @functools.cache
    def timed_part(stack: tuple[RawFrame, ...]) -> tuple[RawFrame, ...] | None:
        places = (n for n, frame in enumerate(stack) if timed_frame.search(" ".join(frame)))
        place = max(places, default=None)
        return None if place is None else stack[place:]

    if not (times_ns := [sample.time_ns for sample in samples if timed_part(sample.stack)]):
        return samples
    return [
        sample._replace(stack=timed_part(sample.stack) or sample.stack)
        for sample in samples
        if times_ns[0] <= sample.time_ns <= times_ns[-1]
        and (timed_part(sample.stack) or _PROGRAM_STARTS.isdisjoint(dict(sample.stack)))
    ]


def _family_of(process: int) -> str:
    """List a process and its descendants, such as a fork server, with commas between them."""
    lists = Path(f"/proc/{process}/task").glob("*/children")
    children = (int(child) for file in lists for child in file.read_text().split())
    return ",".join([str(process), *map(_family_of, children)])


def _supervisor_of(scratch: Path) -> int:
    """Find the host's process id of a supervisor, which may know itself by another."""
    ending = [b"supervision.supervisor", os.fsencode(scratch / "job.json"), b""]
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if file.read_bytes().split(b"\0")[2:] == ending:
                return int(file.parent.name)
    raise NotAllowed("perf cannot see the container's processes, which run under another kernel")
