"""`run.start_from`, and `data.folds`: the user's say in where a search begins and how it is scored."""

import numpy as np
import pandas as pd
import pytest
from support import classes, ring

from ngauto.errors import InputError

LINEAR = {"family": "linear"}


@pytest.mark.parametrize("more_columns", [{}, {"new": 1.5}], ids=["more rows", "more rows and a column"])
def test_a_run_goes_on_from_an_earlier_champion_and_seals_only_rows_that_guided_neither(runner, tmp_path, more_columns):
    old = classes(600, ring)
    with runner.state(old, model=LINEAR, trials=6) as state:
        first, guided = runner.finish(state), np.delete(np.arange(600), state.setup.parts.test)
    rows = pd.concat([old, classes(400, ring, seed=1)], ignore_index=True)
    rows = rows.assign(**{name: rows.x3 * factor for name, factor in more_columns.items()})
    earlier, runner.output = runner.output, tmp_path / "next"
    with runner.state(rows, model=LINEAR, run={"start_from": earlier}, trials=4) as state:
        second = runner.finish(state)
        assert len(state.setup.parts.test) > 50
        assert not np.isin(state.setup.parts.test, guided).any()
    assert second.history.start.champion.recipes == first.history.champion.recipes
    tried_again = {recipe.key for past in second.history.rounds for recipe in second.history.tried_in(past)}
    assert tried_again
    assert not tried_again & first.history.tried


def test_a_folder_that_holds_no_run_is_refused(runner, tmp_path):
    with pytest.raises(InputError, match=r"run\.start_from"):
        runner.run(classes(100), run={"start_from": tmp_path / "nothing"})


def test_the_users_fold_column_is_the_cross_validation(runner):
    rows = classes(300).assign(fold=np.arange(300) // 100)
    with runner.state(rows, data={"folds": "fold", "test": classes(50, seed=1)}, model=LINEAR, trials=0) as state:
        assert "fold" not in runner.finish(state).facts.columns
        trained_on = [set(rows.fold[[*fold.train, *fold.stop]]) for fold in state.cv.split.folds()]
    assert sorted(map(sorted, trained_on)) == [[0, 1], [0, 2], [1, 2]]
