"""Runs that were cut off are compared with policies like for like."""

import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx.evidence.episodes import episodes_of
from irl_cvx.objectives import (
    ApprenticeshipLP,
    MaxCausalEntropy,
    MaxMargin,
    MaxMarginPlanning,
    Mean,
    Projection,
)
from tests import forced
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


def corridor(n=20, **options):
    """Steps to the left or the right, from the left end."""
    moves = [np.eye(n)[np.clip(np.arange(n) + step, 0, n - 1)] for step in (-1, 1)]
    return irl.MDP(moves, 0.95, start=np.eye(n)[0], action_axis=0, **options), np.arange(n) / n


@pytest.mark.parametrize("objective", MATCHERS[:4])
@pytest.mark.parametrize("keep", [slice(None), 0])
def test_no_future_is_invented_where_the_expert_was_never_seen(objective, keep):
    mdp, x = corridor()
    model = irl.Model(mdp, watched(mdp, np.ones(20, int), 3, 6, keep), {"x": x})
    assert model.expert_features == pytest.approx([0.95 ** np.arange(6) @ x[:6]])
    result = model.solve(objective())
    assert result.policy[:5, 1].min() > 0.999
    assert "over the steps that were seen" in str(result)


@pytest.mark.parametrize("keep", [slice(None), 0])
def test_a_policy_is_cut_off_as_the_runs_were_though_some_end_first(keep):
    world = irl.worlds.gridworld(6, start=[(1, 3)], terminal=[(0, 5)])
    mdp, random = world.mdp, np.random.default_rng(0)
    policy = np.full((36, 4), 0.25)
    runs = mdp.simulate(policy, 6000, 30, seed=0)
    for at, n in enumerate(random.choice([2, 5, 8], len(runs))):
        runs[at][n - 1 :, 1] = -1
        runs[at] = runs[at][:n, keep]
    model = irl.Model(mdp, irl.Expert.from_trajectories(mdp, runs))
    (episodes,) = model.demonstration.parts
    seen = episodes_of(episodes.expert, model.features, may_continue=False)
    assert seen.watched[:, 0] == pytest.approx(np.repeat([1, 2 / 3, 1 / 3], [2, 3, 3]), abs=0.02)
    measured = model.demonstration.of([seen]).measure(np.full(mdp.n_pairs, 0.25))
    np.testing.assert_allclose(measured.mu, seen.mu, atol=0.02)
    assert measured.mu[5] == pytest.approx(seen.mu[5], rel=0.15)  # the end


@pytest.mark.parametrize("lazy", [False, True])
def test_the_best_return_covers_the_same_steps(lazy):
    mdp, x = corridor()
    runs = [[0, 1, 0, 1, 2], [0, 0, 1]]
    model = irl.Model(mdp, irl.Expert.from_trajectories(mdp, runs), {"x": x})
    result = forced.solve(model, -model.optimal_return(), [model.weights == 1], lazy=lazy)
    assert -result.value == pytest.approx(0.95 ** np.arange(5) * [1, 1, 1, 0.5, 0.5] @ x[:5])


def test_causal_entropy_recovers_the_weight_of_an_expert_who_looks_beyond_the_runs():
    mdp, x = corridor()
    policy = irl.soft_plan(mdp, 1.5 * x).policy
    result = irl.Model(mdp, watched(mdp, policy, 3000, 5), {"x": x}).solve(MaxCausalEntropy())
    assert result.weights == pytest.approx([1.5], rel=0.05)
    with pytest.raises(irl.InputError, match=r"actions are needed.*MaxMargin\(\)"):
        irl.Model(mdp, watched(mdp, policy, 50, 5, 0), {"x": x}).solve(MaxCausalEntropy())


def test_what_counts_whole_episodes_refuses_runs_with_an_unknown_future():
    mdp, x = corridor()
    expert = watched(mdp, np.ones(20, int), 3, 6)
    with pytest.raises(irl.InputError, match="return_of counts whole episodes"):
        irl.Model(mdp, expert, x).return_of(x)
    with pytest.raises(irl.InputError, match="baseline counts whole episodes"):
        irl.PolicyModel(mdp, x).solve(Mean([[1.0]], baseline=expert))


@pytest.mark.parametrize("objective", MATCHERS[:3])
def test_a_method_that_learns_a_policy_says_so_under_its_weights(objective):
    problem = Problem()
    lines = str(irl.Model(problem.mdp, problem.policy, problem.features).solve(objective()))
    assert "promises a policy, not a reward" in lines.splitlines()[-1]


@pytest.mark.parametrize("features", ["states", "actions"])
def test_planning_by_margins_on_short_runs_lets_no_loop_pay(features):
    mdp = irl.MDP.from_gymnasium("FrozenLake8x8-v1", 1.0)
    policy = mdp.plan(-1 - np.random.default_rng(0).random(64)).policy
    expert = irl.Expert.from_trajectories(mdp, mdp.simulate(policy, 20, 5, seed=0))
    result = irl.Model(mdp, expert, features).solve("max-margin-planning")
    assert "over the steps that were seen" in " ".join(result.notes)
    assert np.isfinite(mdp.evaluate(result.policy, result.reward)).all()
    assert mdp.plan(result.reward, horizon=2000).values[0].max() < 100 * np.abs(result.reward).max()
