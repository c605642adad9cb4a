import numpy as np
import pytest
from models.samples import sample_of, shape_of
from sklearn.gaussian_process.kernels import RBF, Matern
from support import Bench, values

from ngauto.features.scaling import Scaler
from ngauto.models.base import Fitting
from ngauto.models.distance import learn_distance, likelihood_gradients
from ngauto.models.kernel_model import Embedding, KernelModel
from ngauto.models.similarity import Anchors, similarity

KERNELS = {"gaussian": RBF(0.5**0.5), "matern": Matern(nu=1.5), "laplace": Matern(nu=0.5)}
POINTS = np.random.default_rng(0).normal(0, 0.5, (40, 3)).astype(np.float32)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_is_scikit_learns(kernel):
    ours = similarity(kernel, Anchors(POINTS).squared_distances(POINTS))
    np.testing.assert_allclose(ours, KERNELS[kernel](POINTS), atol=2e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradients_are_those_of_the_marginal_likelihood(kernel):
    targets, noise = np.sin(3 * POINTS[:, :1]), np.linspace(0.05, 0.2, len(POINTS))

    def likelihood(points, noise):
        gram = KERNELS[kernel](points) + np.diag(noise)
        return (
            -(len(points) * np.log((targets * np.linalg.solve(gram, targets)).sum()) + np.linalg.slogdet(gram)[1]) / 2
        )

    by_point, by_noise = likelihood_gradients(kernel, POINTS, targets, noise)
    points, nudge = POINTS.astype(float), np.random.default_rng(1).normal(0, 1e-6, POINTS.shape)
    here = likelihood(points, noise)
    assert (by_point * nudge).sum() == pytest.approx(likelihood(points + nudge, noise) - here, rel=0.01)
    assert by_noise * 1e-6 == pytest.approx(likelihood(points, noise * np.exp(1e-6)) - here, rel=0.01)


@pytest.mark.parametrize(
    "rule",
    [lambda x: np.sin(3 * x[:, 0]) + x[:, 1], lambda x: 2 * np.sin(x[:, :4].sum(axis=1)), lambda x: 3 * (x[:, 0] > 0)],
    ids=["idle columns", "a slanted direction", "a step"],
)
def test_a_learnt_distance_beats_a_fixed_one(rule):
    bench = Bench(values(1000, rule, columns=12, noise=0.1))
    assert bench.error(bench.start("gaussian_process")) < 0.6 * bench.error(bench.start("kernel", focus=0.0))


@pytest.mark.parametrize("spoil", [lambda rows: rows.assign(x0=1.0, x1=2.0), lambda rows: rows.round()])
def test_constant_or_repeated_rows_are_no_trouble(spoil):
    bench = Bench(spoil(values(300, columns=2)))
    assert bench.error(bench.start("gaussian_process")) < 1.2 * bench.job.sample.y.std()


def noise_learnt(x, y):
    sample, params = sample_of(x, y), {"kernel": "matern", "bins": 0, "restraint": 2.5, "steps": 30}
    return learn_distance(Scaler(sample.rows), params, sample, Fitting(shape_of(sample).problem))[1]


def test_equal_rows_with_different_targets_show_the_noise():
    x = np.repeat(np.arange(4.0), 40)[:, None]
    noise = np.random.default_rng(0).normal(size=160) * (np.arange(160) % 40 > 0)  # each value's first row has none
    assert noise_learnt(x, x[:, 0] + noise) > 10 * noise_learnt(x, x[:, 0] + noise / 100)


def test_copies_of_rows_do_not_hide_the_noise():
    x, noise = np.random.default_rng(0).normal(size=(2, 100, 1))
    y = (x + noise)[:, 0]
    assert noise_learnt(np.tile(x, (3, 1)), np.tile(y, 3)) == pytest.approx(noise_learnt(x, y), rel=0.05)


def test_cells_far_from_the_origin_are_solved_as_well_as_near_ones():
    x = np.random.default_rng(0).random((1200, 2))
    y = np.sin(6 * x[:, 0]) + x[:, 1]
    sample = sample_of(x + 3000 * (np.arange(1200) % 2)[:, None], y)
    params = {"kernel": "laplace", "lambda": 0.01, "cell_rows": 500}
    scaler = Scaler(sample.rows)
    model = KernelModel(Embedding(scaler, scaler.scale), params, sample, Fitting(shape_of(sample).problem))
    assert np.median(np.abs(model.scores(sample.rows)[:, 0] - y)) < 0.02
