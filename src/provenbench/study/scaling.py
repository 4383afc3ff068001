"""The part of the config that makes a workload a scaling study."""

from typing import Annotated

from provenbench.study.document import Name, Section, choice


class Scaling(Section):
    """The axis that counts threads or ranks, and whether the work grows with that count."""

    axis: Name
    kind: Annotated[str, choice("strong", "weak")] = "strong"
