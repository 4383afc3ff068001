"""Reads the earlier checkup that `--baseline` names."""

import logging
from collections.abc import Sequence
from pathlib import Path

from provenbench.analysis.checkup.results import CheckResult, check_results
from provenbench.analysis.diagnoses.finding import listed
from provenbench.analysis.points import stored_points
from provenbench.bundles.verifying import verified
from provenbench.model.errors import Problem


def baseline_results(path: Path) -> list[CheckResult]:
    """Verify a bundle, and return those of its checks whose speed can be a standard."""
    with verified(path) as bundle:
        results = check_results(stored_points(bundle.evidence.today))
    if not results:
        raise Problem(f"--baseline: {path} holds no checkup; `checkup --output` writes one")
    return [result for result in results if result.is_standard]


def require_fitting(path: Path, results: Sequence[CheckResult], models: Sequence[str]) -> None:
    """Refuse a baseline that has none of the devices, and name any device that it lacks."""
    known = list(dict.fromkeys(result.model for result in results))
    lacking = [model for model in dict.fromkeys(models) if model not in known]
    if not lacking:
        return
    why = f"--baseline: {path} has no undisturbed speed of {listed(lacking)}"
    if len(lacking) == len(set(models)):
        raise Problem(why + (f", but only of {listed(known)}" if known else ""))
    logging.getLogger(__name__).warning("%s, so that is checked without a baseline", why)
