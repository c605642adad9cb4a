"""The playbook's terms, for a reader who has never met them."""

from ngauto.diagnosis.gaps import GapName, Verdict
from ngauto.record.events import Effect

GAP_MEANINGS: dict[GapName, str] = {
    "bias": "erring even on the training rows",
    "variance": "doing worse on new rows than on training rows",
    "mismatch": "doing worse because deployment rows differ",
    "dev_overfit": "a dev score flattered by the search",
}
VERDICT_STYLES: dict[Verdict, str] = {"open": "bad", "unclear": "unsure", "closed": "good", "not_applicable": "quiet"}
EFFECTS: dict[Effect, tuple[str, str]] = {
    "fixed": ("closed the gap", "good"),
    "narrowed": ("narrowed the gap", "good"),
    "helped_elsewhere": ("helped, but not this gap", "good"),
    "not_proven": ("kept, gain not proven", ""),
    "none": ("rejected", "quiet"),
}
CREDITED: tuple[Effect, ...] = ("fixed", "narrowed")
OUTCOMES = {
    "closed": "Every gap is closed",
    "plateau": "No remedy helps any more",
    "needs_data": "It needs more data",
    "out_of_budget": "The budget ran out",
    "running": "Still running",
    "interrupted": "Interrupted",
    "failed": "Failed",
}
