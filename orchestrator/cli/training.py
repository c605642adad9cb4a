"""The commands that train a model and show how that went."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from ngauto.cli.options import MISSES_REQUIREMENT, AsJson, ConfigFile, RunFolder, example, print_json
from ngauto.errors import InputError

INTERPRETER_START_SECONDS = 0.1  # these count against the budget too
STARTED = time.monotonic() - INTERPRETER_START_SECONDS

Rate = Annotated[str | None, typer.Option(metavar="RATE", help="An error rate, such as 5% or 0.05.")]

app = typer.Typer()


@app.command(epilog=example("init churn.csv --target churned"))
def init(
    data: Annotated[Path, typer.Argument(help="A table with a column to predict.")],
    target: Annotated[str, typer.Option(help="That column's name, or its position.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write.")] = Path("config.toml"),
) -> None:
    """Write a commented config for a table."""
    from ngauto.cli.starter_config import write_config

    write_config(data, target, output)
    print(f"Wrote {output}. Next: ngauto run {output}")


@app.command(epilog=example("run config.toml", "run config.toml --plan"))
def run(
    config: ConfigFile,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start anew, and keep the earlier run aside.")] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Print the splits and costs, and stop.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train and improve a model. The same command again resumes."""
    from ngauto import api
    from ngauto.report.progress import Progress
    from ngauto.report.terminal import print_audit

    with Progress(to_stderr=as_json) as progress:
        if plan:
            planned = api.diagnose(config, plan_only=True, listener=progress).history.planned
            if as_json and planned:
                print_json(planned.model_dump(mode="json", exclude={"event", "at"}))
            return
        result = api.run(config, fresh=fresh, listener=progress, started=STARTED)
    if as_json:
        print_json(result.record.as_json())
    else:
        print_audit(result.record, result.folder, rounds=False)
    if not result.record.meets_requirement:
        raise typer.Exit(MISSES_REQUIREMENT)


@app.command(epilog=example("diagnose config.toml", "diagnose --human 1% --train 5% --dev 6%"))
def diagnose(
    config: Annotated[Path | None, typer.Argument(metavar="[CONFIG]", help="A config.toml.")] = None,
    human: Rate = None,
    train: Rate = None,
    train_dev: Rate = None,
    dev: Rate = None,
    test: Rate = None,
    as_json: AsJson = False,
) -> None:
    """Diagnose a config's starting model, or error rates that you give."""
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
    elif train is None or (dev is None and train_dev is None):
        raise InputError("Give a config, or at least --train and --dev.")
    else:
        found, extras = diagnose_numbers(Errors(**{name: _rate(name, text) for name, text in rates.items()})), {}
        lines = ladder_lines(found, "error")
    if as_json:
        print_json(found.model_dump(mode="json") | extras)
    else:
        print("\n".join(lines))


def _rate(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    whole = 100 if "%" in text else 1
    try:
        rate = float(text.strip().removesuffix("%").replace(",", ".")) / whole
    except ValueError:
        rate = math.nan
    if not 0 <= rate <= 1:
        raise InputError(f"--{name.replace('_', '-')}: {text!r} is not an error rate. Write it like 5% or 0.05.")
    return round(rate, 12)  # so that 1.1% equals 0.011


@app.command(epilog=example("audit runs/churn"))
def audit(folder: RunFolder, as_json: AsJson = False) -> None:
    """Show which remedy did what to which gap."""
    from ngauto.record.audit import Audit

    record = Audit.read(folder)
    if as_json:
        print_json(record.as_json())
    else:
        from ngauto.report.terminal import print_audit

        print_audit(record, folder)


@app.command(epilog=example("report runs/churn", "report runs/churn -o churn.html"))
def report(
    folder: RunFolder,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Where to write, if not in RUN.")] = None,
) -> None:
    """Write RUN/report.html, also while the run is going."""
    from ngauto.delivery.destinations import check_destination, writing
    from ngauto.record.audit import Audit
    from ngauto.report.page import render_report

    record, own = Audit.read(folder), folder / "report.html"
    output = output or own
    if output.resolve() != own.resolve():
        check_destination(output)
    with writing(output) as file:
        file.write_bytes(render_report(record).encode())
    print(output)
