"""Brings the log of an earlier format up to the present one. It happens in memory: the file stays as it was written."""

from typing import Any
from zlib import crc32

Json = dict[str, Any]
THRESHOLDS_IN_A_LOSS = 20  # format 1 kept no scale of the loss, but its default threshold was about 5% of it


def upgraded(event: Json) -> Json:
    """A format 1 event in the fields of format 2."""
    if "giveaways" in event:
        event["leaky_columns"] = event.pop("giveaways")
    if "champion" in event:
        event["champion"]["threshold"] = event["champion"].pop("cut")
    if "plan" in event:
        event["version"] = _split_version(event["plan"])
    if event.get("status") == "dropped":
        event["status"] = "pruned"
    event.pop("points_to", None)
    for diagnosis in (event[key] for key in ("diagnosis", "before", "after") if key in event):
        if (level := diagnosis["errors"]["human"]) is not None:
            diagnosis["reference"] = {"value": level, "low": level, "high": level, "source": "given"}
    if event["event"] == "round":
        event["loss_scale"] = THRESHOLDS_IN_A_LOSS * event["before"]["gaps"]["variance"]["threshold"]
    return event


def _split_version(plan: Json) -> str:
    """As format 1 worked it out. Its trials and their files are named by this."""
    values = tuple(tuple(value) if isinstance(value, list) else value for value in plan.values())
    return f"{crc32(repr(values).encode()):08x}"
