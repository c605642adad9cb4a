"""The `ngauto` command. Imports wait inside each command, so that `--help` answers at once."""

import gc
import io
import json
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from ngauto.errors import InputError, NgautoError

STARTED = time.monotonic() - 0.1  # the interpreter's own start counts against the budget too
MISSES_REQUIREMENT = 3


def _example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  ngauto {line}" for line in lines)


app = typer.Typer(
    help="Trains a model, diagnoses its dominant error gap, runs the fitting remedy, and repeats.",
    epilog=_example("init churn.csv --target churned", "run config.toml", "predict runs/config new.csv -o out.csv"),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A config.toml.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Rate = Annotated[str | None, typer.Option(metavar="RATE", help="An error rate, such as 5% or 0.05.")]


def _print_json(content: Any) -> None:
    print(json.dumps(content, indent=1), file=sys.__stdout__)


@app.command(epilog=_example("init churn.csv --target churned"))
def init(
    data: Annotated[Path, typer.Argument(help="A table with a column to predict.")],
    target: Annotated[str, typer.Option(help="That column's name, or its position.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write.")] = Path("config.toml"),
) -> None:
    """Write a commented config that fits a file."""
    from ngauto.cli.starter_config import write_config

    write_config(data, target, output)
    print(f"Wrote {output}. Next: ngauto run {output}")


@app.command(epilog=_example("run config.toml", "run config.toml --plan"))
def run(
    config: ConfigFile,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start anew, and keep the earlier run aside.")] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Print the splits and costs, and stop.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run the loop. The same command again resumes it."""
    from ngauto import api
    from ngauto.report.progress import Progress
    from ngauto.report.terminal import print_audit

    with Progress(to_stderr=as_json) as progress:
        if plan:
            planned = api.diagnose(config, plan_only=True, listener=progress).history.planned
            if as_json and planned:
                _print_json(planned.model_dump(mode="json", exclude={"event", "at"}))
            return
        result = api.run(config, fresh=fresh, listener=progress, started=STARTED)
    if as_json:
        _print_json(result.record.as_json())
    else:
        print_audit(result.record, result.folder)
    if not result.record.meets_requirement:
        raise typer.Exit(MISSES_REQUIREMENT)


@app.command(epilog=_example("diagnose config.toml", "diagnose --human 1% --train 5% --dev 6%"))
def diagnose(
    config: Annotated[Path | None, typer.Argument(metavar="[CONFIG]", help="A config.toml.")] = None,
    human: Rate = None,
    train: Rate = None,
    train_dev: Rate = None,
    dev: Rate = None,
    test: Rate = None,
    as_json: AsJson = False,
) -> None:
    """Diagnose a config's starting model, or bare error rates."""
    from ngauto.diagnosis.gaps import Errors, diagnose_numbers
    from ngauto.report.ladder import ladder_lines

    rates = {"human": human, "train": train, "train_dev": train_dev, "dev": dev, "test": test}
    if config and any(rates.values()):
        raise InputError("Give either a config or error rates, not both.")
    if config:
        from ngauto import api
        from ngauto.report.progress import Progress

        with Progress(to_stderr=as_json, ladder=False) as progress:
            record = api.diagnose(config, listener=progress)
        history = record.history
        found, extras = history.diagnosis, {key: record.as_json()[key] for key in ("metric", "learning_curve", "shift")}
        lines = ladder_lines(found, record.facts.metric, history.curve, history.start.shift)
    elif train is None or (dev or train_dev) is None:
        raise InputError("Give a config, or at least --train and --dev.")
    else:
        found, extras = diagnose_numbers(Errors(**{name: _rate(name, text) for name, text in rates.items()})), {}
        lines = ladder_lines(found, "error")
    if as_json:
        _print_json(found.model_dump(mode="json") | extras)
    else:
        print("\n".join(lines))


def _rate(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        rate = float(text.strip().removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise InputError(f"--{name.replace('_', '-')}: {text!r} is no error rate. Write it like 5% or 0.05.")
    return round(rate, 12)


@app.command(epilog=_example("audit runs/churn"))
def audit(folder: RunFolder, as_json: AsJson = False) -> None:
    """Show which remedy did what to which gap."""
    from ngauto.record.audit import Audit

    record = Audit.read(folder)
    if as_json:
        _print_json(record.as_json())
    else:
        from ngauto.report.terminal import print_audit

        print_audit(record, folder)


@app.command(epilog=_example("report runs/churn"))
def report(folder: RunFolder) -> None:
    """Write RUN/report.html."""
    from ngauto.record.audit import Audit
    from ngauto.report.page import write_report

    write_report(Audit.read(folder), folder / "report.html")
    print(folder / "report.html")


@app.command(epilog=_example("refit runs/demand tonight.toml -o live"))
def refit(
    folder: RunFolder,
    config: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to publish the model in.")],
    as_json: AsJson = False,
) -> None:
    """Fit a run's recipe on new data, with no search."""
    from ngauto import api
    from ngauto.report.words import with_interval

    result = api.refit(folder, config, output)
    if as_json:
        _print_json(result.model_dump(mode="json"))
    else:
        if score := result.previous_on_new_rows:
            print(f"Old model, {result.new_rows:,} new rows: {result.metric} {with_interval(score, result.metric)}.")
        print(f"Published a model of {result.rows:,} rows in {output}.")
    if not result.meets_requirement:
        raise typer.Exit(MISSES_REQUIREMENT)


@app.command(epilog=_example("predict runs/churn new.csv -o out.csv --keep customer_id"))
def predict(
    folder: RunFolder,
    rows: Annotated[Path, typer.Argument(help="A table with the columns that the model learnt from.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file to write.")],
    keep: Annotated[list[str] | None, typer.Option(help="A column to carry through. Repeat for more.")] = None,
) -> None:
    """Write a prediction for each row of a file, in order."""
    from ngauto import api

    print(f"Wrote {api.predict(folder, rows, output, keep or ()):,} rows to {output}.")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):  # an old code page must not end a night's run
        sys.stdout.reconfigure(errors="replace")
    gc.set_threshold(100_000)  # the default collects hundreds of times during imports alone
    if "--json" in sys.argv:
        sys.stdout = sys.stderr  # what the user's own code prints must not spoil the JSON
    try:
        app()
    except NgautoError as error:
        from ngauto.report.words import printable

        print(f"ngauto: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # spares the exit a last collection
