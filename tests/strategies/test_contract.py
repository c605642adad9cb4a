"""What every remedy owes the loop, over every family."""

from dataclasses import replace

import numpy as np
import pytest
from support import classes, shifted

from ngauto.models import FAMILIES
from ngauto.remedy import Combine, Decline, Fit, Resplit
from ngauto.session.candidates import situation_of
from ngauto.session.run import measure_start, open_session
from ngauto.strategies import REMEDIES
from ngauto.tuning.space import Space
from ngauto.workers.pool import Failure, Limits
from ngauto.workers.tasks import Fit as FitTask


def with_identifiers(rows):
    random = np.random.default_rng(0)
    return rows.assign(user=random.integers(0, 12, len(rows)), item=random.choice(list("abcdefghij"), len(rows)))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_proposal_is_explained_repeatable_and_can_be_fitted(runner, family):
    rows, data = with_identifiers(classes(200)), {"dev": with_identifiers(shifted(120))}
    with runner.state(rows, data=data, model={"family": family}, goal={"metric": "f1"}, run={"budget": "40s"}) as state:
        open_session(state)
        measure_start(state)
        general, split, files = (
            situation_of(state, state.history.diagnosis),
            state.cv.split,
            set(runner.output.rglob("*")),
        )
        for remedy in REMEDIES.values():
            situation = replace(general, gap=remedy.gaps[0])
            proposal = remedy.propose(situation)
            assert isinstance(proposal, Fit | Combine | Resplit | Decline)
            assert proposal.reason
            if isinstance(proposal, Combine):
                assert proposal.combine(state.cv.oof.stored()).members
            if isinstance(proposal, Fit):
                assert proposal == remedy.propose(situation)
                space = Space(proposal)
                stepped = space.step_from(proposal.starts[-1], np.random.default_rng(0))
                params, distributions = space.point(stepped)
                assert all(it._contains(it.to_internal_repr(params[name])) for name, it in distributions.items())
                for recipe in (proposal.starts[0], stepped):
                    fold = split.folds(adapted=recipe.adapted)[0]
                    task = FitTask(recipe, fold, split.rows("dev"), np.ones(split.sizes.dev, dtype=bool))
                    assert not isinstance(result := state.pool.submit(task, Limits(60, 4e9)).result(), Failure), (
                        recipe,
                        result,
                    )
        assert set(runner.output.rglob("*")) == files
