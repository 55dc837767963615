"""The best return for a reward, and the policy that earns it."""

from functools import reduce
from operator import add
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InputError, IRLError, UnboundedError
from irl_cvx.evidence.episodes import Episodes
from irl_cvx.evidence.joint import joint
from irl_cvx.mdp.arrays import Floats, as_floats, largest, require_number
from irl_cvx.mdp.bellman import Levelled
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.methods.feature_matching import POLICY_ONLY
from irl_cvx.methods.newton import Newton
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.needs import require
from irl_cvx.modeling.oracles import Oracle, computed
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.statement import by_runs
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.tolerances import NOISE


def optimal_return(model: Vocabulary, bonus: Any, temperature: float) -> cp.Expression:
    """The expression behind `Model.optimal_return`."""
    require(model, "demonstration, table", "model.optimal_return")
    require_number("temperature", temperature)
    given, k, point = model.demonstration, model.weights.size, model.weights
    if isinstance(bonus, cp.Expression):
        point = cp.hstack([point, bonus.flatten("C")])
    elif not np.isfinite(bonus := as_floats(bonus, "bonus")).all():
        raise InputError("bonus must hold finite numbers.")

    def at(x: Floats) -> float:
        own = given.by_part(x[k:].reshape(bonus.shape) if len(x) > k else bonus)
        each = zip(given.parts, own, strict=True)
        return sum(part.best_return(x[:k], temperature, paid) for part, paid in each)

    method = OptimalReturn(model, bonus, temperature)
    return computed(point, Oracle("optimal_return", (), at, curvature="convex", method=method))


class OptimalReturn(Method):
    """``start @ v``, where v is at least the maximum of Q in each state, or its soft maximum.

    Those Bellman rows are stated whole, with two exceptions. A large problem with few features
    gets tangents, each from one plan. A soft return that is a term of the objective takes Newton
    steps unless a solver was named, since solvers often fail on many exponential cones.
    """

    def __init__(self, model: Vocabulary, bonus: Any, temperature: float) -> None:
        self.model, self.given, self.temperature = model, model.demonstration, temperature
        self.bonus, self.bonuses = bonus, self.given.by_part(bonus)
        self.has_bonus = isinstance(bonus, cp.Expression) or bonus.ndim > 0 or bonus.any()
        self.needs_steps = bool(temperature) and self.given.is_cut_off

    @property
    def is_one_program(self) -> bool:  # type: ignore[override]
        return not self.needs_steps

    def start(self) -> None:
        loop, given, temperature = self.loop, self.given, self.temperature
        self.rows: list[cp.Constraint] = []
        self.tangents: list[tuple[cp.Expression, Any]] = []
        # Newton's line search is sound only for a term of the objective.
        is_summand = any(part is self.term for _, part in loop.parts(loop.objective))
        is_bounded = len(loop.restrictions_without(self.term)) < len(loop.restrictions)
        self.can_step = bool(temperature) and is_summand and not (is_bounded or self.has_bonus)
        if self.needs_steps and not self.can_step:
            given.require_whole("A soft return with a bonus, or inside another function,")
        suits = not loop.solver if temperature else given.is_large and given.has_few_features
        is_lazy = (suits if loop.lazy is None else loop.lazy) and not loop.whole
        # At a discount of 1 a loop may pay for ever, and the return then has no tangent.
        is_finite = all(part.process.horizon or part.process.discount < 1 for part in given.parts)
        can_cut = is_finite and not (temperature or isinstance(self.bonus, cp.Expression))
        if self.needs_steps or (is_lazy and self.can_step):
            self.value = self._by_steps()
        else:
            stated = self._by_tangents if is_lazy and can_cut else self._by_rows
            self.value = reduce(add, map(stated, given.parts, self.bonuses))

    def build(self) -> Piece:
        return self.value, self.rows

    def _by_steps(self) -> Any:
        slopes, each = zip(*(part.soft(self.temperature) for part in self.given.parts), strict=True)
        steps = _SoftSteps(self.model, joint(list(each)))
        return -self.temperature * steps + np.sum(slopes, axis=0) @ self.model.weights

    def _by_rows(self, part: Episodes, bonus: Any) -> cp.Expression:
        weights, process, levelled = self.model.weights, part.process, Levelled(part.process)
        v = cp.Variable(levelled.size)
        advantages = part.on_weights() @ weights + levelled.shaping @ v + part.paid(bonus)
        if self.temperature:
            self.loop.objective_scale = max(1.0, levelled.horizon / 100)
            sizes = Blocks(process.pair_state).sizes
            advantages = by_runs(cp.log_sum_exp, advantages / self.temperature, sizes)
        self.rows.append(advantages <= 0)
        at_once = part.start @ part.features.per_terminal
        return levelled.mean(process.opening(part.start)) @ v + at_once @ weights

    def _by_tangents(self, part: Episodes, bonus: Floats) -> cp.Expression:
        """The best value from each first state, whose slopes are feature expectations."""
        firsts, guess, plans = np.flatnonzero(part.start), None, dict[bytes, Any]()

        def plan(weights: Floats) -> Any:
            nonlocal guess
            if (key := weights.tobytes()) not in plans:
                size = max(largest(part.features.matrix @ weights), largest(bonus))
                loss = self.loop.tolerance / 10 * size or None
                found = part.plan(weights, 0, bonus, tolerance=loss, guess=guess)
                guess, plans[key] = found.values, (found.probabilities > 0, found.values[firsts])
            return plans[key]

        def slopes(shares: Any, weights: Floats) -> Any:
            return shares @ part.successors(1.0 * plan(weights)[0])[firsts]

        oracle = Oracle("the best values", firsts.shape, lambda w: plan(w)[1], slopes, "convex")
        self.tangents.append((values := computed(self.model.weights, oracle), plan))
        return part.start[firsts] @ values

    def refine(self, answer: Answer) -> bool:
        """Where actions are all but ruled out, only Newton's steps tell if there is a maximum."""
        if not (self.can_step and self.rows) or self.loop.whole:
            return False
        if (
            self.given.best_response(answer.weights, self.temperature).policy.min()
            > 100 * answer.tolerance
        ):
            return False
        self.loop.memory[Newton] = answer.weights
        self.value, self.rows = self._by_steps(), []
        return True

    def recover(self, error: IRLError) -> bool:
        if self.temperature and self.rows and isinstance(error, UnboundedError):
            raise _out_of_reach() from error
        return False

    def report(self, answer: Answer) -> Report:
        given, weights = self.given, answer.weights
        bonuses = given.by_part(answer.evaluate(cp.Constant(0) + self.bonus))
        own = zip(given.parts, bonuses, strict=True)
        plans = [part.plan(weights, self.temperature, bonus) for part, bonus in own]
        policies = [plan.probabilities for plan in plans]
        if self.temperature:
            return self._soft_report(answer, policies, plans[0].values)
        visits = self._multipliers(answer)
        if sum(each.sum() for each in visits) <= np.sqrt(answer.tolerance) * answer.unit:
            return Report(notes=given.notes)  # the solver gave no duals, or the return is not held
        policy = given.behaviour(policies, visits).policy
        if self.has_bonus:
            return Report(policy=given.process.compact(policy), notes=given.notes)
        leads = given.measure(policy).mu - given.mu
        return Report(
            policy=given.process.compact(policy),
            figures={"least_lead": float(leads.min()), "distance": float(np.linalg.norm(leads))},
            headline=[
                "For all weights >= 0 that sum to 1, the policy's return less the expert's is at "
                f"least {leads.min():.4g}."
            ],
            notes=[*given.notes, POLICY_ONLY],
        )

    def _multipliers(self, answer: Answer) -> list[Floats]:
        """Those of the Bellman rows, which are a mixture's visits to each pair, up to a factor."""
        found = [dual for rows in self.rows if (dual := answer.dual(rows)) is not None]
        for part, (values, plan) in zip(self.given.parts, self.tangents, strict=False):
            found.append(np.zeros(part.process.n_pairs))
            start = np.zeros(len(part.start))
            for shares, weights in answer.tangents(values):
                start[part.start > 0] = shares
                found[-1] += part.process.follow(1.0 * plan(weights)[0]).occupancy(start)
        return found

    def _soft_report(self, answer: Answer, policies: list[Floats], values: Floats) -> Report:
        model, given = self.model, self.given
        soft = given.behaviour(policies)
        figures = {"distance": float(np.linalg.norm(soft.mu - given.mu))}
        headline, notes = [], list(given.notes)
        is_plain = self.temperature == 1 and not self.has_bonus
        if is_plain and all(part.expert.has_actions for part in given.parts):
            fit = model.likelihood.at(answer.weights)
            figures["log_likelihood"] = fit.value
            headline, notes = [model.likelihood.scored(fit.value)], [*notes, *fit.caveats()]
        policy = given.process.compact(soft.policy)
        is_whole = given.parts[0].features.mdp is given.mdp
        return Report(
            policy=policy,
            policy_kind="soft",
            figures=figures | ({"converged": not answer.caveats()} if self.rows else {}),
            details={"soft_values": values.reshape(-1, *policy.shape[-2:-1]).squeeze()}
            if is_whole
            else {},
            headline=headline,
            notes=notes,
        )


class _SoftSteps(Newton):
    """Without constraints, the rounds can prove that the objective has no limit."""

    def __repr__(self) -> str:
        return "the soft return"

    def failure(self) -> str:
        if self.limit:
            return super().failure()
        return (
            "These weights are arbitrary: the objective was still rising as they grew, as it does "
            "if the expert is optimal. Bound or penalise them."
        )

    def refine(self, answer: Answer) -> bool:
        again, program, centre = super().refine(answer), self.loop.program, self.centre
        leaves, weights = list[Any](program.root.leaves()), self.model.weights
        others: Any = sum(
            share * node.expression for share, node in leaves if node.term is not self
        )
        if isinstance(others, cp.Expression) and len(program.constraints) == len(
            self.expansion.constraints
        ):
            # Entropy only adds to the best return, so a gain here grows in step with the weights.
            # The other terms are concave, so their slope is taken where it has stopped falling.
            far = 1 / NOISE
            ends = [answer.moved({weights: t * centre.weights}).evaluate(others) for t in (0, far)]
            loss = -sum(share for share, node in leaves if node.term is self) * centre.value
            if (ends[1] - ends[0]) / far > loss + answer.tolerance * max(loss, 1.0):
                raise _out_of_reach()
        return again


def _out_of_reach() -> UnboundedError:
    return UnboundedError(
        "The objective is unbounded: no policy reaches the observed feature expectations. A few "
        "runs can have better luck than any policy expects. Use Likelihood(), which weighs the "
        "choices alone, or subtract a penalty such as cp.sum_squares(model.weights)."
    )
