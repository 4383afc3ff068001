"""The rule by which SOL-ExecBench and FlashInfer-Bench would compare two outputs."""

import math
from typing import Any

from provenbench.model.judging import WorkloadLine
from provenbench.worker.gate.arrays import pieces_of


def passes(line: WorkloadLine, got: Any, reference: Any) -> bool:
    """`reference` is the reference's output in its own type."""
    rule, mismatches, counted, largest = line["rule"], 0, 0, 0.0
    for pair in zip(pieces_of(got.flatten()), pieces_of(reference.flatten()), strict=True):
        output, want = (piece.float() for piece in pair)
        if rule["allow_negative_inf"]:
            is_kept = (output != -math.inf) | (want != -math.inf)
            output, want = output[is_kept], want[is_kept]
        if not (output.isfinite().all() and (line["is_flashinfer"] or want.isfinite().all())):
            return False
        error, relative = (output - want).abs(), rule["max_rtol"] * want.abs()
        # FlashInfer-Bench allows the larger of the two tolerances, and SOL-ExecBench their sum.
        allowed = (
            relative.clamp(min=rule["max_atol"])
            if line["is_flashinfer"]
            else relative + rule["max_atol"]
        )
        mismatches, counted = mismatches + int((error > allowed).sum()), counted + len(error)
        largest = max(largest, float(error.max()) if len(error) else 0)
    if not line["is_flashinfer"] and reference.float().any() and not got.float().any():
        return False
    is_capped = rule["max_error_cap"] is not None and largest > rule["max_error_cap"]
    return not is_capped and 1 - mismatches / max(1, counted) >= rule["required_matched_ratio"]
