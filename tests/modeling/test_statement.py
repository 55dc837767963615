"""Whatever a user writes, rows and tangents give the optimum of the whole program."""

from functools import cache
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx.modeling.derivatives import Tape
from irl_cvx.modeling.envelope import Envelope
from irl_cvx.modeling.statement import explained
from irl_cvx.objectives import Bounded, ExpertOptimal, Margin
from irl_cvx.plugin import Run
from tests import forced, textbook
from tests.networks import towns

K = 3
KINDS = [
    "policy",
    "counts",
    "horizon",
    "two experts",
    "pool",
    "preferences",
    "partly seen",
    "trips",
]


@cache
def model_of(kind, n_states=24):
    random = np.random.default_rng(0)
    mdp = irl.MDP(textbook.random_problem(0, n_states)[0], 0.9)
    features, truth = random.normal(size=(n_states, K)), np.array([0.8, -0.5, 0.3])
    actions = mdp.plan(features @ truth).actions
    if kind == "trips":
        links = towns.grid(3, 3).query("`from` < to").assign(link=range(12))
        demand = towns.demand_of((0, 8, 4), (0, 7, 2), (1, 8, 2))
        weights = {"time": -1.0, "shade": 0.5, "constant": -0.2}
        network = irl.Network(links)
        return network.model(network.simulate(weights, demand, seed=0), list(weights))
    if kind == "pool":
        other = mdp.replace(discount=0.6)
        second = irl.Model(other, other.plan(features @ truth).actions, features)
        return irl.pool([model_of("policy"), second])
    if kind == "horizon":
        return irl.Model(mdp, mdp.plan(features @ truth, horizon=3).policy, features)
    ordered = np.argsort(features @ truth)
    pairs = [
        ([ordered[b]], [ordered[a]]) for a, b in np.sort(random.choice(n_states, (30, 2))) if a < b
    ]
    experts = {
        "policy": actions,
        "counts": irl.Expert.from_counts(mdp, 5 * np.eye(3)[actions]),
        "two experts": [
            irl.Expert.from_policy(mdp, actions),
            irl.Expert.from_preferences(mdp, pairs),
        ],
        "preferences": irl.Expert.from_preferences(mdp, pairs),
        "partly seen": np.where(np.arange(n_states) % 6, actions, -1),
    }
    return irl.Model(mdp, experts[kind], features)


def random_problem(seed, words):
    """A concave objective and convex constraints, in whichever words the evidence has."""
    random, w = np.random.default_rng(seed), words.weights
    concave = [words.margins, words.state_margins]
    affine = [words.margins] * words.margins.is_affine() + getattr(words, "others", [])

    def pick(options):
        return options[random.integers(len(options))]

    def entries(options):
        x = pick(options)
        return pick([x, 3 * x, x[np.arange(x.size) % 3 > 0], x[: x.size // 2] - 0.1 * w[0]])

    def convex_of(x):
        return pick([cp.pos(0.3 - x), cp.logistic(-x), cp.huber(cp.neg(x), 0.2), cp.exp(-x)])

    def value():
        x = entries(concave + affine)
        loss, prices = convex_of(x), random.random(x.size)
        values = [
            cp.mean(cp.minimum(x, 0.1)),
            prices @ x / x.size,
            cp.min(x),
            -cp.mean(loss),
            -prices @ loss / x.size,
            -cp.sum_squares(cp.pos(0.3 - x)) / x.size,
            -cp.norm2(loss) / np.sqrt(x.size),
            -cp.max(loss),
            -cp.log_sum_exp(-5 * x) / 5,
            cp.sum_smallest(x, 3) / 3,
        ]
        if affine:
            y = entries(affine)
            values += [
                -cp.norm1(y - 0.2) / y.size,
                -cp.norm_inf(y - 0.2),
                -cp.sum_squares(y) / y.size,
            ]
        return pick(values)

    level = cp.Variable()
    x = entries(concave)
    rows = [x >= -0.05, cp.mean(cp.neg(x)) <= 0.01, cp.logistic(-x) <= 0.8, x >= level]
    constraints = [pick(rows), cp.abs(w) <= 1, level <= 1]
    return value() + 0.5 * value() + 0.1 * level - 0.05 * cp.sum_squares(w), constraints


def own_words(model, kind):
    words = SimpleNamespace(weights=model.weights, margins=model.margins)
    words.state_margins = model.state_margins
    if kind in ("policy", "counts", "horizon", "pool"):
        words.others = [-model.advantages, model.values / 10]
    return words


def dense_words(model, kind):
    """The same quantities from matrices. A trip's margin is its least lead over every route."""
    w, own = cp.Variable(K), own_words(model, kind)

    def matrix(expression):
        columns = []
        for model.weights.value in np.eye(K):
            columns.append(expression.value)
        return np.transpose(columns)

    if kind == "trips":
        draws = np.random.default_rng(0).normal(size=(60, K))
        leads = np.unique([model.margin_map.rows(near=x).toarray() for x in draws], axis=0)
        margins = cp.min(cp.vstack([rows @ w for rows in leads]), axis=0)
    else:
        margins = matrix(own.margins) @ w
    blocks = model.rivals.blocks
    least = [cp.min(margins[a : a + n]) for a, n in zip(blocks.starts, blocks.sizes, strict=True)]
    others = [matrix(each) @ w for each in getattr(own, "others", [])]
    return SimpleNamespace(
        weights=w, margins=margins, state_margins=cp.hstack(least), others=others
    )


@pytest.mark.filterwarnings("ignore::irl_cvx.DegenerateRewardWarning")
@pytest.mark.parametrize("draw", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_a_random_problem_has_one_value_however_it_is_stated(kind, draw):
    model, seed = model_of(kind), 100 * KINDS.index(kind) + draw
    problem = random_problem(seed, own_words(model, kind))
    lazy, whole = (forced.solve(model, *problem, lazy=lazy) for lazy in (True, False))
    assert lazy.value == pytest.approx(whole.value, rel=1e-5, abs=3e-6)
    if kind != "partly seen":
        objective, constraints = random_problem(seed, dense_words(model, kind))
        best = cp.Problem(cp.Maximize(objective), constraints).solve("CLARABEL")
        assert (lazy.value, lazy.optimality) == (pytest.approx(best, rel=1e-5, abs=3e-6), "global")


@pytest.mark.parametrize("seed", range(12))
def test_slopes_are_those_of_finite_differences(seed):
    model = model_of("policy")
    tape = Tape(random_problem(seed, own_words(model, "policy"))[0])
    random = np.random.default_rng(seed)
    point, step = ({v.id: random.normal(size=v.shape) for v in tape.variables} for _ in range(2))
    ahead, behind = (tape.at({i: point[i] + h * step[i] for i in point}) for h in (1e-6, -1e-6))
    tape.at(point)
    assert tape.slopes([0]) @ tape.flat(step) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def notes_on(*problem):
    return " ".join(explained(Run(model_of("policy"), *problem, lazy=True).build()))


def test_what_tangents_cannot_state_is_stated_whole_and_explained():
    model = model_of("policy")
    m, box = model.margins, [Bounded(1)]
    assert "log has a restricted domain" in notes_on(cp.sum(cp.log(m + 1)), box)
    assert "does not split" in notes_on(-cp.norm(m, 3), box)
    assert "by tangents" in notes_on(cp.sum(cp.minimum(m, 1)), box)
    assert "rows as they are broken" in notes_on(model.weights[0], [m >= 0, *box])
    values = [forced.solve(model, cp.sum(cp.log(m + 1)), box, lazy=x).value for x in (True, False)]
    assert values[0] == pytest.approx(values[1])


def test_explain_says_how_a_large_problem_will_be_stated():
    world = irl.worlds.block_gridworld(24, 8, seed=0)
    model = irl.Model(world.mdp, world.expert, world.features)
    slack = cp.Variable(model.margins.size, nonneg=True, name="slack")
    by_slack = model.explain(-cp.sum(slack), [model.margins >= 1 - slack])
    assert "stated whole, since slack is a variable for each row" in str(by_slack)
    assert "stated by tangents" in str(model.explain(-cp.sum(cp.pos(1 - model.margins))))
    assert "stated whole" in str(irl.Model(world.mdp, world.expert).explain(Margin(), Bounded(1)))


def test_an_unbounded_early_program_is_no_verdict():
    model = model_of("policy")
    hinge = cp.sum(cp.minimum(model.margins, 1)) - 0.01 * cp.norm1(model.weights)
    lazy, whole = (forced.solve(model, hinge, lazy=lazy) for lazy in (True, False))
    assert "unbounded" in [attempt.status for attempt in lazy.attempts]
    assert np.abs(lazy.weights).max() > 1
    assert lazy.value == pytest.approx(whole.value, rel=1e-5)


def test_true_verdicts_survive():
    model = model_of("policy")
    with pytest.raises(irl.UnboundedError):
        forced.solve(model, cp.sum(model.state_margins), lazy=True)
    with pytest.raises(irl.InfeasibleError):
        forced.solve(model, model.weights[0], [model.margins >= 100, Bounded(1)], lazy=True)


def test_an_exponential_loss_does_not_overflow_in_a_wide_box():
    model = model_of("policy")
    loss = -cp.sum(cp.exp(-model.margins - 2 * model.values[0])) - 0.01 * cp.norm1(model.weights)
    lazy, whole = (forced.solve(model, loss, [Bounded(1e3)], lazy=lazy) for lazy in (True, False))
    assert lazy.value == pytest.approx(whole.value, rel=1e-5, abs=3e-6)


def test_lazy_rows_have_the_duals_of_the_whole_constraint():
    model = model_of("policy")
    floor = model.margins >= 0.001
    runs = [Run(model, -cp.sum_squares(model.weights - 1), floor, lazy=x) for x in (True, False)]
    lazy, whole = (run.run().dual(floor) for run in runs)
    assert whole.max() > 1
    np.testing.assert_allclose(lazy, whole, atol=1e-4 * whole.max())


def test_cuts_follow_a_parameter_that_changes_between_side_problems():
    model, cap = model_of("policy"), cp.Parameter(nonneg=True)
    capped, limits = cp.sum(cp.minimum(model.margins, cap)), [ExpertOptimal(), Bounded(1)]
    run = Run(model, capped, limits, lazy=True)
    for cap.value in (0.01, 0.5, 0.01):
        expected = forced.solve(model, capped, limits, lazy=False).value
        assert run.solve(capped, limits).value == pytest.approx(expected, rel=1e-5)


def test_a_quantity_under_tangents_keeps_its_curvature():
    with pytest.raises(irl.InputError, match="not convex"):
        forced.solve(model_of("policy"), -irl.objectives.L1(), [Margin() <= 1], lazy=True)


def test_the_box_suits_features_in_mixed_units():
    world = irl.worlds.block_gridworld(12, 4, seed=1, discount=0.9)
    plain = world.features.matrix.toarray()

    def capped(model):
        sized = cp.multiply(model.features.sizes, model.weights)
        return cp.mean(cp.minimum(model.margins, 1)) - 0.01 * cp.norm1(sized)

    models = [irl.Model(world.mdp, world.expert, plain * u) for u in (1, np.logspace(-4, 4, 9))]
    values = [forced.solve(model, capped, lazy=True).value for model in models]
    assert values[1] == pytest.approx(values[0], rel=1e-4)


@pytest.mark.slow
def test_rows_leave_room_for_the_rounding_in_a_planned_expert():
    """Its least margin under the true reward is -2e-10, where the values span 65."""
    world = irl.worlds.block_gridworld(128, 16, seed=0)
    model = irl.Model(world.mdp, world.expert, world.features)
    least, w = model.state_margins, model.weights
    found = model.solve(cp.sum(least) - cp.norm1(w), [least >= 0, Bounded(1)])
    truth = world.features.matrix.T @ world.reward
    truth = truth / truth.max()
    assert found.value >= model.rivals.blocks.minimum(model.margins_for(truth)).sum() - truth.sum()


def grid_model(discount, seed, unit=1.0, **options):
    world = irl.worlds.block_gridworld(12, 4, discount=discount, seed=seed, **options)
    return irl.Model(world.mdp, world.expert, unit * world.features.matrix.toarray())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("power", [1.5, 2])
def test_a_bound_with_no_slope_at_the_start_holds_the_first_answers_back(power, seed):
    model = grid_model(0.99, seed)
    problem = -cp.sum(cp.pos(1 - model.margins) ** power), [cp.abs(model.values) <= 5]
    lazy, whole = (forced.solve(model, *problem, lazy=lazy) for lazy in (True, False))
    assert "whole" not in " ".join(explained(Run(model, *problem, lazy=True).build()))
    assert lazy.value == pytest.approx(whole.value, rel=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_entries_that_are_moved_or_scaled_have_the_slopes_of_finite_differences(seed):
    random, x, y = np.random.default_rng(seed), cp.Variable((3, 4)), cp.Variable(4)
    steps = [
        lambda e: e[::-1],
        lambda e: e[[2, 0, 0]],
        lambda e: -e / (1 + random.random(4)),
        lambda e: cp.multiply(random.normal(size=(3, 4)) * (random.random((3, 4)) < 0.7), e),
        lambda e: e + e + y + random.normal(size=4),
        lambda e: cp.hstack([x, np.ones((3, 1)), e])[:, 3:7],
        lambda e: cp.reshape(e.T, (3, 4), order="C"),
        lambda e: cp.pos(e) ** 2.5,
    ]
    expression = x
    for at in random.integers(len(steps), size=5):
        expression = steps[at](expression)
    tape = Tape(expression)
    point, step = ({v.id: random.normal(size=v.shape) for v in tape.variables} for _ in range(2))
    ahead, behind = (tape.at({i: point[i] + h * step[i] for i in point}) for h in (1e-6, -1e-6))
    tape.at(point)
    found = tape.slopes(np.arange(12)) @ tape.flat(step)
    np.testing.assert_allclose(found, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-7)


def test_an_overflow_does_not_hide_a_tangent_that_lies_too_high():
    x = cp.Variable(2)
    envelope = Envelope(cp.exp(x) <= 1, cp.exp(x) - 1, None, {x.id: np.array([1.0, 800.0])}, 1e-6)
    envelope._offsets += 10.0
    with pytest.raises(irl.SolverError, match="tangent lies above"):
        envelope.tighten({x.id: np.ones(2)}, may_drop=False)
