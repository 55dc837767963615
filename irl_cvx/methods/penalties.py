"""Penalties that give a likelihood a maximum, and that choose their strength from its fits."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from irl_cvx.errors import IRLError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.mdp.limits import MOST_PAIRS_TO_SEARCH
from irl_cvx.methods.likelihood import MaximumLikelihood
from irl_cvx.methods.polytope import count_rows
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece

_SMALL_PENALTY = 0.01  # a prior under which each feature is worth up to about 10 in log-odds

Penalty = float | Literal["auto"]


def ridge(model: Any, penalty: Penalty, *, optimal: bool = False, max_rounds: int = 200) -> Method:
    """``penalty / 2 * sum_i (w_i max|phi_i|)^2``, to subtract from ``model.log_likelihood``.

    It counts as 0 in the result's value. The other arguments are as for `Likelihood`.
    """
    kind = _Repeating if optimal else _HeldBack if penalty == "auto" else _Ridge
    return kind(model, penalty, max_rounds)


class _Ridge(Method):
    is_one_program = True

    def __init__(self, model: Any, penalty: Penalty, max_rounds: int) -> None:
        self.model, self.penalty, self.max_rounds = model, penalty, max_rounds

    def start(self) -> None:
        self.newton: MaximumLikelihood = self.loop.running(self.model.log_likelihood)
        self.newton.max_rounds, self.newton.name = self.max_rounds, repr(self)
        self.strength = 0.0 if self.penalty == "auto" else float(self.penalty)
        self.newton.penalty += self.strength
        self.fixed: list[cp.Constraint] = []

    def build(self) -> Piece:
        scaled = cp.multiply(self.newton.smooth.sizes, self.model.weights)
        return self.strength / 2 * cp.sum_squares(scaled) if self.strength else 0.0, self.fixed

    def report(self, answer: Answer) -> Report:
        return Report(value=0.0)


class _HeldBack(_Ridge):
    """No penalty, unless there is no maximum, and then only on the directions that have none.

    The others stay where they were best. The penalty is cut until it costs the likelihood less
    than a bit for each direction, so that no feature's unit or outlier decides the fit.
    """

    commits = True

    def start(self) -> None:
        super().start()
        self.found, self.stages = Report(value=0.0), self._stages()
        self.refine(None)

    def refine(self, answer: Answer | None) -> bool:
        penalty = next(self.stages, None)
        if penalty is not None:
            self.newton.penalty = self.strength = penalty
            if answer is not None:
                self.newton.restart()
        return penalty is not None

    def _stages(self) -> Iterator[float]:
        """The penalty of each fit in turn. Each is made before the next is asked for."""
        newton, weights = self.newton, self.model.weights
        yield 0.0
        if newton.outcome == "converged":
            return
        limit, supremum, cause = newton.limit, newton.centre.value, newton.why_no_maximum()
        details = {"limit": newton.for_inference().get("limit")}
        n_flat = weights.size if limit is None else limit.n_directions
        if limit is None:
            newton.point_at(newton.origin)
        elif limit.fixed.shape[0]:
            self.fixed = [limit.fixed @ weights == limit.fixed @ limit.weights]
        # One that would cost the limit thousands of times too much is not worth a fit.
        cost = 0.0 if limit is None else limit.size(newton.smooth.sizes) ** 2 / 2 / max(n_flat, 1)
        penalties = _SMALL_PENALTY * 0.01 ** np.arange(16)
        for penalty in penalties[penalties * cost <= 1000]:
            yield float(penalty)
            if supremum - newton.centre.value <= np.log(2) * max(n_flat, 1):
                break
        where = "every weight" if limit is None else "only the directions in which it has none"
        note = f"Added a penalty of {newton.penalty:g}, because {cause}. It acts on {where}."
        self.found = replace(self.found, details=details, notes=[*self.found.notes, note])

    def report(self, answer: Answer) -> Report:
        return self.found


class _Repeating(_HeldBack):
    """For an expert who may be optimal, whose likelihood is only the way to a reward to plan on.

    If the plan misses some choice, the penalty is cut, and then the nearest reward that explains
    every choice is looked for. If there is none, "auto" takes the expert to be noisy after all.
    """

    def _stages(self) -> Iterator[float]:
        newton, margins, tried = self.newton, self.model.margin_map, {}
        is_small = margins.is_linear or count_rows(self.model) <= MOST_PAIRS_TO_SEARCH
        may_repeat = is_small and not len(margins.ties)
        first = _SMALL_PENALTY if self.penalty == "auto" else self.penalty
        newton.is_planned = True
        for penalty in first * 0.01 ** np.arange(4 if may_repeat and first else 1):
            yield float(penalty)
            tried[newton.penalty] = self._agreement(newton.centre.weights)
            if tried[newton.penalty] == 1:
                return
        if may_repeat and (weights := self._nearest_explanation()) is not None:
            self.fixed = [self.model.weights == weights]
            newton.point_at(weights)
            yield newton.penalty
        elif self.penalty == "auto":
            note = "Took the expert to be noisy: no reward was found that explains every choice."
            self.found, newton.is_planned = replace(self.found, notes=[note]), False
            yield from super()._stages()
        elif (best := max(tried, key=tried.__getitem__)) != newton.penalty:
            yield best

    def _agreement(self, weights: Floats) -> float:
        """The share of the choices that are optimal for these weights."""
        contests = self.model.margin_map.contests
        is_wrong = contests.losses(weights) > self.loop.tolerance * contests.scale(weights)
        counts = contests.rivals.count[contests.rivals.blocks.starts]
        return 1 - float(counts @ is_wrong / self.newton.smooth.n_choices)

    def _nearest_explanation(self) -> Floats | None:
        """The nearest weights that give each choice a lead, unless another term has a say."""
        model, newton = self.model, self.newton
        if any(node.term not in (self, newton) for _, node in self.loop.program.root.leaves()):
            return None
        others = self.loop.restrictions_without(newton.term)
        moves = cp.multiply(newton.smooth.sizes, model.weights - newton.centre.weights)
        for lead in (1.0, 0.001) if others else (1.0,):  # a constraint may bound the scale
            with suppress(IRLError):
                leads = model.margins[~model.rivals.twin] >= lead
                weights = self.loop.solve(-cp.norm1(moves), [leads, *others]).weights
                if self._agreement(newton.smooth.at(weights).weights) == 1:
                    return weights
            self.loop.check_clock()
        return None

    def report(self, answer: Answer) -> Report:
        if not self.newton.is_planned:
            return self.found
        agreement = self._agreement(answer.weights)
        why = (
            "Took the expert to be optimal. The likelihood of its choices then has no maximum, so "
            f"a penalty of {self.newton.penalty:g} fixes the reward's scale, and the policy is "
            "its plan."
        )
        return Report(
            value=0.0,
            figures={"agreement": agreement},
            headline=[f"{agreement:.1%} of the expert's choices are optimal for this reward."],
            notes=[why],
            is_local=bool(self.fixed),
        )
