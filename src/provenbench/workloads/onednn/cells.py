"""One layer of a recurrent network in numpy, forward and backward. Gates are in oneDNN's order."""

from collections.abc import Callable

import numpy as np

from provenbench.workloads.libraries.arrays import Array

Backward = Callable[[Array, Array], tuple[Array, Array, Array, Array]]
"""Takes the gradients of h and c. Returns those of the input's gates, of the hidden state's gates,
of the previous h by the direct path, and of the previous c."""
Cell = Callable[[Array, Array, Array, Array], tuple[Array, Array, Backward]]


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _vanilla(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Backward]:
    new = np.tanh(from_x + from_h)[:, 0]

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        gates = (dh * (1 - new**2))[:, None]
        return gates, gates, 0 * dh, dc

    return new, c, backward


def _lstm(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Backward]:
    sums = (from_x + from_h).swapaxes(0, 1)
    i, f, g, o = _sigmoid(sums[0]), _sigmoid(sums[1]), np.tanh(sums[2]), _sigmoid(sums[3])
    squashed = np.tanh(new := f * c + i * g)

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        dc = dc + dh * o * (1 - squashed**2)
        parts = dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g**2)
        gates = np.stack([*parts, dh * squashed * o * (1 - o)], 1)
        return gates, gates, 0 * dh, dc * f

    return o * squashed, new, backward


def _lbr_gru(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Backward]:
    u, r = (_sigmoid(from_x[:, gate] + from_h[:, gate]) for gate in (0, 1))
    o = np.tanh(from_x[:, 2] + r * from_h[:, 2])

    def backward(dh: Array, dc: Array) -> tuple[Array, Array, Array, Array]:
        do = dh * (1 - u) * (1 - o**2)
        du, dr = dh * (h - o) * u * (1 - u), do * from_h[:, 2] * r * (1 - r)
        return np.stack([du, dr, do], 1), np.stack([du, dr, do * r], 1), dh * u, dc

    return u * h + (1 - u) * o, c, backward


CELLS: dict[str, Cell] = {"vanilla_rnn": _vanilla, "lstm": _lstm, "lbr_gru": _lbr_gru}


class Pass:
    """A forward pass in one direction, which keeps what `gradients` needs.

    `x` is steps × batch × inputs, and weights are inputs × gates × hidden.
    """

    def __init__(
        self, cell: Cell, x: Array, h: Array, c: Array, weights: tuple[Array, Array], bias: Array
    ) -> None:
        self._x, self._weights, gates = x, weights, weights[0].shape[1]
        from_x = np.tensordot(x, weights[0], 1) + bias[:gates]
        self._has_own_bias = len(bias) > gates  # the GRU's, inside its reset gate
        self._backwards, states = [], [h]
        for step in from_x:
            from_h = np.tensordot(h, weights[1], 1)
            if self._has_own_bias:
                from_h[:, -1] += bias[-1]
            h, c, backward = cell(step, from_h, h, c)
            states.append(h)
            self._backwards.append(backward)
        self._before, self.outputs, self.last_c = np.array(states[:-1]), np.array(states[1:]), c

    def gradients(self, of_outputs: Array, copies: Array) -> dict[str, Array]:
        """Run the backward pass. Each sequence counts `copies` times in the weights' gradients."""
        dh, dc = np.zeros((2, *self.last_c.shape))
        flat = [weights.reshape(len(weights), -1).T for weights in self._weights]
        found = []
        for backward, given in zip(reversed(self._backwards), of_outputs[::-1], strict=True):
            of_x, of_h, direct, dc = backward(dh + given, dc)
            dh = of_h.reshape(len(of_h), -1) @ flat[1] + direct
            found.append((of_x, of_h))
        of_x, of_h = (np.array(steps[::-1]) for steps in zip(*found, strict=True))
        diff_src = np.tensordot(of_x.reshape(*of_x.shape[:2], -1), flat[0], 1)
        of_x, of_h = (gates * copies[:, None, None] for gates in (of_x, of_h))
        own_bias = of_h[:, :, -1:].sum((0, 1))[: self._has_own_bias]
        return {
            "diff_src": diff_src,
            "diff_src_iter": dh,
            "diff_src_iter_c": dc,
            "diff_weights": np.tensordot(self._x, of_x, ((0, 1), (0, 1))),
            "diff_weights_iter": np.tensordot(self._before, of_h, ((0, 1), (0, 1))),
            "diff_bias": np.concatenate([of_x.sum((0, 1)), own_bias]),
        }
