"""What the commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

MISSES_REQUIREMENT = 3  # the exit status of a model that is delivered, but is worse than goal.require

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A config.toml.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
ModelFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run, a refit or an export.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


def example(*lines: str) -> str:
    """An epilog for `--help`. The leading mark keeps its lines from being wrapped."""
    return "\b\nExample:\n" + "\n".join(f"  ngauto {line}" for line in lines)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=1), file=sys.__stdout__)
