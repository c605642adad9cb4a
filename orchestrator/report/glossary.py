"""ngauto's few terms of its own, explained for a reader who has never met them."""

from ngauto.diagnosis.gaps import GapName, Verdict
from ngauto.diagnosis.progress import Effect
from ngauto.record.ledger import NEW_SPLITS, REFIT
from ngauto.report.chart import BLUE, GREY, ORANGE, PURPLE

GAP_MEANINGS: dict[GapName, str] = {
    "bias": "underfitting",
    "variance": "overfitting",
    "mismatch": "distribution shift",
    "dev_overfit": "tuned to the dev rows",
}
GAP_COLOURS: dict[GapName, str] = {"bias": ORANGE, "variance": BLUE, "mismatch": PURPLE, "dev_overfit": GREY}
VERDICT_STYLES: dict[Verdict, str] = {"open": "bad", "unclear": "unsure", "closed": "good", "not_applicable": "quiet"}
REMEDY_MEANINGS = {
    "adapt": "learn from deployment rows",
    "architecture": "another model family",
    "augmentation": "synthetic training rows",
    "blend": "an average of several models",
    "capacity": "the model's size",
    "early_stopping": "when to stop training",
    "fewer_features": "a subset of the columns",
    "grow_dev": "more dev rows",
    "lambda": "the strength of regularisation",
    "more_data": "training rows from data.reserve",
    "more_features": "derived columns",
    "polynomial_degree": "powers and products of columns",
    "threshold": "the decision threshold",
    "train_longer": "more iterations, in smaller steps",
    "transfer": "a pretrained encoder",
    NEW_SPLITS: "the same model on other dev rows",
    REFIT: "the final fit, on more rows",
}
EFFECTS: dict[Effect, tuple[str, str]] = {
    "fixed": ("kept, and closed the gap", "good"),
    "narrowed": ("kept, and narrowed the gap", "good"),
    "helped_elsewhere": ("kept, and helped another gap", "good"),
    "not_proven": ("kept, gain within noise", ""),
    "none": ("not kept", "quiet"),
}
OUTCOMES = {
    "closed": "Every gap is closed",
    "plateau": "No remedy helps any more",
    "needs_data": "The model needs more data",
    "out_of_budget": "The budget ran out",
    "running": "Still running",
    "interrupted": "Interrupted",
    "failed": "Failed",
}
