"""The default, where no weights make the expert optimal or its own bound is in the way."""

import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx import defaults
from irl_cvx.objectives import Bounded, Likelihood, StrictMargin


def rough_problem(seed):
    """A reward with a product of two features and some noise, which no weights can give."""
    random, mdp = np.random.default_rng(seed), irl.worlds.gridworld(7).mdp
    x = random.normal(size=(49, 5)) if seed % 2 else 3.0 * (random.random((49, 8)) < 0.3)
    noise = 0.3 * random.normal(size=49)
    return mdp, x, x @ random.normal(size=x.shape[1]) + x[:, 0] * x[:, 1] + noise


@pytest.mark.parametrize("seed", range(20))
def test_on_rough_features_its_plan_is_within_five_points_of_the_likelihoods(seed):
    mdp, features, reward = rough_problem(seed)
    best, chance = mdp.plan(reward), mdp.evaluate(mdp.available / 4, reward).mean()
    runs = irl.Expert.from_trajectories(mdp, mdp.simulate(best.policy, 30, 8, seed=0))
    for expert in (best.policy, runs):
        model = irl.Model(mdp, expert, features)
        default, likelihood = (
            mdp.evaluate(mdp.plan(model.solve(each).reward).policy, reward).mean()
            for each in (None, Likelihood(penalty="auto"))
        )
        assert (default - likelihood) / (best.values.mean() - chance) > -0.05


def one_shot(n_states):
    return irl.MDP([np.eye(n_states)] * 2, 0.0, action_axis=0)


def test_single_choices_that_disagree_get_the_logit_and_the_reason():
    cheaper = {"saving": np.outer(np.ones(5), [1.0, 0.0])}
    counts = irl.Expert.from_counts(one_shot(5), np.eye(2)[[0, 0, 0, 0, 1]])
    result = irl.Model(one_shot(5), counts, cheaper).solve()
    assert result.weights == pytest.approx([np.log(4)], abs=1e-4)
    assert "no weights that are allowed" in result.notes[0]


def test_a_feature_that_explains_a_few_choices_does_not_leave_the_others_tied():
    second = np.array([0.0, 1.0])
    features = {
        "most": np.outer(np.arange(12) < 10, second),
        "few": np.outer(np.arange(12) > 9, second),
    }
    actions = np.where(np.arange(12) == 0, 0, 1)
    result = irl.Model(one_shot(12), actions, features).solve()
    assert result.weights[0] == pytest.approx(np.log(9), abs=0.02)
    assert result.weights[1] > 0


def test_the_experts_own_ties_cost_one_penalised_fit(monkeypatch):
    """Without slips many routes are equally short, and no features can tell them apart."""
    blocks = irl.worlds.block_gridworld(16, 4, seed=0)
    mdp, features = irl.worlds.gridworld(16, slip=0, discount=0.99).mdp, blocks.features.matrix
    reward, fits, fitted = features @ blocks.weights, [], defaults._fitted
    monkeypatch.setattr(defaults, "_fitted", lambda *a: fits.append(a[1]) or fitted(*a))
    best = mdp.plan(reward)
    found = mdp.plan(irl.Model(mdp, best.policy, features).solve().reward)
    assert mdp.evaluate(found.policy, reward) == pytest.approx(best.values)
    assert fits == [StrictMargin(), Likelihood(penalty=0.1)]


@pytest.mark.parametrize(("state", "level"), [(4, 10), (0, 1), (0, -30)])
def test_its_own_bound_makes_room_for_a_known_reward(klein, state, level):
    result = klein.solve(None, [klein.reward[state] == level])
    assert result.reward[state] == pytest.approx(level)
    assert result.certificate.expert_is_optimal
    assert not len(result.certificate.tied_states)


def test_constraints_that_contradict_each_other_are_still_infeasible(klein):
    with pytest.raises(irl.InfeasibleError):
        klein.solve(None, [klein.reward[0] >= 2, Bounded(1)])


def test_many_dense_features_get_the_likelihood_and_a_plan_that_repeats_the_expert():
    random, mdp = np.random.default_rng(0), irl.worlds.gridworld(6).mdp
    features = random.normal(size=(36, 120))
    expert = mdp.plan(features @ random.normal(size=120))
    result = irl.Model(mdp, expert.policy, features).solve()
    assert "many and dense" in result.notes[0]
    np.testing.assert_array_equal(result.policy.argmax(axis=1), expert.actions)


@pytest.mark.parametrize("kind", ["policy", "counts"])
def test_many_unseen_states_are_not_searched(kind):
    world = irl.worlds.block_gridworld(24, 6, seed=1)
    is_seen = np.random.default_rng(0).random(576) < 0.6
    table = world.expert.policy * is_seen[:, None]
    expert = table if kind == "policy" else irl.Expert.from_counts(world.mdp, 3 * table)
    result = irl.Model(world.mdp, expert, world.features).solve()
    repeated = (result.policy.argmax(axis=1) == world.expert.actions)[is_seen].mean()
    assert not result.attempts
    assert result.certificate.figures["agreement"] == pytest.approx(repeated, abs=0.01)
    assert repeated > 0.95
    assert world.value_loss(result.policy) < 0.001


def test_a_horizon_counts_towards_the_size_of_a_search():
    world = irl.worlds.gridworld(8)
    policy = irl.soft_plan(world.mdp, world.reward, horizon=30).policy
    runs = irl.Expert.from_trajectories(world.mdp, world.mdp.simulate(policy, 1, 30, seed=0))
    features = np.random.default_rng(0).normal(size=(64, 3))
    model = irl.Model(world.mdp, runs, features, horizon=30)
    result = model.solve()
    assert not result.attempts
    assert result.value == pytest.approx(model.solve(Likelihood()).value)
