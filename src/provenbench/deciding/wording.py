"""The answer of `bisect`, in sentences."""

from collections.abc import Iterator

from provenbench.measure.bisect import Answer
from provenbench.model.numerals import rounded


def lines_of(answer: Answer) -> Iterator[str]:
    if answer.status == "found":
        yield f"The first {answer.kind} commit is {answer.commit}: {answer.subject}"
    elif answer.status == "no-change":
        yield "No change: the bad commit is right, and no slower than the good one."
    else:
        yield f"Inconclusive: {answer.reason}."
    name = " ".join(filter(None, (answer.workload, answer.case, f"on {answer.target}")))
    if answer.status == "found" and answer.kind == "wrong":
        yield f"{name}: {str(answer.reason).removeprefix('B is ')}"
    elif answer.ci_low and (answer.status != "inconclusive" or answer.candidates):
        before = "its parent's" if answer.status == "found" else "the last good commit's"
        interval = f"{rounded(answer.ci_low, 4)}–{rounded(answer.ci_high, 4)}"
        ratio = rounded(answer.ratio, 4)
        yield f"{name}: its {answer.metric} is {ratio} times {before} ({interval})."
    for title, commits in (("Candidates", answer.candidates), ("Did not build", answer.skipped)):
        if commits:
            yield f"{title}: {', '.join(commit[:10] for commit in commits)}"
