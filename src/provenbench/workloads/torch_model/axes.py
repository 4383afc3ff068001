"""The axes of `torch-model`."""

from provenbench.model.axes import Axis, one_of, truth
from provenbench.model.judging import CANDIDATE_AXIS, DTYPES, PRECISIONS, PROBLEM_AXIS, REFERENCE
from provenbench.workloads import Declaration

AXES = {
    PROBLEM_AXIS: Axis(str),
    CANDIDATE_AXIS: Axis(str, REFERENCE),
    "precision": Axis(one_of(*PRECISIONS)),
    "dtype": Axis(one_of(*DTYPES)),
    "varies_inputs": Axis(truth),
}
DECLARATION = Declaration(AXES)
