"""Reads how Snakemake was called, from the settings objects of `snakemake.api`."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

from provenbench.study.config import Config
from provenbench.study.request import Overrides, Request, current_request

_MEASURING_RULES = ("environment", "probe", "measure")
_SHIPPED_RULES = (
    *(*_MEASURING_RULES, "dataset", "tune", "evidence", "target_evidence", "summary"),
    *("target_table", "figure", "figure_pdf", "report_page", "report_documents"),
    *("conclude", "bundle", "all"),
)


class Mode(enum.Enum):
    """What Snakemake will do with the jobs."""

    RUN = enum.auto()
    DRY_RUN = enum.auto()
    INSPECT = enum.auto()
    """`--summary`, `--rulegraph`, `--report`, `--delete-all-output` and the like."""
    ON_NODE = enum.auto()
    """Run one job on a cluster's node, for a Snakemake elsewhere that has planned the sweep."""


def mode_of(workflow: Any) -> Mode:
    """Ask this in an input function: while the Snakefile is read, it is not known yet."""
    if not workflow.is_main_process:
        return Mode.ON_NODE
    if workflow.execution_settings is None:
        return Mode.INSPECT
    return Mode.DRY_RUN if workflow.dryrun else Mode.RUN


def is_on_cluster(workflow: Any) -> bool:
    return not (workflow.is_main_process and workflow.local_exec)


def is_verbose(workflow: Any) -> bool:
    return bool(workflow.output_settings.verbose or workflow.output_settings.printshellcmds)


def request_of(workflow: Any, config: Mapping[str, object]) -> Request:
    """Add Snakemake's config and force options to what `provenbench run` asked for.

    `config` is the Snakefile's variable, which in a module holds only what its user passed on.
    """
    request = current_request()
    if not workflow.is_main_process:
        return request
    given, asked = workflow.config_settings, request.overrides
    has_only_shipped_rules = all(rule.name in _SHIPPED_RULES for rule in workflow.rules)
    overrides = Overrides(
        [*asked.files, *map(str, given.configfiles)],
        [*asked.values, *(given.config_args or ())],  # as typed, before Snakemake retypes them
        given.replace_workflow_config,
    )
    if not has_only_shipped_rules and not asked:
        keys = [key for key in Config.model_fields if key in config]
        overrides = dataclasses.replace(overrides, keys=keys) if keys else asked
    dag = workflow.dag_settings
    forced = [*dag.forcerun, *(dag.targets if dag.forcetargets else ())]
    # A module's rules usually get a prefix, as in `bench_measure`.
    force = request.force or dag.forceall or any(n.endswith(_MEASURING_RULES) for n in forced)
    return dataclasses.replace(request, overrides=overrides, force=force, forced_outputs=forced)
