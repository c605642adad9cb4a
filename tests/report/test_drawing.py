import re

import matplotlib
import pytest
from report.made_up_runs import words

from ngauto.report.chart import Axis, Plot, Point, Series
from ngauto.report.drawing import svg_of


def plot(ys, title=""):
    return Plot("", Axis(title), Axis(), [Series("", [Point(x, y) for x, y in enumerate(ys)])])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("title", ["from $5 to $6", r"$\frac{$ 50%_#", "価格 · قیمت · मूल्य", "<b>&amp;"])
def test_a_label_is_written_as_it_is(title):
    assert title in words(svg_of(plot([1, 2], title)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "ys", [[0.0], [5.0, 5.0], [1.0, 1.0 + 1e-15], [-3e-12, 1e15], [1.0, float("nan"), float("inf"), None, 1e308]]
)
def test_awkward_values_still_give_axes_with_numbers(ys):
    drawn = svg_of(plot(ys))
    assert drawn.count('id="ytick') >= 2
    assert not re.search(r"\b(nan|inf)\b", drawn)


def test_the_users_matplotlib_settings_neither_apply_nor_change():
    plain = svg_of(plot([1, 2]))
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9, "axes.grid": True}):
        assert svg_of(plot([1, 2])) == plain
        assert matplotlib.rcParams["lines.linewidth"] == 9
