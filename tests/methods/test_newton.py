"""The derivatives that Newton's method is given, and the ways in which it saves rounds."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import irl_cvx as irl
from irl_cvx.mdp.arrays import gram
from irl_cvx.methods import Newton, expansion
from irl_cvx.objectives import Likelihood
from irl_cvx.plugin import Run
from tests.noisy import Problem


def test_a_gram_matrix_in_blocks_is_the_dense_product():
    random = np.random.default_rng(0)
    matrix, shares = random.normal(size=(2500, 3)), np.maximum(random.normal(size=2500), 0)
    np.testing.assert_allclose(gram(matrix, shares), matrix.T @ np.diag(shares) @ matrix)


@pytest.mark.parametrize("horizon", [None, 15])
def test_derivatives_of_choices_and_preferences_match_finite_differences(horizon):
    problem = Problem()
    expert = problem.watched().expert
    runs = problem.mdp.simulate(problem.policy, 8, 3, seed=1)
    judge = irl.Expert.from_preferences(problem.mdp, list(zip(runs[::2], runs[1::2], strict=True)))
    smooth = irl.Model(problem.mdp, [expert, judge], problem.features, horizon=horizon).likelihood
    w = np.array([-2.0, 3.0])
    point = smooth.at(w)
    np.testing.assert_allclose(smooth.repeats @ point.scores, point.gradient)
    for i, h in enumerate(1e-5 * np.eye(2)):
        up, down = smooth.at(w + h, point), smooth.at(w - h)
        assert (up.value - down.value) / 2e-5 == pytest.approx(point.gradient[i], rel=1e-6)
        np.testing.assert_allclose((down.gradient - up.gradient) / 2e-5, point.curvature[i], 1e-5)


def test_a_warm_start_saves_rounds_and_changes_nothing():
    model = Problem().watched()
    cold, run = model.solve("likelihood"), Run(model, "likelihood")
    run.memory[Newton] = cold.weights + 1e-4
    np.testing.assert_allclose(run.run().weights, cold.weights, atol=1e-8)
    assert len(run.history) <= 2 < len(cold.history)


def test_many_preferences_start_from_a_fit_to_some():
    random, mdp = np.random.default_rng(0), irl.MDP(np.eye(30)[:, None], 0.9)
    features, pairs = random.normal(size=(30, 3)), random.integers(30, size=(3000, 2))
    leads = np.subtract(*features[pairs.T]) @ [1, -1, 2]
    pairs = np.where((random.random(3000) < expit(leads))[:, None], pairs, pairs[:, ::-1])
    differences = np.subtract(*features[pairs.T])
    best = minimize(lambda w: -log_expit(differences @ w).mean(), np.zeros(3), tol=1e-10)
    result = irl.Model(mdp, irl.Expert.from_preferences(mdp, pairs[..., None]), features).solve()
    np.testing.assert_allclose(result.weights, best.x, atol=1e-5)
    assert len(result.history) <= 5


def gain_by_bfgs(model, weights, penalty):
    def loss(w):
        fit, pull = model.likelihood.at(w), penalty * model.features.sizes**2 * w
        return pull @ w / 2 - fit.value, pull - fit.gradient

    options = {"ftol": 0, "gtol": 0, "maxiter": 30}
    best = minimize(loss, weights, jac=True, method="L-BFGS-B", options=options)
    return loss(weights)[0] - best.fun


@pytest.mark.parametrize("seed", range(6))
def test_a_direction_that_is_flat_only_at_the_start_is_not_held(seed):
    """A few choices say nothing of some weights until those have moved the policy."""
    world = irl.worlds.block_gridworld(16, 4, discount=0.9, seed=seed)
    runs = world.mdp.simulate(world.expert.policy, 2, 3, seed=seed)
    features = np.column_stack([np.random.default_rng(seed).normal(size=(256, 8)), np.ones(256)])
    model = irl.Model(world.mdp, irl.Expert.from_trajectories(world.mdp, runs), features)
    result = model.solve(Likelihood(penalty=1e-8))
    assert gain_by_bfgs(model, result.weights, 1e-8) < 1e-5
    assert len(result.history) < 60


@pytest.mark.parametrize("features", ["states", "actions"])
def test_a_free_reward_is_fitted_without_a_solver_where_it_has_no_maximum(features):
    world = irl.worlds.block_gridworld(16, 4, discount=0.95, seed=1)
    runs = world.mdp.simulate(irl.soft_plan(world.mdp, 3 * world.reward).policy, 40, 30, seed=0)
    model = irl.Model(world.mdp, irl.Expert.from_trajectories(world.mdp, runs), features)
    result = model.solve()
    limit = result.details["limit"]
    supremum = model.likelihood.at(limit["weights"])
    assert not result.attempts
    assert gain_by_bfgs(model, limit["weights"], 0.0) < 1e-4
    assert 0 < supremum.value - result.value < np.log(2) * limit["n_directions"]
    moved = np.linalg.lstsq(limit["flat"], result.weights - limit["weights"])[0]
    np.testing.assert_allclose(limit["weights"] + limit["flat"] @ moved, result.weights, atol=1e-6)


def test_sparse_steps_meet_equalities_as_dense_ones_do():
    model = Problem().watched(features="states")
    w = model.weights
    given = [w[0] == 0.3, w[1] + 2 * w[2] == w[3], 2 * w[0] == 0.6]
    dense, sparse = (
        model.solve(Newton(model, model.likelihood, sparse=x), given) for x in (False, True)
    )
    assert not sparse.attempts
    np.testing.assert_allclose(sparse.weights, dense.weights, atol=1e-4)
    with pytest.raises(irl.InfeasibleError):
        model.solve(Newton(model, model.likelihood, sparse=True), [*given, w[0] == 1])


def test_a_sparse_step_that_lost_its_digits_is_left_to_a_solver(monkeypatch):
    model = Problem().watched(features="states")
    objective = Newton(model, model.likelihood, sparse=True) - cp.sum_squares(model.weights)
    sound = model.solve(objective)
    factor = SimpleNamespace(solve=lambda right: right * (np.arange(len(right)) % 2))
    monkeypatch.setattr(expansion, "qdldl", SimpleNamespace(Solver=lambda system: factor))
    result = model.solve(objective)
    assert result.attempts
    assert not sound.attempts
    np.testing.assert_allclose(result.weights, sound.weights, atol=1e-3)
