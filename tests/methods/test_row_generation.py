"""Generated rows give the optimum of the program that states them all."""

from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog

import irl_cvx as irl
from irl_cvx.methods import MarginsAtLeast, Method, SumOfMargins
from irl_cvx.modeling.envelope import Envelope
from irl_cvx.modeling.oracles import Oracle, computed
from irl_cvx.objectives import L1, Bounded, ExpertOptimal, MarginL1, Sparsest, StrictMargin
from irl_cvx.plugin import Report
from tests import forced, textbook


@pytest.fixture(params=[True, False], ids=["generated", "whole"])
def solve(request):
    return partial(forced.solve, lazy=request.param)


@pytest.fixture
def case():
    """A model with five features, and its margins as dense rows of shape (state, rival, k)."""
    transitions, _ = textbook.random_problem(0, n_states=60)
    random, mdp = np.random.default_rng(0), irl.MDP(transitions, 0.9)
    features = random.normal(size=(60, 5))
    actions = mdp.plan(features @ random.normal(size=5)).actions
    rows = 0.9 * textbook.papers_rows(transitions, actions, 0.9).reshape(60, 2, 60) @ features
    return irl.Model(mdp, actions, features), rows


@pytest.mark.parametrize("cap", [None, 0.05])
@pytest.mark.parametrize("each_rival", [False, True])
def test_a_priced_and_capped_sum(case, solve, cap, each_rival):
    model, rows = case
    prices = np.random.default_rng(1).uniform(size=120 if each_rival else 60)
    w = cp.Variable(5)
    margins = rows.reshape(120, 5) @ w
    least = margins if each_rival else cp.minimum(rows[:, 0] @ w, rows[:, 1] @ w)
    gain = prices @ (least if cap is None else cp.minimum(least, cap)) - 0.3 * cp.norm1(w)
    best = cp.Problem(cp.Maximize(gain), [margins >= 0, cp.abs(w) <= 1]).solve("CLARABEL")
    lead = SumOfMargins(model, prices, cap=cap, each_rival=each_rival)
    result = solve(model, lead - 0.3 * L1(), [ExpertOptimal(), Bounded(1)])
    assert result.value == pytest.approx(best, rel=1e-5)


def test_floors(case, solve):
    model, rows = case
    w, floors = cp.Variable(5), np.random.default_rng(1).uniform(size=120) / 100
    best = cp.Problem(cp.Minimize(cp.norm1(w)), [rows.reshape(120, 5) @ w >= floors]).solve()
    assert -solve(model, -L1(), [MarginsAtLeast(model, floors)]).value == pytest.approx(
        best, rel=1e-5
    )


def test_a_path_of_penalties(case):
    model, rows = case
    w, price, expected = cp.Variable(5), cp.Parameter(nonneg=True), []
    least = cp.minimum(rows[:, 0] @ w, rows[:, 1] @ w)
    gain = cp.sum(least) / 0.9 - price * cp.norm1(w)
    by_hand = cp.Problem(cp.Maximize(gain), [least >= 0, cp.abs(w) <= 1])
    penalties = np.linspace(0, model.solve(MarginL1()).details["l1_max"], 9)
    for price.value in penalties:
        expected.append(by_hand.solve("HIGHS"))
    np.testing.assert_allclose(irl.analysis.l1_path(model, penalties).values, expected, atol=1e-5)


@pytest.mark.slow
def test_the_sparsest_reward_has_as_few_weights_as_any(case, solve):
    model, rows = case
    margins = rows.reshape(120, 5)

    def has_a_lead(support):
        kept = margins[:, list(support)]
        return linprog(-kept.sum(axis=0), -kept, np.zeros(120), bounds=(-1, 1)).fun < -1e-6

    fewest = next(n for n in range(1, 6) if any(map(has_a_lead, combinations(range(5), n))))
    result = solve(model, Sparsest())
    assert (result.value, result.optimality) == (-fewest, "global")


def test_the_default_leaves_no_tie(case, solve):
    model, rows = case
    assert (rows @ solve(model, StrictMargin()).weights).min() > 1e-5


def test_bad_prices_are_named(klein):
    with pytest.raises(irl.InputError, match="prices must be one number or 25"):
        SumOfMargins(klein, [1, 2])


class Halving(Method):
    def __init__(self, model):
        self.model = model

    def start(self):
        self.floor = 8.0

    def build(self):
        return [self.model.weights[0] >= self.floor]

    def recover(self, error):
        self.floor /= 2
        return True

    def report(self, answer):
        return Report(details={"floor": self.floor})


def test_a_third_partys_method_starts_afresh_in_each_solve(klein):
    method = Halving(klein)
    floors = [klein.solve(-L1(), [method, Bounded(r)]).details["floor"] for r in (1.5, 5)]
    assert floors == [1, 4]


def assert_the_default_earns_the_experts_return_without_scs(world, **options):
    result = irl.Model(world.mdp, world.expert, world.features).solve(**options)
    earned = world.true_return(world.mdp.plan(result.reward).policy)
    assert earned == pytest.approx(world.true_return(world.expert.policy), rel=1e-4)
    assert all(attempt.solver != "SCS" for attempt in result.attempts)


def test_margins_that_fade_to_rounding_leave_the_default_its_answer():
    world = irl.worlds.block_gridworld(32, 8, discount=0.5, seed=4)
    assert_the_default_earns_the_experts_return_without_scs(world)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 3], ids=["huge duals", "circling simplex"])
def test_the_default_gets_past_programs_that_defeat_the_dual_simplex(seed):
    world = irl.worlds.block_gridworld(64, 8, seed=seed)
    assert_the_default_earns_the_experts_return_without_scs(world, time_limit=120)


def cut_at_one_and_tightened_at_zero(claimed):
    """The rows are ``(x, x / 1000)``, and the second one is said to have another slope."""
    x, slopes = cp.Variable(1), np.array([[1.0], [claimed]])
    rows = Oracle("rows", (2,), lambda x: x * [1, 1e-3], lambda shares, _: shares @ slopes)
    excess = computed(x, rows)
    envelope = Envelope(excess <= 0, excess, None, {x.id: np.ones(1)}, 1e-6)
    return envelope.tighten({x.id: np.zeros(1)}, may_drop=False)


def test_a_cut_that_is_off_by_rounding_stands_where_every_row_is_zero():
    assert not cut_at_one_and_tightened_at_zero(1e-3 - 1e-12)


def test_a_cut_with_a_wrong_slope_is_caught():
    with pytest.raises(irl.SolverError, match="slopes must be wrong"):
        cut_at_one_and_tightened_at_zero(0.9e-3)


def test_rows_within_what_the_solver_let_pass_are_not_added_batch_by_batch():
    x, slopes = cp.Variable(1), np.append(-1.0, np.linspace(1e-9, 2e-9, 5000))[:, None]
    rows = Oracle("rows", (5001,), lambda x: slopes @ x, lambda shares, _: shares @ slopes)
    excess = computed(x, rows)
    envelope = Envelope(excess <= 0, excess, None, {x.id: np.ones(1)}, 1e-6)
    assert not envelope.tighten({x.id: np.ones(1)}, may_drop=False)
