import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize

import irl_cvx as irl
from benchmarks.experiments.buses import TABLE_IX, bus_model
from irl_cvx import analysis
from irl_cvx.methods import expansion
from irl_cvx.objectives import L1, Bounded, Likelihood
from tests.noisy import Problem, ring

SOLVERS = [name for name in ("CLARABEL", "ECOS", "SCS") if name in irl.available_solvers()]


@pytest.fixture(params=["dense", "sparse"])
def form(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(expansion, "_MOST_DENSE_FEATURES", 0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("row", range(3))
def test_rusts_table(data, row, solver):
    groups, discount, weights, errors = TABLE_IX[row]
    model = bus_model(pd.read_csv(data / "buses" / "panel.csv"), groups, discount)
    result = model.solve(Likelihood(), solver=solver)
    np.testing.assert_allclose(result.weights, weights, atol=5e-4)
    assert result.value == pytest.approx([-163.584, -165.459, -300.250][row], abs=5e-4)
    assert result.optimality == ["global", "global", "local"][row]
    np.testing.assert_allclose(analysis.standard_errors(model, result), errors, atol=1e-3)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("solver", SOLVERS)
def test_it_agrees_with_a_general_optimiser_under_a_penalty_and_a_bound(solver):
    problem = Problem()
    model = problem.watched()
    result = model.solve(Likelihood() - 3 * L1(), [Bounded(0.7)], solver=solver)
    best = minimize(
        lambda w: 3 * np.abs(w).sum() - problem.log_likelihood(model, w),
        [0.5, -0.5],
        bounds=[(-0.7, 0.7)] * 2,
    )
    np.testing.assert_allclose(result.weights, best.x, atol=1e-4)
    assert result.value == pytest.approx(-best.fun, abs=1e-5)
    np.testing.assert_allclose(result.policy, np.exp(problem.log_policy(result.weights)))
    assert "holds the likelihood below" in str(result)


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_free_reward_is_recovered_with_no_constant(solver):
    mdp, reward = Problem().mdp.replace(discount=0.9999), np.arange(6.0) / 2
    model = irl.Model(mdp, irl.soft_plan(mdp, reward).policy)
    result = model.solve(Likelihood(), solver=solver)
    np.testing.assert_allclose(result.reward, reward - reward.mean(), atol=1e-4)
    pinned = model.solve(Likelihood(), [model.reward[0] == 0], solver=solver)
    np.testing.assert_allclose(pinned.reward, reward, atol=1e-4)
    assert "holds the likelihood below" not in str(pinned)


@pytest.mark.parametrize("seed", range(10))
def test_the_penalty_comes_exactly_when_a_linear_program_separates_the_choices(seed):
    random = np.random.default_rng(seed)
    x, choices = random.normal(size=(6, 3)), random.integers(2, size=6)
    signed = x * (2 * choices[:, None] - 1)
    is_separated = linprog(-signed.sum(axis=0), -signed, np.zeros(6), bounds=(-1, 1)).fun < -1e-9
    mdp = irl.MDP(np.full((6, 2, 6), 1 / 6), 0.5)
    model = irl.Model(mdp, choices, np.stack([0 * x, x], axis=1))
    result = model.solve(Likelihood(penalty="auto"))
    assert result.certificate.figures["converged"]
    assert (result.certificate.figures["penalty"] > 0) == is_separated
    assert ("Added a penalty" in str(result)) == is_separated


@pytest.mark.usefixtures("form")
def test_a_choice_never_made_warns_unless_something_holds_its_weight():
    mdp = Problem().mdp
    counts = np.arange(18.0).reshape(6, 3)
    model = irl.Model(mdp, irl.Expert.from_counts(mdp, counts), "actions")
    with pytest.warns(irl.ConvergenceWarning, match="no maximum.*state 0, action 0"):
        assert not model.solve(Likelihood()).certificate.figures["converged"]
    bounded = model.solve(Likelihood(penalty="auto"), [Bounded(2)])
    assert bounded.certificate.figures["penalty"] == 0
    assert model.solve().certificate.figures["penalty"] == 0.01


@pytest.mark.usefixtures("form")
def test_a_discount_of_one_with_features_of_the_next_state():
    mdp = ring(0)
    features = {"step": np.ones((5, 2)), "hill": lambda state, action, to: to == 2}
    reward = irl.Model(mdp, [0] * 5, features).features.reward([-0.6, -1.0])
    model = irl.Model(mdp, irl.soft_plan(mdp, reward).policy, features)
    np.testing.assert_allclose(model.solve(Likelihood()).weights, [-0.6, -1.0], atol=1e-5)
    with pytest.raises(irl.SolverError):
        model.solve(Likelihood(), [model.weights >= -0.1])
    assert "Likelihood" in str(model.explain(Likelihood()))
    with pytest.raises(irl.InputError, match="counts steps"):
        irl.Model(mdp, [0] * 5, {"hill": features["hill"]}).solve(Likelihood(), [Bounded(9)])


def test_a_bound_on_the_likelihood_gives_the_profile_interval():
    problem = Problem()
    model = problem.watched()
    floor = model.solve(Likelihood()).value - 1.92
    upper = model.solve(model.weight("a"), [Likelihood() >= floor]).weights[0]
    profile = minimize(lambda b: -problem.log_likelihood(model, np.append(upper, b)), [0.0])
    assert -profile.fun == pytest.approx(floor, abs=1e-4)
    with pytest.raises(irl.SolverError, match="best log-likelihood"):
        model.solve(model.weight("a"), [Likelihood() >= floor + 5])


def test_a_term_that_grows_along_a_constant_is_never_called_converged():
    model = Problem().watched(features="states")
    with pytest.warns(irl.ConvergenceWarning, match="without limit"):
        model.solve(Likelihood(max_rounds=10) + np.ones(6) @ model.reward)


def test_failures_are_put_in_words():
    problem = Problem()
    with pytest.warns(irl.ConvergenceWarning, match="max_rounds"):
        problem.watched().solve(Likelihood(max_rounds=1))
    with pytest.warns(irl.DegenerateRewardWarning, match="chooses at random"):
        irl.Model(problem.mdp, np.full((6, 3), 1 / 3)).solve(Likelihood())
    with pytest.raises(irl.InputError, match="penalty"):
        Likelihood(penalty="some")


@pytest.mark.parametrize("features", ["states", "actions"])
@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_conjugate_gradients_find_the_solvers_maximum(discount, features, monkeypatch):
    monkeypatch.setattr("irl_cvx.mdp.graph.fills_in", lambda graph: True)
    monkeypatch.setattr("irl_cvx.methods.expansion._MOST_DENSE_FEATURES", 0)
    graph = irl.worlds.random_mdp(30, 3, successors=5, seed=0).mdp
    moves = graph.pair_state, graph.pair_action, graph.continuing
    mdp = irl.MDP.from_pairs(*moves, discount, terminal=np.arange(4))
    policy = irl.soft_plan(mdp, np.random.default_rng(0).normal(-3, 1, 30)).policy
    expert = irl.Expert.from_trajectories(mdp, mdp.simulate(policy, 2000, 50, seed=0))
    model = irl.Model(mdp, expert, features)
    direct, solved = (
        model.solve(Likelihood(penalty=0.01 * (features == "actions")), solver=name)
        for name in (None, "CLARABEL")
    )
    assert direct.value == pytest.approx(solved.value, rel=1e-9)
    np.testing.assert_allclose(direct.weights, solved.weights, atol=1e-4)
