"""Makes the model that a run delivers, and the one that its test rows score.

Where the test rows were carved out of the user's table, each member is fitted twice in the same way: without them, to
be scored, and with them, to be delivered. If time runs out, the model that was scored is the one delivered.
"""

import math

from ngauto.budget.final_fits import affordable, with_more_rows
from ngauto.delivery.final_fit import FinalFitting
from ngauto.delivery.latency import is_in_time, within_latency
from ngauto.delivery.manifest import Manifest, Part
from ngauto.delivery.model import Model
from ngauto.delivery.monotone import verify_monotone
from ngauto.errors import RunError
from ngauto.session.publish import check_constraints, fold_manifest, predicting
from ngauto.session.state import RunState
from ngauto.workers.pool import Limits


class FinalModel:
    """Making one starts the fits, so that the coordinator can analyse errors meanwhile."""

    def __init__(self, state: RunState) -> None:
        self.state, self.folder, self.ending = state, state.folder.path, state.ending
        champion, split = state.history.champion, state.cv.split
        seconds = self.ending.seconds_for_fits(state.member_trials())
        heaviest_first = sorted(state.member_trials(), key=lambda trial: champion.share(trial.recipe), reverse=True)
        fits = affordable(
            [self.ending.final_fit(it) for it in heaviest_first if self.ending.refit], seconds, state.workers
        )
        fits = with_more_rows(fits, state.cv.costs, seconds, state.setup.memory, self.ending.copies)
        limits = Limits(state.setup.config.run.trial_timeout or math.inf, state.setup.memory)
        self.scored = FinalFitting(fits, split.final_fold_without_test, state.pool, limits)
        has_carved_test = state.setup.parts.test_is_carved and split.sizes.test > 0
        self.on_all_rows = FinalFitting(fits if has_carved_test else [], split.final_fold, state.pool, limits)

    @property
    def fit_seconds(self) -> float:
        return self.scored.seconds + self.on_all_rows.seconds

    def is_refitted(self, part: Part) -> bool:
        return all(name.startswith("final-") for name in part.files)

    def tested(self) -> Model:
        """Waits for the fits without the test rows. A member whose fit came too late keeps its fold models."""
        state = self.state
        self.scored.collect(self.folder, self.ending.seconds_for_fits(state.member_trials()))
        folds = fold_manifest(state, state.history.champion)
        if len(folds.parts) == 1 and state.setup.families[folds.parts[0].recipe.family].wraps_user_model:
            folds = folds.but(parts=(folds.parts[0].but(files=folds.parts[0].files[:1]),))  # it must stay one estimator
        manifest = self._if_sound(folds.but(parts=tuple(map(self.scored.fitted, folds.parts))), folds)
        with predicting(state.setup):
            model = self._within_latency(Model.of(manifest, self.folder))
            if model.attachments.student and model.manifest.monotone:
                verify_monotone(model, state.dataset.sample, model.manifest.monotone)
            return model

    def delivered(self, tested: Model) -> Manifest:
        """Waits for the fits on all rows, and puts each in the place of its twin."""
        manifest = tested.stored_in(self.folder)
        if manifest.student:  # a distilled model is delivered as it was scored
            self.state.pool.abandon()
            return manifest
        self.on_all_rows.collect(self.folder, self.ending.seconds_for_last_fits)
        self.state.pool.abandon()
        parts = tuple(map(self._on_all_rows, manifest.parts))
        return manifest if parts == manifest.parts else self._if_sound(manifest.but(parts=parts), manifest)

    def _on_all_rows(self, twin: Part) -> Part:
        if not (self.is_refitted(twin) and self.on_all_rows.has(twin.recipe)):
            return twin
        part = self.on_all_rows.fitted(twin)
        # The twin's fits stand in for any seeds that came too late, so that as many are averaged as were scored.
        files = (*part.files, *twin.files[len(part.files) :])[: len(twin.files)]
        return part.but(files=files, tested_files=twin.files)

    def _if_sound(self, manifest: Manifest, otherwise: Manifest) -> Manifest:
        try:
            check_constraints(self.state.setup, manifest, self.folder)
        except RunError:
            return otherwise
        return manifest

    def _within_latency(self, model: Model) -> Model:
        state, limit = self.state, self.state.setup.config.goal.max_latency
        if limit is None:
            return model
        if not is_in_time(model, state.dataset, limit):  # further seeds gain least for their time, so they go first
            parts = [it.but(files=it.files[:1]) if self.is_refitted(it) else it for it in model.manifest.parts]
            fitted = [fits[: len(part.files)] for part, fits in zip(parts, model.fitted, strict=True)]
            model = Model(model.manifest.but(parts=tuple(parts)), fitted, model.attachments)
        dev, fold = state.cv.oof.predictions(), state.cv.split.final_fold_without_test
        return within_latency(
            model,
            state.dataset,
            train=fold.train,
            dev=state.cv.split.rows("dev"),
            member_scores=[dev.scores_of(part.recipe) for part in model.manifest.parts],
            metric=state.setup.metric,
            limit=limit,
            seconds=self.ending.latency_seconds,
        )
