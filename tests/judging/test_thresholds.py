from types import SimpleNamespace

import pytest

from provenbench.model.workload import Wrong

pytestmark = pytest.mark.system


def test_many_sums_may_fall_on_the_other_side_of_a_threshold_that_is_near(torch):
    """Adding 1,024 terms one after another can err by 5e-5, and not by 5e-3."""
    from torch.utils import _pytree as pytree

    from provenbench.worker.judging.answers import ModelAnswer, Precisions
    from provenbench.worker.judging.problems import Arguments

    class Model(torch.nn.Module):
        def forward(self, x):
            return x.sum(1).floor()

    def judged(distance):
        x = torch.randn(2000, 1024, generator=torch.Generator().manual_seed(0))
        x[:100, 0] -= x[:100].double().sum(1) - distance
        problem = SimpleNamespace(place=torch.device("cpu"), model=lambda seed: Model())
        arguments = Arguments({"x": x}, pytree.tree_flatten([x])[1])
        answer = ModelAnswer(problem, Precisions("fp32", "fp32"), arguments, 0)
        got = x.double().sum(1).floor().float()
        got[:100] = -1
        return answer.judge(*answer.expected, got, strict=True)

    assert judged(5e-5).precision == "fp32"
    with pytest.raises(Wrong, match="100 of 2,000 elements"):
        judged(5e-3)
