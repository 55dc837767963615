"""Bounds, draws and the penalty path."""

import cvxpy as cp
import joblib
import numpy as np
import pytest
from scipy import stats

import irl_cvx as irl
from irl_cvx.analysis import l1_path, reward_bounds, sample_rewards
from irl_cvx.objectives import Bounded, MSet
from tests.analysis.reward_set.brute_force import KINDS, klein_model, maximum, random_case


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_each_bound_is_attained_and_the_truth_lies_inside(kind, seed):
    case = random_case(kind, seed)
    r, box = case.model.reward, [(case.reward[0],) * 2, *[(-1, 1)] * 4]
    lower, upper = reward_bounds(case.model, [Bounded(1), r[0] == case.reward[0]])
    for side, ends in ((-1, lower), (1, upper)):
        expected = [max(maximum(side * e, cone, box) for cone in case.cones) for e in np.eye(5)]
        assert side * ends == pytest.approx(expected, abs=1e-6)
        assert np.all(side * (ends - case.reward) >= -1e-6)


def test_unbounded_weights_get_infinite_ends():
    model = klein_model()
    lower, upper = reward_bounds(model, [cp.sum(model.reward) == 0], entries=[4, 0])
    assert lower == pytest.approx([0, -np.inf], abs=1e-6)
    assert upper.tolist() == [np.inf, np.inf]
    with pytest.raises(irl.InfeasibleError, match="find_conflict"):
        reward_bounds(model, [cp.sum(model.reward) == 0, model.reward[4] <= -1])
    with pytest.raises(irl.InputError, match="no feature 25"):
        reward_bounds(model, entries=[25])


def test_bounds_on_m_are_those_of_its_orthants():
    case = random_case("complete", 0, n_states=4)
    corners = []
    for signs in np.array(np.meshgrid(*[[-1, 1]] * 4)).reshape(4, -1).T:
        # A fifth unknown, fixed at 1, lets the norm be stated as a row that is 0.
        zero = np.array([[1, 1, 1, 1, 0], [*signs, -1]])
        rows = np.pad(case.cones[0], ((0, 0), (0, 1)))
        box = [*(sorted((0, sign)) for sign in signs), (1, 1)]
        corners.append([maximum(side * np.eye(5)[1], rows, box, zero) for side in (-1, 1)])
    lower, upper = reward_bounds(case.model, [MSet()], entries=[1])
    assert [-lower[0], upper[0]] == pytest.approx(np.max(corners, axis=0), abs=1e-5)


def test_an_end_that_is_not_proven_is_called_an_outer_bound():
    model = klein_model(unseen=[0, 7])
    with pytest.warns(irl.RelaxationWarning, match="outer bounds.* 4 may be"):
        lower, upper = reward_bounds(model, [cp.sum(model.reward) == 0], entries=[4])
    assert lower[0] <= 1e-6
    assert upper[0] == np.inf


def test_workers_give_the_same_answers_and_refuse_plain_constraints():
    model = random_case("complete", 0).model
    given = [Bounded(1), lambda other: cp.sum(other.reward) == 0]
    with joblib.parallel_config(backend="threading"):
        shared = reward_bounds(model, given, n_jobs=2)
        draws = sample_rewards(model, 150, seed=0, n_jobs=2)
    assert np.array(shared) == pytest.approx(np.array(reward_bounds(model, given)), abs=1e-6)
    assert np.array_equal(draws, sample_rewards(model, 150, seed=0))
    with pytest.raises(irl.InputError, match="tied to one model"):
        reward_bounds(model, [model.reward <= 1], n_jobs=2)


@pytest.mark.parametrize("kind", ["complete", "episodic"])
def test_draws_are_distributed_like_those_of_rejection_sampling(kind):
    case = random_case(kind, 1)
    tries = np.random.default_rng(0).uniform(-1, 1, (200_000, 5))
    accepted = tries[(tries @ case.cones[0].T).min(axis=1) >= -1e-12]
    draws = sample_rewards(case.model, 1000, seed=0)
    assert (draws @ case.cones[0].T).min() >= -1e-9
    assert stats.ks_2samp(draws, accepted).pvalue.min() > 1e-3


def test_draws_spread_over_a_flat_set():
    case = random_case("tied", 1)
    r = case.model.reward
    draws = sample_rewards(case.model, 50, [Bounded(1), r[0] <= r[1], r[1] <= r[0]], seed=0)
    assert all(case.explains(draw) for draw in draws)
    assert draws[:, 0] == pytest.approx(draws[:, 1], abs=1e-7)
    assert np.linalg.matrix_rank(draws, tol=1e-5) == 3


def test_sets_that_cannot_be_sampled_are_refused():
    model = klein_model()
    for given in ([model.reward >= 0], [model.reward[0] <= 1, model.reward[0] >= 0]):
        with pytest.raises(irl.UnboundedError, match="Bounded"):
            sample_rewards(model, 5, given)
    with pytest.raises(irl.InputError, match="only linear"):
        sample_rewards(model, 5, [MSet()])


def test_the_path_has_the_figures_of_kleins_grid():
    path = l1_path(klein_model(), [0, 1.05, 3])
    assert path.values == pytest.approx([19.69750, 6.42826, 2.25387], abs=1e-4)
    assert path.l1_max == pytest.approx(5.25387, abs=1e-4)
    assert path.weights[2] == pytest.approx(np.eye(25)[4], abs=1e-5)
    assert path.optimality == "global"


def test_the_default_path_runs_until_the_reward_vanishes():
    path = l1_path(random_case("tied", 0).model)
    assert np.array_equal(np.abs(path.weights).max(axis=1) > 1e-6, path.penalties < path.l1_max)
    assert np.all(np.diff(path.values) <= 1e-7)
    with pytest.raises(irl.InputError, match="negative"):
        l1_path(klein_model(), [-1])


def test_the_path_of_a_partly_seen_expert_holds_true_rewards():
    model = klein_model(unseen=[0, 7, 12])
    path = l1_path(model, [1.05])
    assert path.optimality == "local"
    assert model.margins_for(path.weights[0]).min() >= -1e-6
