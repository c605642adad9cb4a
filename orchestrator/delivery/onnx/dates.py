"""The parts of a date, from ISO 8601 text, in ONNX. The format has no operator for dates."""

import numpy as np
from onnx import TensorProto

from ngauto.data.derived import EPOCH_WEEKDAY
from ngauto.delivery.onnx.graph import Graph, Value

ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?"
MISSING = r"|nan|NaT|None"  # an empty cell, and what Python's missing values become as text


def date_parts(graph: Graph, text: Value) -> dict[str, Value]:
    """`days` since 1970, `month`, `day`, `day_of_week` and `hour`, as doubles that are NaN for a missing date."""
    missing = graph.apply("RegexFullMatch", text, pattern=MISSING)
    # Any other way of writing a date must fail, as it does at the cast to numbers, and not be misread.
    checked = graph.apply("Where", graph.apply("RegexFullMatch", text, pattern=ISO), text, "not-an-ISO 8601 date")
    fields = _fields(graph, graph.apply("Where", missing, "1970-01-01", checked))
    year, month, day, hour, minute, second = (graph.columns(fields, place, place + 1) for place in range(6))

    whole_days = graph.apply("Add", _first_of_month(graph, year, month), graph.apply("Sub", day, 1.0))
    minutes = graph.apply("Add", graph.apply("Mul", hour, 60.0), minute)
    seconds = graph.apply("Add", graph.apply("Mul", minutes, 60.0), second)
    weekday = graph.apply("Mod", _as_integer(graph, graph.apply("Add", whole_days, float(EPOCH_WEEKDAY))), 7)
    parts = {
        "days": graph.apply("Add", whole_days, graph.apply("Div", seconds, 86_400.0)),
        "month": month,
        "day": day,
        "day_of_week": graph.apply("Cast", weekday, to=TensorProto.DOUBLE),
        "hour": hour,
    }
    return {name: graph.apply("Where", missing, np.nan, value) for name, value in parts.items()}


def _fields(graph: Graph, text: Value) -> Value:
    """Year, month, day, hour, minute and second. Suffixes give every row the pieces that a bare date lacks."""

    def split(value: Value, suffix: str, delimiter: str, count: int) -> list[Value]:
        flat = graph.apply("Reshape", graph.apply("StringConcat", value, suffix), [-1])
        pieces = graph.apply("StringSplit", flat, outputs=2, delimiter=delimiter)
        return [graph.columns(pieces, place, place + 1) for place in range(count)]

    before_t, after_t = split(text, "T ", "T", 2)
    spaced = graph.apply("StringConcat", graph.apply("StringConcat", before_t, " "), after_t)
    date, clock = split(spaced, " 00:00", "", 2)  # no delimiter stands for any run of spaces
    pieces = graph.side_by_side([*split(date, "", "-", 3), *split(clock, ":00", ":", 3)])
    return graph.apply("Cast", pieces, to=TensorProto.DOUBLE)


def _first_of_month(graph: Graph, year: Value, month: Value) -> Value:
    """Days since 1970, looked up in the 400 years after which the calendar repeats."""
    cycle = np.arange("0000-01", "0400-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int32)
    months = _as_integer(graph, graph.apply("Add", graph.apply("Mul", year, 12.0), graph.apply("Sub", month, 1.0)))
    within = graph.apply("Gather", cycle, graph.apply("Mod", months, len(cycle) - 1))
    cycles = graph.apply("Mul", graph.apply("Div", months, len(cycle) - 1), int(cycle[-1] - cycle[0]))
    as_doubles = (graph.apply("Cast", value, to=TensorProto.DOUBLE) for value in (within, cycles))
    return graph.apply("Add", *as_doubles)


def _as_integer(graph: Graph, value: Value) -> Value:
    return graph.apply("Cast", value, to=TensorProto.INT64)
