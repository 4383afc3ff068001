import click


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from provenbench.study.config import schema_text

    click.echo(schema_text(), nl=False)
