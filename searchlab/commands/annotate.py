"""`searchlab annotate`."""

import click

import searchlab
from searchlab.commands import options
from searchlab.commands.terminal import print_json, show_progress
from searchlab.messages import plural, printable


@click.command()
@options.index_argument
@click.argument("model", required=False)
@click.option("--field", metavar="NAME", required=True, help="What --where will call the label.")
@click.option("--drop", is_flag=True, help="Remove the field and its labels.")
@options.device_option
@options.output_options("text")
def annotate(name: str, model: str | None, field: str, drop: bool, device: str, style: str) -> None:
    """Store a classifier's label of each document, as metadata to filter by.

    MODEL defaults to the one that filled the field before.

    \b
    Examples:
      searchlab annotate papers ./topics --field topic
      searchlab search papers "vaccines" --where "topic = 'policy'"
    """
    if drop and model:
        raise click.UsageError("--drop takes no MODEL.")
    index = searchlab.Index.open(name)
    if drop:
        index.drop_annotation(field)
        if style == "json":
            print_json({"field": field, "model": None, "labelled": 0, "labels": {}})
        return
    with show_progress() as progress:
        report = index.annotate(model, field=field, device=device, progress=progress)
    if style == "json":
        print_json(report)
        return
    click.echo(f"Labelled {plural(report.labelled, 'document')}. By {report.field}, there are:")
    for label, count in report.labels.items():
        click.echo(f"{count:>9,}  {printable(label)}")
