import numpy as np
import pytest
from numpy.testing import assert_array_equal

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from tests.mdp.examples import corridor, random_dense


@pytest.mark.parametrize(("discount", "episodic"), [(0.7, False), (0.7, True), (1, True)])
def test_samples_match_occupancies_and_feature_expectations(discount, episodic):
    dense, n = random_dense(2, discount, episodic=episodic), 3000
    mdp, policy = dense.mdp(start=[0.5, 0.3, 0, 0, 0.2]), dense.random_policy(2)
    trajectories = mdp.simulate(policy, n, 500 if episodic else 40, seed=0)
    visits = np.zeros((n, 5, 4))  # the last column takes action -1
    for own, steps in zip(visits, trajectories, strict=True):
        np.add.at(own, tuple(steps.T), discount ** np.arange(len(steps)))
    expert = Expert.from_trajectories(mdp, trajectories)
    for features, samples, exact in [
        ("actions", visits[..., :3][:, mdp.available], mdp.occupancy(policy)[mdp.available]),
        ("states", visits.sum(axis=2), mdp.feature_expectations(policy)),
    ]:
        assert np.all(np.abs(samples.mean(axis=0) - exact) <= 4 * samples.std(axis=0) / n**0.5)
        assert expert.feature_expectations(features) == pytest.approx(samples.mean(axis=0))


def test_an_episode_closes_with_its_arrival_or_at_the_horizon():
    mdp, policy = corridor(start=[1, 0, 0, 0]), [1, 1, 1, -1]
    assert_array_equal(mdp.simulate(policy, 2, 9), [[[0, 1], [1, 1], [2, 1], [3, -1]]] * 2)
    assert_array_equal(mdp.simulate(policy, 1, 2), [[[0, 1], [1, 1]]])


def test_the_seed_decides_the_sample():
    dense = random_dense(0, 0.9)
    one, same, other = (
        dense.mdp().simulate(dense.random_policy(0), 5, 9, seed=s) for s in (1, 1, 2)
    )
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize(("n", "horizon", "name"), [(0, 5, "n"), (5, 2.5, "horizon")])
def test_bad_sizes(n, horizon, name):
    with pytest.raises(InputError, match=f"^{name} must be an integer"):
        corridor().simulate([1, 1, 1, -1], n, horizon)
