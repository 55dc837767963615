import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import linprog

import irl_cvx as irl
from irl_cvx.objectives import Bounded, Center, MSet
from tests.analysis.reward_set.brute_force import KINDS, klein_model, random_case


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("seed", range(3))
def test_the_radius_is_that_of_the_textbook_lp(kind, seed):
    case = random_case(kind, seed)
    result = case.model.solve(Center(), [Bounded(1)])
    ties = np.round(case.pieces[0][case.policy > 0], 12)
    basis = null_space(ties, rcond=1e-9)
    rows = np.vstack([-case.cones[0], np.eye(5), -np.eye(5)]) @ basis
    limits = np.append(np.zeros(len(case.cones[0])), np.ones(10))
    table = np.column_stack([rows, np.linalg.norm(rows, axis=1)])
    expected = -linprog(-np.eye(table.shape[1])[-1], table, limits, bounds=(None, None)).fun
    assert result.value == result.details["radius"] == pytest.approx(expected, abs=1e-6)
    assert (result.details["dimension"], result.optimality) == (basis.shape[1], "global")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_ball_of_a_partly_seen_expert_is_truly_inside(seed):
    case = random_case("partial", seed)
    result = case.model.solve(Center())
    steps = np.random.default_rng(0).normal(size=(200, 5))
    steps *= result.value / np.linalg.norm(steps, axis=1, keepdims=True)
    assert (result.optimality, result.value > 0.01) == ("local", True)
    assert all(case.explains(result.reward + step, 1e-6) for step in steps)


def test_the_centre_of_kleins_grid_has_no_ties():
    result = klein_model().solve("center")
    assert result.certificate.expert_is_optimal
    assert not len(result.certificate.tied_states)
    assert "within Bounded" in result.notes[0]
    assert "Center" in str(klein_model([0]).explain(Center()))


@pytest.mark.parametrize("solver", ["HIGHS", "CLARABEL", "SCS"])
def test_equalities_hidden_in_inequalities_are_found(solver):
    model = klein_model()
    r = model.reward
    hidden = model.solve(Center(), [Bounded(1), r[:3] >= 0, cp.sum(r[:3]) <= 0], solver=solver)
    stated = model.solve(Center(), [Bounded(1), r[:3] == 0])
    assert "flat in 3 of 25" in str(hidden.notes)
    assert not stated.notes
    assert hidden.details["dimension"] == stated.details["dimension"] == 22
    assert hidden.value == pytest.approx(stated.value, abs=1e-5)
    assert stated.value > 0.01


def test_other_constraints_are_met():
    model = klein_model()
    assert np.abs(model.solve(Center(), [MSet()]).reward).sum() == pytest.approx(1, abs=1e-6)
    far = model.solve(Center(), [model.reward[4] >= 5])
    assert far.reward[4] >= 5 + far.value - 1e-6 > 6
    assert model.solve(Center(), [model.reward == np.eye(25)[4]]).details["dimension"] == 0


def test_only_degenerate_rewards_give_a_warning():
    random, mdp = np.random.default_rng(0), irl.worlds.gridworld(8).mdp
    model = irl.Model(mdp, random.integers(4, size=64), random.random((64, 3)))
    with pytest.warns(irl.DegenerateRewardWarning, match="find_conflict"):
        assert model.solve(Center()).value == pytest.approx(0, abs=1e-6)


def test_walls_are_read_from_any_affine_atom(klein):
    w, most = klein.weights, cp.Parameter(value=0.5)
    ceilings = np.append(np.inf, np.ones(24))
    by_atoms = [cp.cumsum(w)[:3] <= most, cp.trace(cp.reshape(w, (5, 5), "C")) >= -1, w <= ceilings]
    by_rows = [np.tri(3, 25) @ w <= 0.5, np.eye(5).ravel() @ w >= -1, np.eye(25)[1:] @ w <= 1]
    found, expected = (
        irl.methods.Polytope(klein, each, np.zeros(25)) for each in (by_atoms, by_rows)
    )
    np.testing.assert_allclose(found.rows, expected.rows)
    np.testing.assert_allclose(found.offsets, expected.offsets)


@pytest.mark.parametrize(("discount", "seed"), [(0.3, 2), (0.3, 3), (0.5, 0), (0.7, 2)])
def test_ties_at_the_level_of_rounding_leave_the_set_its_rewards(discount, seed):
    """Far from every reward, rounding chose the expert's actions, and its rows barely agree."""
    world = irl.worlds.block_gridworld(32, 8, discount=discount, seed=seed)
    model = irl.Model(world.mdp, world.expert, world.features)
    draws = irl.analysis.sample_rewards(model, 10, steps=300, seed=0)
    centre = model.solve(Center())
    assert centre.details["dimension"] > 3
    assert len(np.unique(draws.round(6), axis=0)) == 10
    for weights in (*draws, centre.weights):
        reward = model.features.reward(weights)
        assert np.ptp(reward) > 0.1
        own = world.mdp.evaluate(world.expert.policy, reward)
        np.testing.assert_allclose(own, world.mdp.plan(reward).values, atol=1e-7)
