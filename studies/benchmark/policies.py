"""Whether diagnosing pays: the real policy against the same engine run blind.

    python policies.py [--tasks FOLDER] [--seconds 6]

Each blind policy runs for the whole budget. The figure is the share of that time which the real policy needs to
reach the dev error at which the blind one ended, on the same split.
"""

import argparse
import math
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from suite import METRICS, Task
from worlds import STARTS, World, on_each_core, state_for

from ngauto.diagnosis.gaps import GAPS
from ngauto.loop import decide
from ngauto.policy.choice import choose, relative_gain
from ngauto.remedy import Branch, Fit, Remedy, one_of, span
from ngauto.session.candidates import gather
from ngauto.session.run import run_to_the_end
from ngauto.strategies import REMEDIES

STEPS = {
    "features.derived": one_of("other", 0, 6, 20),
    "features.keep": one_of("other", 0.2, 0.5, 0.75, 1.0),
    "features.clusters": one_of("other", 0, 12),
    "augment.copies": one_of("other", 0, 1, 2, 4),
    "augment.noise": span("other", 0.0, 0.8, log=False),
}
WAYS = one_of("other", "none", "pooled", "flagged", "stacked", "field", "recalibrated", "reweighted")


def blindfolded(diagnosis, random):
    """Every gap is unclear, and one at random is the focus."""
    gaps = {name: gap.but(verdict="unclear") if gap.value is not None else gap for name, gap in diagnosis.gaps.items()}
    focus = random.choice([name for name in GAPS[:3] if gaps[name].value is not None])
    return diagnosis.but(dominant=None, focus=str(focus), gaps=gaps, reason="blind")


def random_order(state, diagnosis):
    """Untried remedies come in random order; after that, by their gain per second."""
    random = np.random.default_rng([state.setup.config.run.seed, len(state.history.rounds)])

    def rank(offer, diagnosis, history):
        past = [one for one in history.rounds if one.remedy == offer.remedy]
        gained = sum(min(relative_gain(one, history), 0.1) for one in past)
        return random.uniform(0.5, 1.5) * (0.02 + gained) / (state.clock.budget / 20 + sum(one.seconds for one in past))

    blind = blindfolded(diagnosis, random)
    return choose(*gather(state, blind), blind, state.history, rank)


class Flat(Remedy):
    """One study over every knob and step that the remedies would turn."""

    name, gaps, per_member = "flat", GAPS[:3], False

    def propose(self, situation):
        branches = [Branch(situation.subject, situation.family.knobs(situation.shape))]
        if situation.may_replace:
            branches = REMEDIES["architecture"].propose(situation).branches
        steps = STEPS | ({"adapt.way": WAYS} if situation.two_distributions else {})
        widened = (
            Branch(one.base, situation.families[one.base.family].knobs(situation.shape) | steps) for one in branches
        )
        return Fit("everything at once", 1.0, tuple(widened), (), time_share=1.0)


def progress(config, policy):
    """(seconds, dev loss) after each round."""
    config = config | ({"remedies": {"only": [Flat]}} if policy == "flat" else {})
    with state_for(config) as state:
        history = run_to_the_end(state, random_order if policy == "random" else decide).history
        points = [(history.start.at, history.start.diagnosis), *((past.at, past.after) for past in history.rounds)]
        return [(at, state.setup.metric.shown(diagnosis.errors.dev)) for at, diagnosis in points]


def race(entry, seconds):
    problem, seed = entry
    if isinstance(problem, World):
        name, config = f"{problem.fault} {problem.task} {problem.family}", problem.config(seed)
        config["goal"]["thresholds"] = dict.fromkeys(GAPS, problem.threshold / 4)
    else:
        data = {"train": problem.folder / "train.csv.gz", "target": problem.target, "task": problem.kind}
        data |= {"dev": problem.folder / "field.csv.gz"} if problem.shifted else {}
        data |= {"image_shape": problem.meta.get("image_shape")}
        name, config = problem.folder.name, {"data": data, "goal": {"metric": METRICS[problem.kind]}}
    config |= {"run": {"budget": seconds, "seed": seed, "refit": False}, "remedies": {"skip": ["grow_dev"]}}
    progress(config | {"run": {"max_trials": 0}}, "real")  # so that no policy waits for a worker to start
    real, row = progress(config, "real"), {"problem": name}
    for policy in ("random", "flat"):
        ended = progress(config, policy)[-1][1]
        row[policy] = next((at / seconds for at, loss in real if loss <= ended), math.inf)
        row[f"{policy}, within 1%"] = next((at / seconds for at, loss in real if loss <= 1.01 * ended), math.inf)
        row[f"loss over {policy}'s"] = real[-1][1] / ended
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--tasks", type=Path, help="race on these tasks, from ngauto's own start, and not on planted faults"
    )
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    planted = product(("bias", "variance", "mismatch", "two"), ("binary", "regression"), STARTS)
    problems = [World(fault, task, 3000, family) for fault, task, family in planted]
    if args.tasks:
        problems = [Task.load(path.parent) for path in sorted(args.tasks.glob("*/task.json"))]
    entries = list(product(problems, range(args.seeds)))
    table = pd.DataFrame(on_each_core(partial(race, seconds=args.seconds), entries)).set_index("problem")
    print(table.round(3).to_string(), table.median().round(3).to_string(), sep="\n\nmedians\n")


if __name__ == "__main__":
    main()
