"""A forked command must behave as a new Python does, or the other tests would prove little."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from forking import SERVER

pytestmark = pytest.mark.skipif("PROVENBENCH_TEST_FRESH" in os.environ, reason="nothing is forked")

REPORTS = """
    import atexit, json, os, sys
    atexit.register(print, "at exit", file=sys.stderr)
    variables = sorted(os.environ), os.environ["SET_LATER"]
    print(json.dumps([sys.argv, os.getcwd(), variables, sys.stdin.read(), sys.path]))
"""


def run(python, study, code):
    words = [*python, "-P", "-c", textwrap.dedent(code), "two words", "é"]
    done = subprocess.run(words, cwd=study.root, input="given", capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("sys.exit(3)", 3),
        ("sys.exit('a message')", 1),
        ("sys.stdout.flush(); os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
)
def test_forked_process_sees_and_says_what_a_new_one_does(study, monkeypatch, ending, status):
    python, code = SERVER.python(), f"{REPORTS}    {ending}"
    monkeypatch.setenv("SET_LATER", "1")
    forked = run(python, study, code)
    assert forked == run([sys.executable], study, code)
    assert (forked[0], json.loads(forked[1])[2][1]) == (status, "1")


def test_uncaught_error_leaves_its_traceback(study):
    status, _, said = run(SERVER.python(), study, "1 / 0")
    assert status == 1 and "Traceback" in said and "ZeroDivisionError" in said


def test_variable_that_python_reads_at_its_start_gets_a_new_python(study, monkeypatch):
    code = "import sys; print('pandas' in sys.modules, '/added' in sys.path)"
    assert run(SERVER.python(), study, code) == (0, "True False\n", "")
    monkeypatch.setenv("PYTHONPATH", "/added")
    assert run(SERVER.python(), study, code) == (0, "False True\n", "")


def test_the_snakemake_of_a_forked_command_is_forked_too(study):
    study.configure().write(
        "Snakefile", "import sys; sys.exit(7 if 'seaborn' in sys.modules else 8)"
    )
    study.command("run", status=7)
