"""The commands that use a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from ngauto.cli.options import MISSES_REQUIREMENT, AsJson, ConfigFile, ModelFolder, example, print_json
from ngauto.errors import InputError

app = typer.Typer()


@app.command(
    epilog=example(
        "predict runs/churn new.csv -o out.csv --keep customer_id",
        "predict runs/demand new.csv -o out.parquet --interval 0.9 --explain",
    )
)
def predict(
    folder: ModelFolder,
    rows: Annotated[Path, typer.Argument(help="A table with the model's columns, or a folder of photos.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A file to write, such as .csv, .csv.gz or .parquet.")],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column to the output. Repeat for more.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add low and high, or a set of labels, that hold the truth this often."),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add each column's part in each prediction.")] = False,
) -> None:
    """Write a prediction for each row of a file, in order."""
    from ngauto import api
    from ngauto.report.words import counted

    count = api.predict(folder, rows, output, keep or (), interval=interval, explain=explain)
    print(f"Wrote {counted(count, 'row')} to {output}.")


@app.command(epilog=example("evaluate runs/churn labelled.csv --by region", "evaluate runs/old runs/new labelled.csv"))
def evaluate(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="RUN... LABELLED", help="One or more models' folders, then a table with the target."),
    ],
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Also score each segment of this column.")] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="As for goal.metric. The default is the first run's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score models on labelled rows, and compare them."""
    from ngauto import api
    from ngauto.cli.summaries import describe_evaluation

    if len(paths) < 2:
        raise InputError("Name a run and then a table of labelled rows, as in: ngauto evaluate runs/churn labelled.csv")
    result = api.evaluate(paths[:-1], paths[-1], by=by, metric=metric)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        print(describe_evaluation(result))


@app.command(epilog=example("export runs/churn -o churn-model", "export runs/churn -o churn.onnx"))
def export(
    folder: ModelFolder,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder, or a file that ends in .onnx.")],
    seconds: Annotated[
        float, typer.Option(min=1, help="For ONNX: about how long to distil a model that does not convert.")
    ] = 20,
) -> None:
    """Write just the model, as a folder or as one ONNX file."""
    from ngauto import api
    from ngauto.cli.summaries import describe_export

    print(describe_export(api.export(folder, output, seconds=seconds)))


@app.command(epilog=example("refit runs/demand tonight.toml -o live"))
def refit(
    folder: ModelFolder,
    config: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to publish the model in.")],
    as_json: AsJson = False,
) -> None:
    """Fit a run's recipe on new data, with no search."""
    from ngauto import api
    from ngauto.report.words import with_interval

    result = api.refit(folder, config, output)
    if as_json:
        print_json(result.model_dump(mode="json", exclude={"event", "at"}))
    else:
        if score := result.previous_on_new_rows:
            shown = f"{result.metric} {with_interval(score, result.metric)}"
            print(f"The model that is replaced scores {shown} on the {result.new_rows:,} rows that it had not seen.")
        print(f"Published a model in {output}, trained on {result.rows:,} of {result.labelled_rows:,} labelled rows.")
    if not result.meets_requirement:
        raise typer.Exit(MISSES_REQUIREMENT)
