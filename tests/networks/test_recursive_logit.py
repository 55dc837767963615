from contextlib import suppress

import numpy as np
import pytest
from scipy.optimize import linprog

from irl_cvx.errors import InputError
from irl_cvx.networks import system
from irl_cvx.networks.panels import Panels
from tests.networks.towns import (
    TRUTH,
    dense_log_likelihood,
    grid,
    links_of,
    logit,
    sample,
    trips_of,
)

WEIGHTS = np.array(list(TRUTH.values()))


@pytest.fixture(scope="module")
def town():
    links = grid(4, 3)
    return links, sample(links, 12, 5)


def hessian(fit):
    return -(fit.scores.T * fit.flow) @ fit.scores


def start(likelihood):
    on_weights, on_unknowns, limit = likelihood.finite_region()
    rows = np.hstack([on_weights.toarray(), on_unknowns.toarray()])
    k = on_weights.shape[1]
    return linprog(np.arange(rows.shape[1]) >= k, rows, limit, bounds=(None, None)).x[:k]


def maximum(likelihood):
    fit = likelihood.at(start(likelihood))
    for _ in range(20):
        step = np.linalg.solve(-hessian(fit), fit.gradient)
        if step @ fit.gradient < 1e-9:
            return fit
        for share in 0.5 ** np.arange(40):
            with suppress(InputError):
                trial = likelihood.at(fit.weights + share * step)
                if trial.log_likelihood > fit.log_likelihood:
                    fit = trial
                    break
    raise AssertionError("Newton's method did not settle")


@pytest.mark.parametrize("scale", [1, 150, 1000])
def test_value_is_that_of_value_iteration_even_where_exp_underflows(town, scale):
    weights = {name: scale * weight for name, weight in TRUTH.items()}
    fit = logit(*town).at(scale * WEIGHTS)
    assert fit.log_likelihood == pytest.approx(dense_log_likelihood(*town, weights), rel=1e-10)


@pytest.mark.parametrize("shape", [(4, 3), (600, 2)])
def test_derivatives_match_finite_differences(shape):
    links = grid(*shape)
    likelihood = logit(links, sample(links, 12, 2))
    fit, h = likelihood.at(WEIGHTS), 1e-4
    for i, step in enumerate(h * np.eye(3)):
        up, down = likelihood.at(WEIGHTS + step), likelihood.at(WEIGHTS - step)
        slopes = (up.trip_log_likelihoods - down.trip_log_likelihoods) / (2 * h)
        np.testing.assert_allclose(fit.scores[likelihood.counts > 0, i], slopes, atol=1e-5)
        bend = (up.gradient - down.gradient) / (2 * h)
        np.testing.assert_allclose(hessian(fit)[i], bend, rtol=1e-4)


def test_sioux_falls(data):
    folder = data / "sioux_falls"
    names = ["length", "capacity_length", "u_turn"]
    fit = maximum(logit(folder / "links.csv", folder / "trips.csv", names))
    np.testing.assert_allclose(fit.weights, [-2.5732, 2.0531, -10.2901], atol=1e-4)
    assert fit.log_likelihood == pytest.approx(-1352.746, abs=1e-3)


def test_units_and_signs_do_not_matter(town):
    links, trips = town
    other = links.assign(time=-60_000 * links["time"], shade=links["shade"] / 1000)
    converted = maximum(logit(other, trips)).weights * [-60_000, 1e-3, 1]
    np.testing.assert_allclose(converted, maximum(logit(links, trips)).weights, atol=1e-4)


@pytest.mark.parametrize("time", [0.0, -0.3, 5.0, 5000.0])
def test_weights_without_values_are_refused(town, time):
    with pytest.raises(InputError, match="outside the region where values exist"):
        logit(*town).at(np.array([time, 0.0, 0.0]))


def test_features_that_leave_a_loop_free_have_no_start(town):
    with pytest.raises(InputError, match="make every loop costly"):
        logit(*town, ["u_turn"]).finite_region()


def test_a_free_loop_that_leads_to_no_destination_is_harmless():
    links = links_of((0, 1, 1), (1, 2, 1), (1, 2, 2), (1, 3, 1), (3, 4, 0), (4, 3, 0))
    likelihood = logit(links, trips_of([0, 1]), ["cost"])
    assert likelihood.finite_region() is None
    for weight in (-1.0, 900.0):
        expected = -np.logaddexp(0, weight)
        assert likelihood.at(np.array([weight])).log_likelihood == pytest.approx(expected)


def test_features_that_cannot_be_told_apart_are_found(town):
    links, trips = town
    height = np.random.default_rng(1).normal(size=12)
    links = links.assign(ms=6e4 * links["time"], climb=height[links["to"]] - height[links["from"]])
    likelihood = logit(links, trips, [*TRUTH, "ms", "climb"])
    loose = likelihood.invisible(likelihood.at(start(likelihood)), likelihood.is_relevant)
    assert loose.shape == (5, 2)
    assert likelihood.involved(loose).tolist() == [True, False, False, True, True]


def test_baselines_count_the_options_and_the_choices():
    links = links_of((0, 1, 1), (1, 2, 1), (1, 2, 2), (1, 2, 3))
    likelihood = logit(links, trips_of([0, 1], [0, 1], [0, 2]), ["cost"])
    assert likelihood.baselines() == pytest.approx((np.log(1 / 27), np.log(4 / 27)))


def test_one_factorisation_serves_all_blocks_and_derivatives_wait(monkeypatch):
    links = grid(12, 12)
    likelihood = logit(links, sample(links, 300, 1))
    n, columns = len(set(likelihood.trips.destinations)), []
    factorise, solve = system.splu, system.System.solve

    def counting(self, right, **options):
        solution = solve(self, right, **options)
        columns[-1] += right.size // len(right)
        return solution

    monkeypatch.setattr(system, "splu", lambda *a, **k: columns.append(0) or factorise(*a, **k))
    monkeypatch.setattr(system.System, "solve", counting)
    fit = likelihood.at(WEIGHTS)
    assert columns == [1 + n]
    hessian(fit)
    assert columns == [1 + 5 * n]


@pytest.mark.parametrize("transposed", [False, True])
def test_panels_keep_every_digit_of_tiny_values(transposed):
    links = grid(30, 3)
    turns = logit(links, sample(links, 30, 1)).streets.turns
    rewards = np.random.default_rng(0).uniform(-15, -5, len(turns))
    sources = np.eye(turns.n_links)[:, :40]
    equation = system.System(turns, rewards)
    step = turns.matrix(np.exp(rewards)).T if transposed else turns.matrix(np.exp(rewards))
    expected = sources
    for _ in range(200):
        expected = sources + step @ expected
    assert expected.min() < 1e-100
    np.testing.assert_allclose(equation.solve(sources, transposed=transposed), expected, rtol=1e-12)
    assert isinstance(equation._factors, Panels)


def test_workers_give_the_same_fit():
    links = grid(12, 12)
    trips = sample(links, 150, 1)
    alone, shared = (logit(links, trips, n_jobs=n).at(WEIGHTS) for n in (1, 2))
    np.testing.assert_allclose(shared.gradient, alone.gradient, rtol=1e-10)
    np.testing.assert_allclose(hessian(shared), hessian(alone), rtol=1e-10)
