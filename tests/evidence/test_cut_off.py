"""Runs that were cut off are compared with policies like for like."""

import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx.objectives import (
    ApprenticeshipLP,
    MaxCausalEntropy,
    MaxMargin,
    MaxMarginPlanning,
    Projection,
)
from tests.noisy import Problem

MATCHERS = [MaxMargin, Projection, ApprenticeshipLP, MaxMarginPlanning, MaxCausalEntropy]


def watched(mdp, policy, n, length, keep=slice(None)):
    runs = mdp.simulate(policy, n, length, seed=0)
    return irl.Expert.from_trajectories(mdp, [run[:, keep] for run in runs])


@pytest.mark.parametrize("keep", [slice(None), 0])
@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("length", [2, 7])
def test_continued_runs_have_the_policys_expectations(keep, discount, length):
    world = irl.worlds.gridworld(3, discount=discount, terminal=[(0, 2)])
    mdp = world.mdp.replace(start=world.mdp.start)
    policy = mdp.plan(-np.ones(9)).policy
    model = irl.Model(mdp, watched(mdp, policy, 4000, length, keep))
    np.testing.assert_allclose(model.expert_features, mdp.feature_expectations(policy), atol=0.04)


def test_runs_that_stop_at_their_last_action_get_the_arrival_and_no_more():
    mdp = irl.worlds.gridworld(3, start=[(2, 0)], terminal=[(0, 2)]).mdp
    policy = mdp.plan(np.eye(9)[2]).policy
    runs = mdp.simulate(policy, 50, 200, seed=0)
    closed = irl.Expert.from_trajectories(mdp, runs).feature_expectations()
    unclosed = irl.Model(mdp, irl.Expert.from_trajectories(mdp, [run[:-1] for run in runs]))
    np.testing.assert_allclose(unclosed.expert_features, closed, atol=1e-12)


def test_maximum_causal_entropy_recovers_the_weights_from_short_runs():
    problem = Problem(discount=0.9)
    features = problem.features + 0.5  # with a mean, so that missing steps would show
    policy = irl.soft_plan(problem.mdp, features @ problem.truth).policy
    model = irl.Model(problem.mdp, watched(problem.mdp, policy, 20_000, 5), features)
    result = model.solve(MaxCausalEntropy())
    np.testing.assert_allclose(result.weights, problem.truth, atol=0.05)
    assert f"cut off with {0.9**5:.1%}" in str(result)


@pytest.mark.filterwarnings("ignore::irl_cvx.DegenerateRewardWarning")
@pytest.mark.parametrize("objective", MATCHERS)
def test_a_remainder_in_states_never_seen_is_a_warning(objective):
    world = irl.worlds.gridworld(start=[(4, 0)])
    model = irl.Model(world.mdp, watched(world.mdp, world.expert.policy, 50, 2))
    with pytest.warns(irl.IRLWarning, match=r"cut off with 81\.0%.*never seen"):
        model.solve(objective(), [lambda model: [model.weights <= 1, model.weights >= -1]])


@pytest.mark.parametrize("objective", MATCHERS[:3])
def test_a_method_that_learns_a_policy_says_so_under_its_weights(objective):
    problem = Problem()
    lines = str(irl.Model(problem.mdp, problem.policy, problem.features).solve(objective()))
    assert "promises a policy, not a reward" in lines.splitlines()[-1]
