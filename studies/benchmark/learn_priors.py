"""Learns the policy's table of priors from the audits of many runs.

    python learn_priors.py POOL/learn [--rounds rounds.csv] [--write]

Each task is run from ngauto's own start and from a few models that users bring. Remedies come in random order, so that
each is seen under every diagnosis. A prior is the mean share of the loss that a remedy's first round gained.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from runs import config_for, on_each_core, state_for, tasks_in
from starts import STARTS, model_for

from ngauto.policy import priors
from ngauto.policy.candidates import gather
from ngauto.policy.choice import Stop, choose, relative_gains
from ngauto.session.run import run_to_the_end
from ngauto.session.situation import situation_of

ROWS = (800, 2500)
STARTS_PER_TASK = 3
ROUNDS = {"named": 3, "default": 7}  # a named model's first rounds mend it, after which there is little to learn
SHRINKAGE = 4  # rounds' worth of the remedy's mean over all diagnoses, in its mean under each
MIN_PRIOR = 0.01  # a few dozen rounds cannot rule out a large gain on one table in twenty
MAX_GAIN = 0.5  # so that no single run decides a cell


def in_random_order(state, diagnosis, budget):
    """Each remedy once. A blend needs other families, so it follows architecture."""
    history = state.history
    if len(history.rounds) >= ROUNDS[priors.start_kind(state.setup.named is not None)]:
        return Stop("plateau", "enough rounds", {})
    random, ran = (
        np.random.default_rng([state.setup.config.run.seed, len(history.rounds)]),
        [it.remedy for it in history.rounds],
    )
    candidates, declined = gather(state.setup.remedies, situation_of(state, diagnosis, budget), budget)
    untried = [it for it in candidates if it.remedy.name not in ran and it.subject == history.champion.lead]
    due = [it for it in untried if (it.remedy.name == "blend") == (ran[-1:] == ["architecture"])] or untried
    if not due:
        return Stop("plateau", "every remedy has run", declined)
    return choose([due[random.integers(len(due))]], declined, diagnosis, history)


def rounds_of(case):
    task, start, seed = case
    config = config_for(task, ROWS[seed % len(ROWS)], seed) | ({"model": model_for(start, task)} if start else {})
    config["data"] |= {"test": None} if task.shifted else {"test": None, "folds": 3}
    config["run"] = {"max_trials": 1000, "budget": "12s", "seed": seed, "refit": False}
    with state_for(config | {"remedies": {"skip": ["grow_dev"]}}) as state:
        history = run_to_the_end(state, in_random_order).history
    gains, kind = relative_gains(history), priors.start_kind(start is not None)
    return [
        {"task": task.folder.name, "start": start, "kind": kind, "dominant": past.before.dominant or priors.ANY}
        | {"remedy": past.remedy, "gap": past.gap, "gain": min(gains[past.number], MAX_GAIN), "round": past.number}
        for past in history.rounds
    ]


def table_from(rounds):
    def rounded(gains):
        return {remedy: max(float(f"{gain:.2g}"), MIN_PRIOR) for remedy, gain in gains.dropna().items()}

    table = {}
    for kind, own in rounds.groupby("kind"):
        overall = own.groupby("remedy").gain.mean()
        table[kind] = {priors.ANY: rounded(overall)}
        for dominant, under_it in own[own.dominant != priors.ANY].groupby("dominant"):
            gains = under_it.groupby("remedy").gain
            table[kind][dominant] = rounded((gains.sum() + SHRINKAGE * overall) / (gains.count() + SHRINKAGE))
    # A named model that may be replaced gains at least as much from that as ngauto's own start does.
    for remedy in ("architecture", "blend"):
        for row in table["named"].values():
            row[remedy] = max(row.get(remedy, 0), table["default"][priors.ANY][remedy])
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--rounds", type=Path, help="where each round is saved; if it exists, no run is made")
    parser.add_argument("--write", action="store_true", help="replace the installed ngauto's table")
    args = parser.parse_args()
    if args.rounds and args.rounds.exists():
        rounds = pd.read_csv(args.rounds)
    else:
        names, cases = list(STARTS), []
        for place, task in enumerate(tasks_in(args.tasks)):
            starts = [None, *(names[(STARTS_PER_TASK * place + turn) % len(names)] for turn in range(STARTS_PER_TASK))]
            cases += [(task, start, len(starts) * place + turn + place % 2) for turn, start in enumerate(starts)]
        rounds = pd.DataFrame()
        for found in on_each_core(rounds_of, cases):
            rounds = pd.concat([rounds, pd.DataFrame(found)])
            if args.rounds:
                rounds.to_csv(args.rounds, index=False)
    text = json.dumps(table_from(rounds), indent=1) + "\n"
    print(text, f"From {len(rounds)} rounds of {rounds.task.nunique()} tasks.")
    if args.write:
        priors.TABLE.write_text(text)


if __name__ == "__main__":
    main()
