"""`checkup`, which says whether this machine is sound and as fast as it should be."""

import os
import sys
import tempfile
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.cli.publishing import FILE
from provenbench.model.errors import Problem
from provenbench.workloads.checkup.axes import DECLARATION

_MOST_SECONDS = 86_400


@click.command()
@click.option("--device", metavar="NAME", help="Part of a name, a PCI address, `cpu` or `gpu`.")
@click.option("--environment", metavar="NAME", help="A pinned driver stack. Default: the host's.")
@click.option(
    "--seconds",
    type=float,
    metavar="S",
    default=DECLARATION.load_seconds,
    show_default=True,
    callback=options.check_seconds,
    help="How long each device is checked.",
)
@click.option("--baseline", metavar="BUNDLE", type=Path, help="An earlier checkup's --output.")
@click.option("--output", "-o", metavar="BUNDLE", type=FILE, help="Keep the evidence, as a .zip.")
@options.formats("table", "json")
def checkup(
    device: str | None,
    environment: str | None,
    seconds: float,
    baseline: Path | None,
    output: Path | None,
    form: str,
) -> None:
    """Check that each device computes exactly under load, and at its proper speed.

    It needs no study. The exit status is 0 only if the machine is healthy.
    """
    from provenbench.analysis.checkup.health import health_of
    from provenbench.bundles.packing import write_bundle
    from provenbench.files.disk import scratch_folder
    from provenbench.measure.checkup.baseline import baseline_results, require_fitting
    from provenbench.measure.checkup.devices import chosen_devices
    from provenbench.measure.checkup.running import Checkup
    from provenbench.report.text import exports
    from provenbench.report.text.checkup import answer_of, display_of

    if seconds > _MOST_SECONDS:
        raise Problem(f"--seconds: {seconds:g} is past the limit of {_MOST_SECONDS:,}")
    if output:
        _require_free(output)
    earlier = baseline_results(baseline) if baseline else []
    with scratch_folder() as folder:
        chosen = chosen_devices(folder, environment, device)
        if baseline:
            require_fitting(baseline, earlier, chosen.models)
        running = Checkup(folder, chosen, seconds)
        checks = running.run(earlier)
        health = health_of(checks)
        if form == "json":
            rows = [check.for_json() for check in checks]
            answer = {"status": health, "sentence": answer_of(checks), "checks": rows}
            sys.stdout.write(exports.as_json(answer))
        else:
            print(display_of(checks).text().rstrip(), flush=True)
        if output and not any(check.result for check in checks):
            click.echo(f"No check ran, so {output} was not written", err=True)
        elif output:
            write_bundle(running.study, output)
            click.echo(f"Wrote {output}", err=True)
    sys.exit(health != "healthy")


def _require_free(output: Path) -> None:
    """Refuse an output before the checks run. An earlier checkup's bundle is its only record."""
    from provenbench.bundles.packing import require_replaceable

    if os.path.lexists(output):
        raise Problem(f"--output: {output} exists already; choose another name, or delete it")
    require_replaceable(output)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.NamedTemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise Problem(f"--output: {output} cannot be written: {error.strerror}") from None
