"""Whether diagnosing pays: ngauto against itself with only the diagnosis taken away.

    python policies.py POOL/judge [--seconds 5] [--own-start]

The blind policy has the same remedies, studies, pruning and learning from its own gains. Its priors are the table's
mean over all diagnoses, and it draws the gap to work at random. Both are judged on holdout rows, from the models of
starts.py. The figure is the time that ngauto needs to reach the blind policy's last holdout loss, over the time that
the blind policy needed to reach it.
"""

import argparse
import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from runs import config_for, on_each_core, state_for, tasks_in
from starts import STARTS, model_for

from ngauto.data.split import truth_of
from ngauto.diagnosis.gaps import GAPS
from ngauto.loop import by_diagnosis
from ngauto.session.run import run_to_the_end

ROWS = 2500
STARTS_PER_TASK = 3
TOLERANCE = 0.01  # of the loss: closer than this, holdout rows cannot tell two models apart


def blind(state, diagnosis, budget):
    random = np.random.default_rng([state.setup.config.run.seed, len(state.history.rounds)])
    applies = [name for name in GAPS[:3] if diagnosis.gaps[name].value is not None]
    gaps = {name: diagnosis.gaps[name].but(verdict="unclear", value=float(random.random())) for name in applies}
    focus = max(gaps, key=lambda name: gaps[name].excess)
    hidden = diagnosis.but(dominant=None, focus=focus, gaps=diagnosis.gaps | gaps, reason="the diagnosis is hidden")
    return by_diagnosis(state, hidden, budget)


def progress(config, policy):
    """The seconds since the first diagnosis, and the holdout loss, of each champion."""
    with state_for(config) as state:
        history = run_to_the_end(state, policy).history
        truth = truth_of(state.dataset, state.setup.parts.test, 0)
        times = [history.start.at, *(past.at for past in history.rounds if past.accepted)]
        scores = [state.sealed.blended(champion, trials) for champion, trials in history.champions]
        known = [(at, it) for at, it in zip(times, scores, strict=True) if it is not None]
        return [(at - times[0], state.setup.metric.loss(truth, it)) for at, it in known]


def race(case, seconds):
    task, start, seed = case
    config = config_for(task, ROWS, seed) | ({"model": model_for(start, task)} if start else {})
    config |= {"run": {"budget": seconds, "seed": seed, "refit": False}, "remedies": {"skip": ["grow_dev"]}}
    progress(config | {"run": {"max_trials": 0, "refit": False}}, by_diagnosis)  # so that neither waits for imports
    real, blinded = progress(config, by_diagnosis), progress(config, blind)
    goal = (1 + TOLERANCE) * blinded[-1][1]
    ours, theirs = (next((at for at, loss in it if loss <= goal), math.inf) for it in (real, blinded))
    row = {"task": task.folder.name, "start": start, "seconds": ours, "blind seconds": theirs}
    return row | {"time ratio": ours / theirs if theirs else math.nan, "loss ratio": real[-1][1] / blinded[-1][1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--own-start", action="store_true", help="from ngauto's own starting model")
    args = parser.parse_args()
    names, count = [None] if args.own_start else list(STARTS), 1 if args.own_start else STARTS_PER_TASK
    cases = [
        (task, names[(count * place + turn + args.seed) % len(names)], args.seed + turn)
        for place, task in enumerate(tasks_in(args.tasks))
        for turn in range(count)
    ]
    table = pd.DataFrame(on_each_core(partial(race, seconds=args.seconds), cases))
    ratios = table["time ratio"].dropna()
    print(table.round(3).to_string(index=False))
    print(f"Median time ratio {ratios.median():.2f}, in the {len(ratios)} races where the blind policy gained over 1%.")
    loss_ratio = np.exp(np.log(table["loss ratio"]).mean())
    print(f"Never reached in {np.isinf(ratios).sum()}. Geometric mean loss ratio {loss_ratio:.3f}.")


if __name__ == "__main__":
    main()
