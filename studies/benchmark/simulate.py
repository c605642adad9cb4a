"""How often the diagnosis and the audit are right, where the truth is known.

    python simulate.py [--withheld] [--real TASK_FOLDER ...]

A gap's truth is its mean over fresh training sets of the same size, each scored on many fresh rows.
With --withheld, runs are not told the human level, which is the true Bayes error.
"""

import argparse
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from runs import on_each_core, state_for
from scipy.stats import binomtest
from worlds import FAULTS, STARTS, World

import ngauto
from ngauto.data.rows import Sample
from ngauto.metrics.calibration import calibrated, fit_calibration
from ngauto.metrics.estimate import Truth
from ngauto.models import storage
from ngauto.models.base import Fitting
from ngauto.models.pipeline import FittedPipeline
from ngauto.record.events import Round
from ngauto.record.ledger import contributions
from ngauto.session.probes import probe_if_due
from ngauto.session.run import measure_start, open_session, run_to_the_end

CLAIMS = {
    "dominant": "the dominant gap is the planted one",
    "false_open": "a gap truly under its threshold is called open",
    "false_closed": "a gap at twice its threshold is called closed",
    "bias_covered": "the interval on bias covers the truth",
    "variance_covered": "the interval on variance covers the truth",
    "mismatch_covered": "the interval on mismatch covers the truth",
    "test_covered": "the test interval covers the truth",
    "false_credit": "a run credits a remedy that truly gained nothing",
    "worse": "the delivered model is worse than the start by a threshold",
    "forecast": "the forecast for twice the rows holds the truth",
}
WANTED_LOW = ("false_open", "false_closed", "false_credit", "worse")
LOOPS = {300: 7, 3000: 5, 30_000: 2}  # how many of a world's seeds also run the loop, by its rows
FRESH = 10**6  # seeds from here up draw rows that no run has seen


def sample_of(state, frame):
    y = frame.y.to_numpy(np.int64 if state.dataset.target.classes else float)
    return Sample(state.dataset.layout.rows(frame), y, np.ones(len(y)), np.arange(len(y)))


def truth_of(sample):
    return Truth(sample.y, sample.weight, sample.unit % 2)


def true_rungs(world, state, rows, repeats):
    """The starting recipe's expected loss on train, held-out and deployment rows.

    Each fresh set is one model's training rows and the next one's held-out rows, so its own luck cancels in a gap.
    """
    recipe, metric, losses = state.history.start.champion.lead, state.setup.metric, []
    family = state.setup.families[recipe.family]
    for turn in range(repeats):
        train = sample_of(state, world.draw(rows, FRESH + turn))
        model = FittedPipeline(recipe, family, train, Fitting(state.setup.shape.problem, turn))
        held = [world.draw(rows, FRESH + (turn + 1) % repeats, field=field) for field in (False, True)]
        samples = [sample.at_most(8000) for sample in (train, *(sample_of(state, frame) for frame in held))]
        scores = [model.scores(sample.rows) for sample in samples]
        needs_it = state.dataset.target.classes and not family.calibrated
        calibration = fit_calibration(truth_of(samples[1]), scores[1]) if needs_it else None
        pairs = zip(samples, scores, strict=True)
        losses.append([metric.loss(truth_of(sample), calibrated(its, calibration)) for sample, its in pairs])
    return np.mean(losses, axis=0)


def true_loss(state, champion, fresh):
    """The mean over folds, as dev error is."""
    trials = [state.cv.oof.trial(recipe) for recipe in champion.recipes]
    losses = []
    for fold in range(min(trial.fits for trial in trials)):
        models = [storage.loads(state.store.model_files(trial)[fold].read_bytes()) for trial in trials]
        parts = zip(champion.members, trials, models, strict=True)
        scores = sum(
            one.weight * calibrated(model.scores(fresh.rows), trial.calibration) for one, trial, model in parts
        )
        losses.append(state.setup.metric.loss(truth_of(fresh), scores, champion.threshold))
    return np.mean(losses)


def check_diagnosis(world, diagnosis, rungs):
    train, held, field = rungs
    true = {"bias": train - world.human, "variance": held - max(train, world.human)}
    true |= {"mismatch": field - held} if "mismatch" in world.planted else {}
    if world.fault == "easy_dev":  # any model does better on these rows, which is no doing of a search
        yield "false_open", diagnosis.gaps["dev_overfit"].verdict == "open"
        return
    largest = max(true, key=true.get)
    if world.rows >= 3000 and largest in world.planted and true[largest] >= 2 * world.threshold:
        yield "dominant", diagnosis.dominant in world.planted
    for name, size in true.items():
        gap = diagnosis.gaps[name]
        if size <= world.threshold:
            yield "false_open", gap.verdict == "open"
        if size >= 2 * world.threshold and not world.withheld:  # an estimated level is not the Bayes error
            yield "false_closed", gap.verdict == "closed"
        needs_the_level = name == "bias" or (name == "variance" and min(train, diagnosis.errors.train) <= world.human)
        if not needs_the_level or (name == "bias" and not world.withheld):
            yield f"{name}_covered", gap.low - 1e-9 <= size <= gap.high + 1e-9


def check_loop(world, state, seed):
    frame = world.draw(max(8 * state.history.sizes.test, 6000), FRESH + seed, field=True)
    fresh = sample_of(state, frame)
    few = fresh.at_most(6000)
    losses = [true_loss(state, state.history.champion, few)]

    def hear(event, history):
        if isinstance(event, Round) and event.accepted:
            losses.append(true_loss(state, event.champion, few))

    state.listener = hear
    audit = run_to_the_end(state)
    test, true_gains = audit.history.finished.test, defaultdict(float)
    for (_, makers), before, after in zip(contributions(audit.history), losses, losses[1:], strict=False):
        for maker, share in makers:
            true_gains[maker.remedy] += share * (before - after)
    false_credit = any(line.credited and true_gains[line.remedy] <= 0 for line in audit.ledger if line.rounds)
    delivered = ngauto.load(state.folder.path)
    true = state.setup.metric.loss(truth_of(fresh), delivered.scores(fresh.rows), delivered.manifest.threshold)
    yield "test_covered", test.low <= true <= test.high
    yield "false_credit", false_credit
    yield "worse", losses[-1] > losses[0] + world.threshold


def simulate(world, seeds=12, trials=10):
    """(claim, whether it came about) for each chance that this world gives it."""
    found, rungs, doubled = [], None, None
    for seed in range(seeds):
        seed += 100 * (sum(map(ord, str(world))) % 9973)
        shows_on_test = world.fault == "easy_dev"
        with state_for(world.config(seed, max_trials=0 if shows_on_test else trials, budget="5m")) as state:
            open_session(state)
            measure_start(state)
            if rungs is None:
                rows, repeats = state.history.sizes.train, {300: 60, 3000: 24}.get(world.rows, 8)
                rungs = true_rungs(world, state, rows, repeats)
                doubled = None if shows_on_test else true_rungs(world, state, 2 * rows, repeats // 4)[1]
            diagnosis = run_to_the_end(state).history.finished.diagnosis if shows_on_test else state.history.diagnosis
            found += check_diagnosis(world, diagnosis, rungs)
            if seed % 100 < LOOPS[world.rows] and not shows_on_test:
                probe_if_due(state, closing=True)
                band = state.history.curve.forecasts[0].held_out
                found.append(("forecast", band.low <= doubled <= band.high))
                found += check_loop(world, state, seed)
    return [vars(world) | {"claim": claim, "happened": bool(happened)} for claim, happened in found]


def optimism(seed, trials=200):
    """The estimated and the true flattery of 60 dev rows by a long search, in thresholds, and the number of trials."""
    world = World("variance", ("binary", "regression")[seed % 2], 1500, "kernel")
    config = world.config(seed, max_trials=trials, budget="5m")
    config["data"] |= {"split": [0.26, 0.04, 0.7]}
    config |= {"remedies": {"only": ["lambda", "capacity", "architecture"]}}
    with state_for(config | {"goal": config["goal"] | {"human_level": 0}}) as state:
        history = run_to_the_end(state).history
        fresh = sample_of(state, world.draw(10_000, FRESH))
        true = (
            true_loss(state, history.champion, fresh) - history.diagnosis.errors.dev - luck_of_dev(world, state, fresh)
        )
        estimated = history.diagnosis.gaps["dev_overfit"].value
        return estimated / world.threshold, true / world.threshold, history.trials_used


def luck_of_dev(world, state, fresh):
    """How easy the dev rows are for a model that nothing was chosen for. It is 0 on average, and only adds noise."""
    recipe = state.history.start.champion.lead.changed(STARTS[world.family]["sound"])
    train = sample_of(state, world.draw(state.history.sizes.train, FRESH + 1))
    model = FittedPipeline(recipe, state.setup.families[recipe.family], train, Fitting(state.setup.shape.problem))
    calibration = fit_calibration(truth_of(fresh), model.scores(fresh.rows)) if state.dataset.target.classes else None
    on_fresh, on_dev = (
        state.setup.metric.loss(truth_of(sample), calibrated(model.scores(sample.rows), calibration))
        for sample in (fresh, state.dataset.sample.take(state.cv.split.rows("dev")))
    )
    return on_fresh - on_dev


def summary(found):
    rows = []
    for claim, text in CLAIMS.items():
        chances = found[found.claim == claim]
        if chances.empty:
            continue
        interval = binomtest(int(chances.happened.sum()), len(chances)).proportion_ci()
        cells = chances.groupby(["fault", "task", "rows", "family"]).happened.agg(["sum", "count", "mean"])
        cell, worst = next(cells.sort_values("mean", ascending=claim not in WANTED_LOW, kind="stable").iterrows())
        rate = f"{chances.happened.mean():.1%} ({interval.low:.1%} to {interval.high:.1%})"
        rows.append(
            f"| {text} | {rate} | {len(chances):,} | "
            f"{worst['sum']:.0f} of {worst['count']:.0f}: {', '.join(map(str, cell))} |"
        )
    return "\n".join(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--real", nargs="*", default=[], help="tasks whose columns stand in for a third of the worlds")
    parser.add_argument("--withheld", action="store_true", help="give no human level")
    parser.add_argument("--rows", type=int, nargs="*", default=list(LOOPS), choices=list(LOOPS))
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--searches", type=int, default=30, help="long searches on a small dev set")
    parser.add_argument("--out", help="a CSV file for every single finding")
    args = parser.parse_args()
    cells = list(product(reversed(args.rows), FAULTS, ("binary", "regression"), STARTS))
    real = [args.real[n % len(args.real)] if args.real and (n + n // 3) % 3 == 0 else None for n in range(len(cells))]
    worlds = [
        World(fault, task, rows, family, its, args.withheld)
        for (rows, fault, task, family), its in zip(cells, real, strict=True)
    ]
    if args.seeds:
        found = pd.DataFrame(
            [row for rows in on_each_core(partial(simulate, seeds=args.seeds), worlds) for row in rows]
        )
        found.to_csv(args.out, index=False) if args.out else None
        print(summary(found))
    if args.searches:
        estimated, true, trials = np.transpose(list(on_each_core(optimism, range(args.searches))))
        error = true.std(ddof=1) / np.sqrt(len(true)) / true.mean()
        print(
            f"After a median of {np.median(trials):.0f} trials, "
            f"the estimate is {estimated.mean() / true.mean():.0%} of the true optimism"
        )
        print(f"(the true mean has a standard error of {error:.0%}).")


if __name__ == "__main__":
    main()
