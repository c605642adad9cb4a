"""The `ngauto` command. Imports wait inside each command, so that `--help` answers at once."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

import ngauto
from ngauto.cli import shipping, training
from ngauto.cli.options import example
from ngauto.errors import NgautoError

ALLOCATIONS_PER_COLLECTION = 100_000  # Python's default collects garbage hundreds of times during the imports alone
KILLED_BY_SIGNAL = 128  # a shell adds the signal's number to this

app = typer.Typer(
    help="Trains a model, diagnoses its dominant error gap, runs the fitting remedy, and repeats.",
    epilog=example("init churn.csv --target churned", "run config.toml", "predict runs/config new.csv -o out.csv"),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(training.app)
app.add_typer(shipping.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ngauto {ngauto.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(KILLED_BY_SIGNAL + signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a character that the console lacks must not end a run
        sys.stdout.reconfigure(errors="replace")
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    if "--json" in sys.argv:
        sys.stdout = sys.stderr  # what the user's own code prints must not spoil the JSON
    try:
        app()
    except NgautoError as error:
        from ngauto.report.words import printable

        print(f"ngauto: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # so that the exit skips a last, slow collection
