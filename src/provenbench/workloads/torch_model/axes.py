"""The axes of `torch-model`."""

from provenbench.model.axes import BACKWARD, FORWARD, PASS_AXIS, Axis, one_of, truth
from provenbench.model.judging import CANDIDATE_AXIS, DTYPES, PROBLEM_AXIS, REFERENCE
from provenbench.model.precisions import PRECISIONS
from provenbench.workloads import Declaration

AXES = {
    PROBLEM_AXIS: Axis(str),
    PASS_AXIS: Axis(one_of(FORWARD, BACKWARD)),
    CANDIDATE_AXIS: Axis(str, REFERENCE),
    "precision": Axis(one_of(*PRECISIONS)),
    "dtype": Axis(one_of(*DTYPES)),
    "varies_inputs": Axis(truth),
}
DECLARATION = Declaration(AXES)
