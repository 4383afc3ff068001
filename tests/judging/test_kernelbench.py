"""KernelBench's own problems, which lie beside the sample files."""

import kernelbench
import pytest

from provenbench.study.problems import Problems


@pytest.fixture(scope="module")
def problems(samples):
    return Problems.at(samples.with_name("kernelbench"))


def test_all_problems_load(torch, problems):
    from provenbench.worker.judging.problems import LoadedProblem

    assert len(problems.files) == 200
    for name in problems.files:
        problem = LoadedProblem(problems.task(name, {}, {}), torch.device("meta"))
        assert problem.arguments(0).values, name
        with problem.place:
            model = problem.format.model_class(*problem.format.init_inputs())
        assert isinstance(model, torch.nn.Module), name


# Integer inputs and outputs, attention; batch normalisation, dropout, a constant answer.
@pytest.mark.parametrize("start", ["1/51_", "1/95_", "1/97_", "2/11_", "2/23_", "2/66_", "2/80_"])
def test_shrunken_problem_passes_its_own_model(torch, problems, start):
    (problem,) = (file for n, file in problems.files.items() if n.startswith(f"level{start}"))
    options = [*kernelbench.shrunken(problem), "--device=cpu", "--seconds=0.01", "--processes=1"]
    row = kernelbench.judged(problem, options)
    assert (row["status"], row["reason"]) == ("ok", None)
    assert ("a constant passes it" in row["notes"]) == (start == "2/80_")
