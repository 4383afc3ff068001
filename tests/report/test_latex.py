import shutil
import subprocess

import pytest
from invented import WRONG
from studies import lacking

from provenbench.analysis.points import points_of
from provenbench.report.text.latex import as_latex
from provenbench.report.workload_results import workload_results

NASTY = r"[*] \input{x} 50% a_b & #1 $x^2$ ~ --fast <µ>"


@pytest.fixture
def latex(made):
    made.add("gpu", "w_1", [4, 4, 4], variant="old")
    made.add("gpu", "w_1", [1, 2, 4], variant=NASTY)
    made.add("gpu", "w_1", 1, more=WRONG, variant="bad")
    return as_latex(workload_results(points_of(made.entries)))


def test_table_has_intervals_speed_ups_and_the_device(latex, real_record):
    head, old, nasty, bad = (line.strip() for line in latex.splitlines() if line.endswith(r"\\"))
    assert head == r"variant & time (ms) & speed-up over old \\"
    assert (old, bad) == (r"old & 4.00 (4.00--4.00) & 1 \\", r"bad & wrong &  \\")
    assert r"& 2.00 (1.00--4.00) & 2.00 (0.357--11.2)? \\" in nasty
    assert r"\input" not in latex and real_record.date[:10] in latex


def test_work_on_a_gpus_host_says_so(made, real_record):
    on_host = real_record.provenance | {"device": {"type": "gpu"}, "backend": "numpy"}
    made.add("gpu", "w", [1], more={"provenance": on_host})
    assert "gpu & 1.00 on the CPU" in as_latex(workload_results(points_of(made.entries)))


@pytest.mark.system
def test_latex_sets_it(latex, study):
    study.says("right, took 1 ms").measure()
    swept = study.command("results", "--format", "latex").stdout
    assert r"cpu & 1.00" in swept
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    study.write("paper.tex", f"{start}\n{latex}{swept}\\end{{document}}\n")
    program = shutil.which("pdflatex") or lacking("LaTeX")
    subprocess.run([program, "-halt-on-error", "paper.tex"], cwd=study.root, check=True)
