"""A quick, seeded cut of the simulation in studies/benchmark."""

import pandas as pd
import pytest
from support import ROOT


@pytest.fixture
def simulation(monkeypatch, pool):
    monkeypatch.syspath_prepend(ROOT / "studies/benchmark")
    import simulate

    monkeypatch.setattr("runs._pool", lambda: pool)
    monkeypatch.setattr(simulate, "LOOPS", {3000: 2})
    return simulate


@pytest.mark.slow
@pytest.mark.parametrize("withheld", [False, True], ids=["human level", "no human level"])
def test_diagnoses_and_audits_are_right_where_the_truth_is_known(simulation, withheld):
    cells = [("none", "binary"), ("bias", "regression")]
    cells += [] if withheld else [("mismatch", "binary"), ("easy_dev", "regression")]  # these gaps need no level
    worlds = [simulation.World(fault, task, 3000, "linear", withheld=withheld) for fault, task in cells]
    worlds.append(simulation.World("variance", "regression", 3000, "kernel", withheld=withheld))
    found = pd.DataFrame([row for world in worlds for row in simulation.simulate(world, seeds=2, trials=5)])
    rate = found.groupby("claim").happened.mean()
    assert rate["dominant"] >= 0.9
    assert rate.filter(simulation.WANTED_LOW).max() <= 0.05
    assert found[found.claim.str.endswith("covered")].happened.mean() >= 0.8  # of only a few dozen
    assert rate["forecast"] >= 0.7
