"""Brings the log of an earlier format up to the present one. It happens in memory: the file stays as it was written."""

from typing import Any

Json = dict[str, Any]


def upgraded(event: Json) -> Json:
    """A format 1 event in the fields of format 2."""
    if "giveaways" in event:
        event["leaky_columns"] = event.pop("giveaways")
    if "champion" in event:
        event["champion"]["threshold"] = event["champion"].pop("cut")
    if event.get("status") == "dropped":
        event["status"] = "pruned"
    return event
