"""`provenbench blas`: runs a suite of CLBlast's `benchmark.py`, and takes that script's flags."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from provenbench.cli import options
from provenbench.files import ownership
from provenbench.files.disk import scratch_folder, write_whole
from provenbench.files.layout import CONFIG, Results
from provenbench.files.ownership import require_replaceable
from provenbench.model.axes import Value, one_of
from provenbench.model.errors import Problem
from provenbench.model.facts import Device
from provenbench.study.request import Request, write_scaffold
from provenbench.sweep.launch import run_sweep

_LIBRARIES = {"clblas": "clblas", "cpu-blas": "numpy", "numpy": "numpy", "cublas": "cublas"}
_HEADING = "# Written by `provenbench blas`, which replaces it.\n"
_COUNT = click.IntRange(1, 2**31 - 1)


@click.command()
@click.argument("words", metavar="[SUITE]", nargs=-1)
@click.option("--benchmark", "-b", metavar="SUITE", help="The suite, as the script names it.")
@click.option("--platform", "-p", help="Part of its name, or its index.")
@click.option("--device", "-d", "device_name", help="Part of its name, `cpu`, `gpu`, or its index.")
@click.option("--precision", "-x", default="fp32", help="fp32, or 16, 32, 64, 3232, 6464.")
@click.option(
    "--comparisons", "-c", multiple=True, help="CPU-BLAS, cuBLAS, clBLAS. Default: the first two."
)
@click.option("--environment", help="Default: `host`, or `pocl-7` if that has no OpenCL device.")
@click.option("--library", type=click.Path(exists=True, path_type=Path), help="Your own build.")
@click.option("--points", type=_COUNT, help="Only the first so many of each panel.")
@click.option("--max-n", type=_COUNT, help="Leave out larger sizes.")
@click.option("--processes", type=click.IntRange(1, 1000), help="Default: 6 to 15.")
@click.option(
    "--output", "--output_folder", "-o", type=Path, help="The study to make. Default: blas-SUITE."
)
@options.verbose
def blas(
    words: Sequence[str],
    benchmark: str | None,
    platform: str | None,
    device_name: str | None,
    precision: str,
    comparisons: Sequence[str],
    environment: str | None,
    library: Path | None,
    points: int | None,
    max_n: int | None,
    processes: int | None,
    output: Path | None,
    verbose: bool,
) -> None:
    """Run one of CLBlast's suites, and draw its PDF."""
    import yaml

    # The script takes several libraries after one `-c`.
    libraries = [*comparisons, *(word for word in words if word.lower() in _LIBRARIES)]
    suites = [word for word in (benchmark, *words) if word and word.lower() not in _LIBRARIES]
    if len(suites) != 1:
        raise Problem("name one suite, such as `provenbench blas gemm`")
    suite, precisions, implementations = _axes(suites[0], precision, libraries)
    axes = {"suite": suite, "precision": precisions, "implementation": implementations}
    axes |= {name: limit for name, limit in (("points", points), ("max_n", max_n)) if limit}
    root = output or Path(f"blas-{suite}")
    _require_own_folder(root)

    environment, device = _find_device(environment, platform, device_name)
    if not libraries and "NVIDIA" not in device["platform"]:
        implementations.remove("cublas")
    selector = {"platform": device["platform"], "exact_name": device["name"], "pci": device["pci"]}
    target = {"environment": environment, "device": {n: v for n, v in selector.items() if v}}
    workload = {"uses": "blas", "axes": axes, "protocol": {"processes": processes}}
    if library:
        workload["library"] = str(library.resolve())
    config = {"targets": {device["type"]: target}, "workloads": {"blas": workload}}
    text = _HEADING + yaml.safe_dump(config, sort_keys=False)
    write_whole(root / CONFIG, ownership.signed(text, ownership.YAML_COMMENT))
    write_scaffold(root)
    status = run_sweep(root, Request(verbose=verbose))
    results = Results(root / "results")
    figures = sorted(filter(results.is_generated, results.figures.glob("*.pdf")))
    message = f"Wrote {', '.join(map(str, figures))}" if figures else "No point has a figure."
    click.echo(message, err=True)
    sys.exit(status or not figures)


def _require_own_folder(root: Path) -> None:
    """Raise a Problem if the folder holds a study or a workflow that this command did not write."""
    remedy = "Choose another folder with --output"
    require_replaceable(
        root / CONFIG, lambda path: ownership.is_as_written(path, _HEADING.encode()), remedy
    )
    if not (root / CONFIG).exists():
        require_replaceable(root / "Snakefile", remedy=remedy)


def _axes(
    suite: str, precision: str, libraries: Sequence[str]
) -> tuple[Value, list[Value], list[str]]:
    """Translate the script's names into the axes `suite`, `precision` and `implementation`."""
    from provenbench.workloads.blas.axes import AXES
    from provenbench.workloads.libraries import CLBLAST_CODES

    codes = {str(code): name for name, code in CLBLAST_CODES.items()}
    names = [name for word in libraries for name in word.replace(",", " ").split()]
    try:
        comparators = [_LIBRARIES[str(one_of(*_LIBRARIES)(name))] for name in names]
        suite_name = AXES["suite"].read(suite)
        precisions = [AXES["precision"].read(codes.get(precision, precision))]
    except ValueError as error:
        raise Problem(str(error)) from None
    if precision == "16":  # few libraries have half precision, so the script runs single beside it
        precisions.append("fp32")
    implementations = [*dict.fromkeys(["clblast", *(comparators or ["numpy", "cublas"])])]
    return suite_name, precisions, implementations


def _find_device(
    environment: str | None, platform: str | None, name: str | None
) -> tuple[str, Device]:
    """Find the environment and the one device that the flags select.

    Indices are not stable, so the config gets the device's identity.
    """
    from provenbench.worker.discovery import selection

    devices = _opencl_devices(environment or "host")
    if not devices and not environment:
        click.echo("This machine has no OpenCL driver of its own, so `pocl-7` is used.", err=True)
        devices = _opencl_devices(environment := "pocl-7")
    matches = devices
    flags = (platform, "platform_index", "platform"), (name, "device_index", "name")
    for word, index, field in flags:
        if word and word.isdecimal() and len(word) < 3:  # a longer number is a model name
            matches = [device for device in matches if device.get(index) == int(word)]
        elif word:
            selector = {"type" if word.lower() in ("cpu", "gpu") else field: word}
            matches = [device for device in matches if selection.matches(selector, device)]
    if not name:
        matches = [device for device in matches if device["type"] == "gpu"] or matches
    if len(matches) != 1:
        listed = (
            f"-p {d['platform_index']} -d {d['device_index']}: {selection.describe(d)}"
            for d in devices
        )
        raise Problem("\n  ".join([f"{len(matches) or 'no'} devices fit. There are:", *listed]))
    indices = matches[0]["platform_index"], matches[0]["device_index"]
    click.echo(
        f"Platform {indices[0]}, device {indices[1]} is {selection.describe(matches[0])}", err=True
    )
    return environment or "host", matches[0]


def _opencl_devices(environment: str) -> list[Device]:
    from provenbench.provenance.probe import visible_devices
    from provenbench.study.loading import bare_study

    with scratch_folder() as folder:
        devices = visible_devices(bare_study(folder, environment), environment)
    return [device for device in devices if device["opencl_version"]]
