"""The budget, on a clock that the test moves."""

from types import SimpleNamespace

import pytest
from report.made_up_runs import study
from support import FakeTime, values

from ngauto.budget.clock import start_clock
from ngauto.budget.final_fits import FinalFit, affordable, wall_seconds, with_more_rows
from ngauto.budget.memory import default_memory
from ngauto.recipe import Recipe
from ngauto.session.run import measure_start, open_session, run_to_the_end

HOUR = 3600
LINEAR = {"family": "linear"}


def test_earlier_sessions_count_against_the_budget():
    time = FakeTime(1000)
    clock = start_clock(100, None, now=time)
    clock.earlier, time.now = 30, 1020
    assert (clock.spent, clock.left) == (50, 50)


def test_a_nights_first_minute_is_planned_as_a_minute_and_later_ones_as_more():
    time = FakeTime()
    night, minute = start_clock(8 * HOUR, None, now=time), start_clock(60, None, now=time)
    assert night.fit_allowance(2, 5, night.horizon(1.0, 0)) == minute.fit_allowance(2, 5, minute.horizon(1.0, 0))
    horizons = []
    for time.now in (59, 61, 600, HOUR, 7 * HOUR):
        horizons.append(night.horizon(1.0, 0))
    assert horizons == [60, 240, 960, 3840, 8 * HOUR]


def test_under_max_trials_no_choice_depends_on_the_machines_speed():
    time = FakeTime()
    clock = start_clock(HOUR, 10, now=time)
    answers = []
    for time.now, measured in ((1, 0.5), (900, 40.0)):
        answers.append((clock.horizon(measured, 0), clock.cost(measured=measured, estimated=2), clock.soft_deadline(5)))
    assert answers[0] == answers[1]
    assert clock.trials_left(7) == 3


def test_a_hang_costs_a_small_part_of_the_night_but_an_honest_slow_fit_is_let_to_end():
    clock = start_clock(8 * HOUR, None)
    assert clock.fit_timeout(1.0) < 60
    assert clock.fit_timeout(HOUR) >= 4 * HOUR


@pytest.fixture
def state(runner):
    time = FakeTime()
    with runner.state(values(300), trials=None, clock=time, run={"budget": 100}, model=LINEAR) as state:
        open_session(state)
        measure_start(state)
        state.time = time
        yield state


def test_no_trial_starts_that_could_not_be_fitted_and_refitted_in_time(state, monkeypatch):
    recipe = state.history.champion.lead
    monkeypatch.setattr(state.cv.costs, "fit", lambda recipe: 2.0)  # 10 s for 5 folds, and over 2 s for the refit
    allowed = []
    for state.time.now in (0, 80, 87):
        allowed.append(state.round_budget().allows_trial(recipe))
    assert allowed == [True, True, False]


def test_a_slow_final_fit_ends_the_search_sooner_but_never_takes_most_of_the_budget(state, monkeypatch):
    deadlines = []
    for seconds in (0.0001, 5, 500):
        monkeypatch.setattr(state.cv.costs, "refit", lambda trial, seconds=seconds: seconds)
        deadlines.append(state.round_budget().search_deadline)
    assert 100 > deadlines[0] > 90 > deadlines[1] > deadlines[2] > 60


def test_no_time_is_kept_for_a_slow_family_that_a_blend_has_passed_over(runner, monkeypatch):
    with runner.state(values(300), trials=None, clock=FakeTime(), run={"budget": 100}) as state:
        open_session(state)
        measure_start(state)
        state.cv.run([Recipe(family="linear", settings={"lambda": 1.0, "degree": 1, "scaling": "standard"})], 1, 100)
        leaders = [trial for trial in state.cv.oof.trials.values() if trial.round == 1] + state.member_trials()
        monkeypatch.setattr(state, "leaders", lambda: leaders)
        monkeypatch.setattr(state.cv.costs, "refit", lambda trial: 20 if trial.round else 0.01)
        before = state.round_budget().search_deadline
        unchanged = {name: getattr(state.history, name) for name in ("champion", "plan", "version")}
        state.history.rounds.append(study(2, accepted=False)[-1].but(remedy="blend", **unchanged))
        assert before < 75 < 90 < state.round_budget().search_deadline


def test_a_slow_machine_stops_drawing_charts_sooner(state, monkeypatch):
    monkeypatch.undo()  # other tests draw no charts
    kept_for_the_exit = []
    for slowness in (1.0, 2.0):
        monkeypatch.setattr(type(state.cv.costs), "slowness", slowness)
        kept_for_the_exit.append(state.clock.left - state.ending.seconds_for_charts)
    assert kept_for_the_exit[1] > kept_for_the_exit[0] > 0


def test_a_run_whose_time_is_up_still_delivers_its_model(state):
    state.time.now = 97
    audit = run_to_the_end(state)
    assert (audit.outcome, audit.history.rounds) == ("out_of_budget", [])
    assert audit.history.finished.test.beats_constant


def fit_of(seconds, share=1.0):
    recipe = Recipe(family="linear").changed({"rows.share": share, "lambda": seconds})
    return FinalFit(recipe, recipe, seeds=1, seconds=seconds)


def test_final_fits_are_spread_over_the_workers_and_the_slow_ones_are_left_out():
    fits = [fit_of(6), fit_of(30), fit_of(3), fit_of(3)]
    assert [fit.seconds for fit in affordable(fits, 10, workers=2)] == [6, 3, 3]
    assert wall_seconds(affordable(fits, 10, workers=2), workers=2, copies=1) == 6


@pytest.mark.parametrize(
    ("seconds", "memory", "share"), [(1, 9e9, 1 / 16), (6, 9e9, 1 / 4), (99, 9e9, 1), (99, 5e8, 0.5)]
)
def test_a_model_of_a_sample_gets_the_rows_that_time_and_memory_allow(seconds, memory, share):
    costs = SimpleNamespace(
        families={"linear": SimpleNamespace(length_knob=None)},
        workers=1,
        work=lambda recipe: recipe.get("rows.share"),
        memory=lambda recipe, final: 1e9 * recipe.get("rows.share"),
    )
    [fit] = with_more_rows([fit_of(1, 1 / 16)], costs, seconds, memory, copies=1)
    assert fit.recipe.get("rows.share") == share


@pytest.mark.parametrize(
    ("line", "folder", "limit_file", "in_use"),
    [
        ("0::/jobs/7", "jobs", "memory.max", "anon"),
        ("4:memory:/jobs/7", "memory/jobs", "memory.limit_in_bytes", "total_rss"),
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_containers_memory_limit_is_seen(tmp_path, line, folder, limit_file, in_use):
    (tmp_path / folder / "7").mkdir(parents=True)
    (tmp_path / folder / limit_file).write_text("300000000\n")
    (tmp_path / folder / "memory.stat").write_text(f"{in_use} 100000000\nfile 5\n")
    (tmp_path / "membership").write_text(line + "\n")
    assert default_memory(tmp_path, tmp_path / "membership") == 0.8 * 200_000_000
