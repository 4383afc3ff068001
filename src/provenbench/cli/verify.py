from pathlib import Path

import click

from provenbench.cli import options


@click.command()
@click.argument("path", metavar="BUNDLE", type=Path)
@click.option(
    "--signer", metavar="KEY.pub", type=options.EXISTING_FILE, help="Require this key's signature."
)
def verify(path: Path, signer: Path | None) -> None:
    """Check a bundle, offline. Nothing in it is run."""
    from provenbench.bundles.drawing import check_drawings
    from provenbench.bundles.verifying import verified
    from provenbench.report.text.terminal import printable

    with verified(path, signer) as bundle:
        for line in bundle.description(check_drawings(bundle)):
            click.echo(printable(line))
