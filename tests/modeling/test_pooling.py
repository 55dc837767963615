import numpy as np
import pytest
from scipy.optimize import minimize

import irl_cvx as irl
from irl_cvx.objectives import Likelihood
from tests.noisy import Problem, ring


def test_the_pooled_fit_maximises_the_summed_likelihood():
    one, two = Problem(0), Problem(1)
    first = one.watched()
    second = two.watched(n=7, features={"b": two.features[..., 1], "a": two.features[..., 0]})
    model = irl.pool({"x": first, "y": second})
    best = minimize(lambda w: -one.log_likelihood(first, w) - two.log_likelihood(second, w), [0, 0])
    np.testing.assert_allclose(model.solve(Likelihood()).weights, best.x, atol=1e-5)
    assert model.mdp.state_index(("y", 0)) == 6
    mean = (20 * first.expert_features + 7 * second.expert_features[::-1]) / 27
    np.testing.assert_allclose(model.expert_features, mean)


def test_destinations_share_a_free_reward_by_label():
    cost = -np.random.default_rng(0).uniform(1, 2, (5, 2))
    mdps = [ring(0), ring(2)]
    policies = [irl.soft_plan(mdp, cost).policy for mdp in mdps]
    model = irl.pool(irl.Model(*both, "actions") for both in zip(mdps, policies, strict=True))
    assert model.features.n_features == 10
    np.testing.assert_allclose(model.solve(Likelihood()).policy, np.vstack(policies), atol=1e-6)


def test_actions_are_matched_by_label():
    problem = Problem()
    models = []
    for order in ([0, 1, 2], [2, 0, 1]):
        mdp = irl.MDP(
            problem.transitions[:, order], 0.6, action_labels=np.array(list("abc"))[order]
        )
        models.append(irl.Model(mdp, problem.policy[:, order], problem.features[:, order]))
    result = irl.pool(models).solve(Likelihood())
    np.testing.assert_allclose(result.weights, problem.truth, atol=1e-6)
    np.testing.assert_allclose(result.policy[6:], problem.policy, atol=1e-6)


def test_models_that_disagree_are_refused():
    problem = Problem()
    others = {
        "only one has 'b'": problem.watched(features={"a": problem.features[..., 0]}),
        "one or more models": problem.mdp,
    }
    for message, other in others.items():
        with pytest.raises(irl.InputError, match=message):
            irl.pool([problem.watched(), other])
