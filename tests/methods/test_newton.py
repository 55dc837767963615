"""The faster routes through a likelihood take the steps of the plain ones."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import irl_cvx as irl
from irl_cvx.evidence import condensed
from irl_cvx.mdp.arrays import gram
from irl_cvx.methods import expansion
from irl_cvx.objectives import Likelihood


def test_a_gram_matrix_in_blocks_is_the_dense_product():
    random = np.random.default_rng(0)
    matrix, shares = random.normal(size=(2500, 3)), np.maximum(random.normal(size=2500), 0)
    np.testing.assert_allclose(gram(matrix, shares), matrix.T @ np.diag(shares) @ matrix)


@pytest.mark.parametrize("penalty", [0, 0.5])
def test_gram_matrices_give_the_steps_that_a_qr_factorisation_does(penalty, monkeypatch):
    world = irl.worlds.block_gridworld(8, 4, seed=1)
    policy = irl.soft_plan(world.mdp, 3 * world.reward).policy
    expert = irl.Expert.from_trajectories(world.mdp, world.mdp.simulate(policy, 20, 5, seed=0))
    model, paths = irl.Model(world.mdp, expert, world.features), []
    for fewest in (np.inf, 0):
        monkeypatch.setattr(expansion, "_FEWEST_ROWS_FOR_GRAM", fewest)
        history = model.solve(Likelihood(penalty=penalty)).history
        paths.append([record["objective"] for record in history])
    assert len(paths[0]) > 2
    np.testing.assert_allclose(*paths, rtol=1e-7)


def test_many_preferences_among_few_states_need_one_round(monkeypatch):
    monkeypatch.setattr(condensed, "_FEWEST_SCORES", 0)
    random, mdp = np.random.default_rng(0), irl.MDP(np.eye(30)[:, None], 0.9)
    features, pairs = random.normal(size=(30, 8)), random.integers(30, size=(500, 2))
    leads = np.subtract(*features[pairs.T]) @ random.normal(size=8) / 3
    pairs = np.where((random.random(500) < expit(leads))[:, None], pairs, pairs[:, ::-1])
    differences = np.subtract(*features[pairs.T])
    best = minimize(lambda w: -log_expit(differences @ w).sum(), np.zeros(8))
    result = irl.Model(mdp, irl.Expert.from_preferences(mdp, pairs[..., None]), features).solve()
    np.testing.assert_allclose(result.weights, best.x, atol=1e-5)
    assert len(result.history) == 1
