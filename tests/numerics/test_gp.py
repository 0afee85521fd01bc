import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import approx_fprime

from tunefork.numerics.acquisition import log_expected_improvement
from tunefork.numerics.gp import Evidence, GaussianProcess, Hyperparameters


def points(count, width=2, seed=0):
    return np.random.default_rng(seed).random((count, width))


def wave(x):
    return 100 + 10 * np.sin(6 * x[:, 0])


def test_posterior_matches_the_textbook_formula():
    x, asked, times, now = points(12), points(5, seed=1), np.arange(12.0), np.full(5, 12.0)
    y = wave(x)
    given = Hyperparameters(np.array([0.3, 0.8]), signal=1.7, noise=0.01, forgetting=0.1)

    def kernel(a, at, b, bt):
        r = np.sqrt(5) * np.linalg.norm((a[:, None] - b) / given.lengths, axis=2)
        return 1.7 * y.var() * (1 + r + r * r / 3) * np.exp(-r) * 0.9 ** (abs(at[:, None] - bt) / 2)

    inverse = np.linalg.inv(kernel(x, times, x, times) + 0.01 * y.var() * np.eye(12))
    cross = kernel(asked, now, x, times)
    mean, variance = GaussianProcess(x, y, given, times=times).predict(asked, now)
    assert mean == pytest.approx(y.mean() + cross @ inverse @ (y - y.mean()))
    assert variance == pytest.approx(1.7 * y.var() - np.diag(cross @ inverse @ cross.T))


@pytest.mark.parametrize("times", [None, np.arange(20.0)])
def test_gradient_of_the_evidence_matches_finite_differences(times):
    x = points(20, 4)
    evidence = Evidence(x, np.sin(5 * x[:, 0]) + x[:, 1], np.array([0, 1, 1, 2]), times)
    at = evidence.start + np.linspace(-0.5, 0.5, 6)
    assert evidence.cost(at)[1] == pytest.approx(approx_fprime(at, lambda each: evidence.cost(each)[0], 1e-6), abs=1e-3)


def test_fit_finds_the_input_that_matters_and_the_noise():
    x, asked = points(120), points(50, seed=1)
    y = wave(x) + np.random.default_rng(2).normal(0, 1, 120)
    model = GaussianProcess.fit(x, y)
    assert model.hyperparameters.lengths[1] > 5 * model.hyperparameters.lengths[0]
    assert 0.6 < model.hyperparameters.noise * y.var() < 1.5
    assert abs(model.predict(asked)[0] - wave(asked)).max() < 1.5


def test_drifting_function_is_forgotten_faster_than_a_steady_one():
    x, times = points(80, 1), np.repeat(np.arange(10.0), 8)
    steady = GaussianProcess.fit(x, np.sin(6 * x[:, 0]), times=times)
    drifting = GaussianProcess.fit(x, np.sin(6 * x[:, 0] + times), times=times)
    assert drifting.hyperparameters.forgetting > 10 * steady.hyperparameters.forgetting


def test_pending_point_keeps_the_mean_and_removes_the_variance():
    x, pending = points(6), points(2, seed=1)
    model = GaussianProcess.fit(x, wave(x))
    (mean, variance), (after, remaining) = model.predict(pending), model.with_pending(pending).predict(pending)
    assert after == pytest.approx(mean)
    assert (remaining < variance / 100).all()


@pytest.mark.parametrize("y", [[], [3.0], [3.0] * 30, [0.0, 1.0] * 15])
def test_no_data_constant_data_and_repeated_points_give_finite_predictions(y):
    model = GaussianProcess.fit(np.full((len(y), 2), 0.3), np.array(y))
    mean, variance = model.with_pending(np.full((2, 2), 0.3)).predict(points(4))
    assert np.isfinite(mean).all()
    assert (variance > 0).all()


@pytest.mark.parametrize("z", [3.0, 0.0, -4.9, -5.1, -30.0])
def test_log_expected_improvement_matches_the_integral(z):
    integral = quad(lambda gain: gain * np.exp(z * gain - gain * gain / 2), 0, np.inf)[0]
    expected = np.log(2 * integral) - z * z / 2 - np.log(2 * np.pi) / 2
    assert log_expected_improvement(np.array([-2 * z]), np.array([4.0]), 0.0) == pytest.approx([expected])


def test_log_expected_improvement_keeps_its_slope_where_the_plain_value_underflows():
    values = log_expected_improvement(np.logspace(0, 12, 50), np.ones(50), 0.0)
    assert np.isfinite(values).all()
    assert (np.diff(values) < 0).all()
