"""The table of the load that each check runs."""

from provenbench.model.checkup import ENDURANCE
from provenbench.workloads.checkup import chains, matrix, probed, product, storage
from provenbench.workloads.checkup.axes import MATRIX
from provenbench.workloads.checkup.load import Load

BY_CHECK: dict[str, type[Load]] = {
    ENDURANCE: product.ExactProduct,
    "fp32": chains.Floats,
    "fp64": chains.Floats,
    "integer": chains.Integers,
    "special": chains.SpecialFunctions,
    **dict.fromkeys(MATRIX, matrix.MatrixUnits),
    "memory": storage.Memory,
    "host-to-device": storage.ToDevice,
    "device-to-host": storage.ToHost,
    **dict.fromkeys(probed.PROBES, probed.Probed),
}
