"""What the audit log holds: one of these on each line. docs/run-folder.md describes the format."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ngauto.data.split_plan import SplitPlan, SplitSizes
from ngauto.diagnosis.analyses import ClassScore, ErrorAnalysis, Shift
from ngauto.diagnosis.findings import Interval, LearningCurve, Outlook, RowsEffect
from ngauto.diagnosis.gaps import Diagnosis, GapName
from ngauto.diagnosis.progress import Effect
from ngauto.knobs import Settings
from ngauto.recipe import Champion, Recipe
from ngauto.utils.frozen import Frozen

FORMAT = 2
Outcome = Literal["closed", "plateau", "needs_data", "out_of_budget"]
Calibration = tuple[float, float]


class Event(Frozen):
    at: float = 0.0  # seconds of the budget spent, over all sessions


class Opened(Event):
    """A session began: the first, or a resume."""

    event: Literal["opened"] = "opened"
    format: int = FORMAT
    when: str
    config: dict[str, Any]
    identity: dict[str, str]  # what must not change while a run goes on, by config key
    versions: dict[str, str]
    target: str
    task: str
    classes: tuple[str, ...]  # for two, the positive is last
    metric: str
    higher_is_better: bool
    columns: dict[str, str]  # the type of each column that is learnt from
    notes: tuple[str, ...]
    leaky_columns: tuple[str, ...]  # columns that alone all but tell the target
    model_name: str | None = None  # of the user's own model, such as "XGBClassifier"

    @property
    def sign(self) -> int:
        """Turns a difference of scores into one of losses."""
        return -1 if self.higher_is_better else 1


class Inherited(Frozen):
    """What `run.start_from` takes over from the earlier run."""

    champion: Champion
    tried: tuple[str, ...]  # the keys of all recipes that it tried
    spent: dict[str, int]  # for each remedy, its rounds


class Planned(Event):
    event: Literal["planned"] = "planned"
    plan: SplitPlan
    version: str  # of the split
    sizes: SplitSizes
    start: Recipe
    inherited: Inherited | None = None
    fit_seconds: float  # expected of the starting model
    one_at_a_time: bool  # as on a GPU
    description: str


class Trial(Event):
    event: Literal["trial"] = "trial"
    recipe: Recipe
    version: str  # of the split
    round: int  # 0 outside any round
    status: Literal["done", "pruned", "failed"]
    loss: float | None = None  # on dev; lower is better, whatever the metric
    train: float | None = None  # this and dev are in the metric's own units
    dev: float | None = None
    fits: int = 0
    seconds: float = 0.0  # that workers spent on it
    fit_cost: float = 0.0  # of its slowest fit: seconds, or under max_trials a count of work
    score_cost: float = 0.0  # of predicting one row
    length: int | None = None
    calibration: Calibration | None = None
    model_bytes: int = 0
    digest: int | None = None  # of its predictions: trials that share one are the same model
    epochs: tuple[tuple[float | None, float | None], ...] = ()  # of its first fold: train and dev loss, as reported
    cause: str | None = None  # of a failure

    @property
    def key(self) -> str:
        return f"{self.version}-{self.recipe.key}"


class Began(Event):
    """The starting model was measured."""

    event: Literal["began"] = "began"
    champion: Champion
    diagnosis: Diagnosis
    constant: float  # the dev loss of predicting the same for every row
    best: float | None = None  # the lowest dev loss of any model so far, by which the thresholds are scaled
    shift: Shift | None


class Probed(Event):
    """A recipe was fitted on fewer rows, to see what more would gain."""

    event: Literal["probed"] = "probed"
    recipe: Recipe
    version: str
    curve: LearningCurve | None
    effect: RowsEffect | None = None
    diagnosis: Diagnosis | None = None  # None before the first diagnosis, which needs this probe


class Reserved(Event):
    """A file under data.reserve was read, and copied into the run folder."""

    event: Literal["reserved"] = "reserved"
    batch: int
    source: str
    rows: int
    early_rows: int  # that are early enough to train on and still be scored on dev
    like_deployment: bool


class Chosen(Event):
    event: Literal["chosen"] = "chosen"
    number: int
    gap: GapName
    remedy: str
    subject: Recipe
    reason: str
    effort: int  # how often the trials per round have been doubled
    declined: dict[str, str]  # remedies that did not apply, and why


class Round(Event):
    event: Literal["round"] = "round"
    number: int
    gap: GapName
    remedy: str
    subject: Recipe
    reason: str
    effort: int
    accepted: bool
    effect: Effect
    params: Settings
    changed: str  # in words
    trials: int
    tried: tuple[str, ...]  # the keys of its trials
    seconds: float
    gain: Interval | None  # measured on dev against the champion, in the metric's units; positive is better
    expected_gain: float | None  # on fresh rows, allowing for the winner's having been selected
    loss_scale: float  # what a gain is a share of: the dev loss before the round, where that has a true zero
    remeasured: float = 0.0  # the move in dev error that came only from a new split
    before: Diagnosis
    after: Diagnosis
    champion: Champion
    plan: SplitPlan
    version: str  # of the split
    sizes: SplitSizes
    inherited_optimism: float = 0.0  # from choices made on earlier splits


class Need(Frozen):
    rows: int
    distribution: Literal["training", "deployment"]
    why: str


class TestScore(Interval):
    rows: int
    # The latter is a model that was made exactly as the delivered one was, but without the test rows.
    scored: Literal["delivered model", "recipe before its refit"]
    start: Interval  # the starting model on the same rows
    gain: Interval  # over the starting model, paired; positive is better
    gains: dict[str, Interval] = Field(default_factory=dict)  # that gain, by the line of the ledger that earned it
    beats_constant: bool
    classes: tuple[ClassScore, ...] = ()


class Delivered(Frozen):
    """One member of the delivered model."""

    recipe: Recipe
    share: float
    refitted: bool  # otherwise it is the mean of its fold models
    rows: int | None = None  # that each of its fits learnt from


class Finished(Event):
    event: Literal["finished"] = "finished"
    outcome: Outcome
    reason: str
    declined: dict[str, str]
    diagnosis: Diagnosis  # with the test rung
    test: TestScore | None  # None where there are no test rows
    need: Need | None
    outlook: Outlook | None = None
    members: tuple[Delivered, ...]
    refit_seconds: float  # that workers spent
    threshold: float | None  # the probability above which a row is positive, where that is not one half
    paste: Settings | None  # for the user's own estimator: the parameters that changed
    steps: Settings = Field(default_factory=dict)  # what ngauto does around it, which no parameter can paste
    plain_file: str | None  # the user's fitted estimator, which loads without ngauto
    monotone_verified: tuple[str, ...]
    errors: ErrorAnalysis | None
    importance: dict[str, float]  # for the heaviest member: each column's share of the loss that shuffling adds
    row_seconds: float | None = None  # to predict one row; measured under goal.max_latency
    distilled: bool = False  # one small model that imitates the members is delivered in their place
    advice: tuple[str, ...]


class Refitted(Event):
    """`refit` fitted the run's recipe on new data. Its folder has the run's log, and then this."""

    event: Literal["refitted"] = "refitted"
    format: int = FORMAT
    when: str
    metric: str
    rows: int  # that the new model learnt from; of a blend, the most that any member did
    labelled_rows: int  # that there were
    new_rows: int  # that the model it replaces had not seen
    previous_on_new_rows: Interval | None  # that model's score on them
    meets_requirement: bool  # goal.require, against that score
    members: tuple[Delivered, ...]


AnyEvent = Annotated[
    Opened | Planned | Trial | Began | Probed | Reserved | Chosen | Round | Finished | Refitted,
    Field(discriminator="event"),
]
