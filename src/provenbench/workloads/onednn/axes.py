"""The axes of `onednn`, and each harness's problems, from oneDNN 2.7's benchdnn batch files."""

import math
from dataclasses import dataclass

from provenbench.model.axes import Axis, one_of
from provenbench.workloads import Declaration, Point


@dataclass(frozen=True)
class InnerProduct:
    batch: int
    channels: int
    space: tuple[int, ...]
    outputs: int

    @property
    def operations(self) -> int:
        return 2 * self.batch * self.channels * math.prod(self.space) * self.outputs


@dataclass(frozen=True)
class Matmul:
    batch: int
    m: int
    k: int
    n: int

    @property
    def operations(self) -> int:
        return 2 * self.batch * self.m * self.k * self.n


@dataclass(frozen=True)
class Convolution:
    batch: int
    channels: int
    outputs: int
    source: tuple[int, ...]
    result: tuple[int, ...]
    kernel: int
    stride: int = 1
    padding: int = 0
    """The left padding. The right padding follows from the sizes."""
    dilation: int = 0
    groups: int = 1
    transposed: bool = True
    """Whether this is a deconvolution, whose source is the narrow side and result the wide side."""

    def sides(self) -> list[tuple[int, int]]:
        """Return the narrow and the wide size of each dimension."""
        pair = (self.source, self.result) if self.transposed else (self.result, self.source)
        return list(zip(*pair, strict=True))

    def reach(self, narrow: int, wide: int, tap: int) -> tuple[range, range]:
        """Return the positions on the narrow and the wide side that one kernel tap connects."""
        shift = tap * (self.dilation + 1) - self.padding
        first = max(0, -(shift // self.stride))
        end = max(first, min(narrow, (wide - 1 - shift) // self.stride + 1))
        step = self.stride
        return range(first, end), range(first * step + shift, end * step + shift, step)

    @property
    def operations(self) -> int:
        taps = range(self.kernel)
        pairs = math.prod(sum(len(self.reach(*side, t)[0]) for t in taps) for side in self.sides())
        return 2 * self.batch * self.channels * self.outputs // self.groups * pairs


@dataclass(frozen=True)
class Recurrent:
    """One layer of a recurrent network."""

    cell: str
    batch: int
    steps: int
    inputs: int
    hidden: int
    training: bool
    directions: int = 1

    @property
    def gates(self) -> int:
        return {"lstm": 4, "lbr_gru": 3, "vanilla_rnn": 1}[self.cell]

    @property
    def operations(self) -> int:
        """The count of operations. A backward pass counts as two forward passes."""
        cells = self.directions * self.steps * self.batch * (3 if self.training else 1)
        return 2 * cells * self.gates * self.hidden * (self.inputs + self.hidden)


Problem = InnerProduct | Matmul | Convolution | Recurrent


def _recurrent(training: bool) -> dict[str, Problem]:
    batch, lengths = 128 if training else 64, (101, *range(10, 80, 10))
    problems: dict[str, Problem] = {}
    for index, inputs in enumerate((768, 1024)):
        decoder = Recurrent("lstm", 128 if training else 640, 1, inputs, 512, training)
        problems[f"GNMT:decoder_{index}"] = decoder
    for kind, width, directions in (("bidir", 256, 2), ("unidir", 512, 1)):
        for index, steps in enumerate(lengths):
            encoder = Recurrent("lstm", batch, steps, width, width, training, directions)
            problems[f"GNMT:encoder_{kind}_{index}"] = encoder
    for index, steps in enumerate((50, 100, 200)):
        for name, cell in (("rnn", "vanilla_rnn"), ("gru", "lbr_gru")):
            speech = Recurrent(cell, batch, steps, 1760, 1760, training)
            problems[f"deepspeech2:{index}:{name}"] = speech
    return problems


_SSD = {"source": (300, 300), "result": (300, 300), "kernel": 3, "padding": 1, "transposed": False}
HARNESSES: dict[str, dict[str, Problem]] = {
    "ip-1d": {
        "googlenet_v1_1d:ip1": InnerProduct(128, 128, (4,), 1024),
        "VGG16_1d:ip1": InnerProduct(64, 512, (7,), 4096),
        "1d:ip1": InnerProduct(32, 64, (3,), 1000),
        "1d:ip2": InnerProduct(32, 512, (5,), 1000),
        "1d:ip3": InnerProduct(256, 128, (5,), 128),
    },
    "ip-3d": {
        "3d:ip1": InnerProduct(2, 64, (2, 3, 3), 1000),
        "3d:ip2": InnerProduct(2, 512, (5, 5, 5), 1000),
        "3d:ip3": InnerProduct(2, 128, (5, 5, 5), 128),
    },
    "conv": {
        f"ssd_300_voc0712:conv1_1:mb{batch}": Convolution(batch, 3, 64, **_SSD)  # type: ignore[arg-type]
        for batch in (2, 9)
    },
    "deconv-1d": {
        "deconv1d:1": Convolution(2, 8, 8, (5,), (2,), 3, padding=3, dilation=2),
        "alexnet:deconv1": Convolution(256, 96, 3, (55,), (227,), 11, stride=4),
        "alexnet:deconv2": Convolution(256, 256, 96, (27,), (27,), 5, padding=2, groups=2),
        "alexnet:deconv3": Convolution(256, 384, 256, (13,), (13,), 3, padding=1),
        "googlenet_v1:conv1/7x7_s2": Convolution(96, 64, 3, (112,), (224,), 7, stride=2, padding=3),
        "masknet_p1:deconv1": Convolution(1, 64, 3, (512,), (1030,), 7, stride=2),
        "resnet_50:res3a_branch1": Convolution(50, 256, 512, (28,), (56,), 1, stride=2),
    },
    "deconv-3d": {"unet_3d:deconv8": Convolution(1, 512, 256, (8, 9, 9), (10, 11, 11), 3)},
    "matmul": {
        f"{batch}x40x{k}:{batch}x{k}x{n}": Matmul(batch, 40, k, n)
        for batch in (16, 2048)
        for k, n in ((64, 40), (40, 64))
    },
    "rnn-training": _recurrent(training=True),
    "rnn-inference": _recurrent(training=False),
}


_PROBLEMS = dict.fromkeys(name for problems in HARNESSES.values() for name in problems)
AXES = {
    "harness": Axis(one_of(*HARNESSES), "ip-1d"),
    "problem": Axis(one_of(*_PROBLEMS)),
    "precision": Axis(one_of("fp32", "u8s8f32", "bf16", f32="fp32", bf16bf16bf16="bf16"), "fp32"),
}


def points(stated: Point) -> list[Point]:
    """Expand a harness into its problems. With no harness, take the first that has the problem."""
    problem = stated.get("problem")
    first = next(name for name, problems in HARNESSES.items() if problem in (None, *problems))
    harness = str(stated.get("harness", first))
    names = [name for name in HARNESSES[harness] if problem in (None, name)]
    return [{"harness": harness, "problem": name} | stated for name in names]


DECLARATION = Declaration(AXES, points, shared=("arrays.py",))
