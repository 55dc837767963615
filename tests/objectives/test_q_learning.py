"""Learning from `reset` and `step` alone."""

from bisect import bisect
from itertools import accumulate

import gymnasium
import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx.objectives import MaxMargin, Projection, QLearning, TrajectoryMargin


class Sealed:
    """An environment with its table out of reach."""

    def __init__(self, name, **options):
        env = gymnasium.make(name, **options)
        self.reset, self.step = env.reset, env.step
        self.observation_space, self.action_space = env.observation_space, env.action_space


class Lake:
    """Gymnasium's slippery lake, draw for draw, without its arrays and wrappers at each step."""

    def __init__(self):
        env = gymnasium.make("FrozenLake-v1")
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._most_steps = env.spec.max_episode_steps
        self._moves = {
            (state, action): (list(accumulate(each[0] for each in outcomes)), outcomes)
            for state, actions in env.unwrapped.P.items()
            for action, outcomes in actions.items()
        }

    def reset(self, seed=None):
        if seed is not None:
            self._draw = np.random.default_rng(seed).random
        self._draw()  # Gymnasium draws the start, although there is only one
        self._state = self._steps = 0
        return 0, {}

    def step(self, action):
        shares, outcomes = self._moves[self._state, action]
        _, self._state, reward, has_ended = outcomes[bisect(shares, self._draw())]
        self._steps += 1
        return self._state, reward, has_ended, self._steps >= self._most_steps, {}


def test_the_quick_lake_gives_gymnasiums_episodes():
    policy = irl.worlds.from_gymnasium("FrozenLake-v1", 0.99).expert.policy
    ours, theirs = (
        irl.Simulator(env, 0.99).simulate(policy, 40, 200, seed=0)
        for env in (Lake(), Sealed("FrozenLake-v1"))
    )
    assert max(map(len, theirs)) >= 100  # some are cut off
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("replays", [0, 5])
@pytest.mark.parametrize("shape", [(16,), (16, 4)])
def test_it_finds_the_optimal_return(shape, replays):
    simulator = irl.Simulator(Sealed("FrozenLake-v1", is_slippery=False), 0.8)
    mdp = irl.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), 0.8)
    reward = np.random.default_rng(1).standard_normal(shape)
    policy = QLearning(steps=10_000, exploration=0.7, replays=replays)(simulator, reward)
    assert mdp.evaluate(policy, reward)[0] == pytest.approx(mdp.plan(reward).values[0])


def test_at_a_discount_of_one_it_does_not_put_off_the_goal_for_ever():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    goal = np.eye(16)[15]
    policy = QLearning(steps=5000, exploration=0.7)(irl.Simulator(env, 1), goal)
    assert irl.MDP.from_gymnasium(env, 0.9).evaluate(policy, goal)[0] == pytest.approx(0.9**6)


@pytest.mark.slow
def test_frozen_lake_reaches_90_percent_of_the_experts_success():
    world = irl.worlds.from_gymnasium("FrozenLake-v1", 0.99)
    simulator = irl.Simulator(Lake(), 0.99)
    episodes = simulator.simulate(world.expert.policy, 1000, 101, seed=1)
    model = irl.Model(simulator, irl.Expert.from_trajectories(simulator, episodes))
    result = model.solve(MaxMargin())

    def successes(policy):
        return sum(run[-1, 0] == 15 for run in world.mdp.simulate(policy, 5000, 101, seed=0))

    assert successes(result.policy) >= 0.9 * successes(world.expert.policy)
    assert "estimate" in str(result)
    assert 0 < result.certificate.distance < 0.15 * result.history[0]["margin"]


@pytest.mark.parametrize("method", [Projection, TrajectoryMargin])
def test_an_expert_policy_is_measured_by_rollouts(method):
    world = irl.worlds.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False), 0.9)
    simulator = irl.Simulator(Sealed("FrozenLake-v1", is_slippery=False), 0.9)
    objective = method(2, planner=QLearning(steps=1000, replays=2), rollouts=20)
    result = irl.Model(simulator, world.expert.policy).solve(objective)
    assert result.details["expert_features"] == pytest.approx(world.expert.feature_expectations())


def test_bad_input_is_named():
    with pytest.raises(irl.InputError, match="needs a Simulator"):
        QLearning()(irl.worlds.gridworld().mdp, np.zeros(25))
    with pytest.raises(irl.InputError, match=r"shape \(16,\)"):
        QLearning()(irl.Simulator("FrozenLake-v1", 0.9), np.zeros(3))
    with pytest.raises(irl.InputError, match=r"such as QLearning\(\)"):
        MaxMargin(planner=QLearning)


def test_runs_that_were_cut_off_are_matched_over_their_steps():
    simulator = irl.Simulator(Sealed("FrozenLake-v1", is_slippery=False), 0.9)
    expert = irl.Expert.from_trajectories(simulator, [[(0, 1), (4, 1), (8, 2)]] * 2)
    objective = MaxMargin(0.2, planner=QLearning(steps=500, replays=2), rollouts=10)
    result = irl.Model(simulator, expert).solve(objective)
    assert "over the steps that were seen" in str(result)
    assert result.policy[[0, 4]].argmax(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize("method", [MaxMargin, Projection])
def test_a_planner_that_gains_nothing_does_not_end_the_search(method):
    lake = irl.Simulator(Sealed("FrozenLake-v1", is_slippery=False), 0.9)
    crossing = irl.Expert.from_trajectories(lake, [[0, 4, 8, 9, 13, 14, 15]])
    aimless = method(planner=lambda mdp, reward: np.full((16, 4), 0.25), rollouts=100)
    result = irl.Model(lake, crossing).solve(aimless)
    assert result.certificate.distance < 0.02
    assert lake.simulate(result.policy, 1, 20, seed=0)[0][-1, 0] == 15
