"""One round's solution, and the check of its primal side."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import ConvergenceWarning
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import brief
from irl_cvx.solving.compiled import VALUES_LOCK
from irl_cvx.solving.dispatch import Claim
from irl_cvx.solving.evaluation import value_of, violation_of


class Answer:
    """One round's solution. It keeps its numbers whatever is solved afterwards.

    Attributes
    ----------
    solver : str
    objective : cvxpy.Expression
    constraints : list of cvxpy.Constraint
        The round's whole program, for `Loop.solve_plain`.
    unit : float
        The objective's natural size, or 1 if that is less. A `value` below the tolerance times
        this cannot be told from 0.
    """

    def __init__(
        self,
        program: Program,
        claim: Claim | None,
        scale: float,
        tolerance: float,
        origins: dict[int, str],
    ) -> None:
        self._program, self._claim = program, claim
        self._tolerance, self._origins = tolerance, origins
        self.objective, self.constraints = program.objective, program.constraints
        self.solver, self._claimed = (claim.solver, scale * claim.value) if claim else ("none", 0.0)
        self.unit = min(1.0, max(scale, 1.0) * claim.rescale.units.objective) if claim else 1.0
        self._values = {variable.id: variable.value for variable in program.variables}
        self._duals = {constraint.id: constraint.dual_value for constraint in self.constraints}

    @classmethod
    def placeholder(cls, program: Program) -> Answer:
        """Stands in for a side problem's answer where a program is shown but not solved."""
        answer = cls(program, None, 1.0, np.nan, {})
        answer._values = {variable.id: np.ones(variable.shape) for variable in program.variables}
        return answer

    @property
    def weights(self) -> Floats:
        """The weights."""
        return np.array(self._values[self._program.model.weights.id], dtype=float)

    @property
    def _point(self) -> Floats:
        return np.array(self._values[self._program.model.unknown.id], dtype=float)

    @property
    def reward(self) -> Floats:
        """The reward, of shape (S,) or (S, A)."""
        return self._program.model.features.reward(self.weights)

    @property
    def value(self) -> float:
        """The objective, recomputed."""
        return float(self.evaluate(self.objective).item())

    def evaluate(self, expression: cp.Expression) -> Floats:
        """The value of an expression at this answer."""
        with VALUES_LOCK:
            self._assign(expression, self._values)
            return np.array(value_of(expression, self._tolerance), dtype=float)

    def dual(self, constraint: cp.Constraint) -> Floats | None:
        """The dual value of one of the round's constraints, if the solver gave one."""
        dual = self._duals.get(constraint.id)
        return None if dual is None else np.array(dual, dtype=float)

    def adopt(self, changes: Mapping[cp.Variable, Any]) -> str | None:
        """Change some variables, if the answer then still passes its check; or else say why not."""
        values = self._values | {variable.id: value for variable, value in changes.items()}
        with VALUES_LOCK:
            flaw = self._broken_constraint(values, ()) or self._false_objective(values)
        if flaw is None:
            self._values = values
        return flaw

    def moved(self, changes: Mapping[cp.Variable, Any]) -> Answer:
        """A copy with some variables changed, which is not checked."""
        other = copy.copy(self)
        other._values = self._values | {v.id: x for v, x in changes.items()}  # noqa: SLF001
        return other

    def violation(self) -> float:
        """The most that any of the round's constraints is broken by."""
        with VALUES_LOCK:
            for constraint in self.constraints:
                self._assign(constraint, self._values)
            return max(float(violation_of(each, self._tolerance)) for each in self.constraints)

    def adopt_proposal(self, weights: Floats, own: Sequence[cp.Constraint]) -> bool:
        """Take a term's weights, if they break no constraint but that term's own."""
        values = self._values | {v.id: value for v, value in self.following(weights).items()}
        with VALUES_LOCK:
            if self._broken_constraint(values, own):
                return False
        self._values, self.solver = values, self._origins.get(_direction_key(weights), self.solver)
        return True

    def record_origin(self) -> None:
        """Remember who gave these weights, in case a term returns them after later rounds."""
        self._origins[_direction_key(self._point)] = self.solver

    def caveats(self) -> list[Report]:
        """What the result must say if the objective only approaches its maximum."""
        # A term that takes rounds states a stand-in, and judges its own convergence.
        is_whole = all(node.term.is_one_program for _, node in self._program.root.leaves())
        is_curved = is_whole and not self.objective.is_qpwa()
        if not (is_curved and self._claim and self._claim.is_never_attained()):
            return []
        warning = ConvergenceWarning(
            "The objective has no maximum: it keeps rising as some weights grow, as a likelihood "
            "does on separable data, so their size is arbitrary. Bound them, or subtract a penalty."
        )
        return [Report(is_local=True, warnings=[warning])]

    def following(self, weights: Floats, *, exact_only: bool = False) -> dict[cp.Variable, Floats]:
        """The weights, with the variables that they determine, as for `Unknowns.implied`."""
        model, variables = self._program.model, self._program.variables
        implied = {v: model.implied(v, weights, exact_only=exact_only) for v in variables}
        return {variable: value for variable, value in implied.items() if value is not None}

    def check(self) -> str | None:
        """Put exact values in place of the solver's, and say what is wrong, if anything."""
        if any(value is None or not np.isfinite(value).all() for value in self._values.values()):
            return "it holds values that are not finite"
        model, weights = self._program.model, self._point
        assert self._claim is not None
        noise = min(100 * self._tolerance, 0.01) * self._claim.rescale.unit_of(model.unknown)
        could_be_noise = np.all(np.abs(weights) <= noise)
        if could_be_noise and self.adopt(self.following(np.zeros_like(weights))) is None:
            return None
        return self.adopt(self.following(weights, exact_only=True))

    def _assign(self, node: Any, values: Mapping[int, Any]) -> None:
        model = self._program.model
        for variable in node.variables():
            if variable.id in values:
                variable.save_value(values[variable.id])
            elif (implied := model.implied(variable, values[model.unknown.id])) is not None:
                variable.save_value(implied)

    def _broken_constraint(
        self, values: Mapping[int, Any], exempt: Sequence[cp.Constraint]
    ) -> str | None:
        skipped = {constraint.id for constraint in exempt}
        for owner, constraint in self._program.owned_constraints:
            if constraint.id in skipped:
                continue
            self._assign(constraint, values)
            violation = violation_of(constraint, self._tolerance)
            size = self._claim.rescale.sizes.get(constraint.id, 1.0) if self._claim else 1.0
            if violation <= self._tolerance * size:
                continue
            sides = (np.nan_to_num(side.value, posinf=0, neginf=0) for side in constraint.args)
            if not violation <= self._tolerance * max(map(largest, sides)):
                return f"it breaks {brief(owner)} by {violation:.3g}"
        return None

    def _false_objective(self, values: Mapping[int, Any]) -> str | None:
        self._assign(self.objective, values)
        value = float(np.asarray(value_of(self.objective, self._tolerance)).item())
        error = abs(value - self._claimed)
        if error <= self._tolerance * max(self.unit, abs(self._claimed)):
            return None
        # Terms that nearly cancel each carry an error in proportion to their own size.
        summands = self._program.summands
        size = sum(largest(weight * value_of(part, self._tolerance)) for weight, part in summands)
        if np.isfinite(value) and error <= self._tolerance * size:
            return None
        return f"its objective is {value:.8g} when recomputed, not the claimed {self._claimed:.8g}"


def _direction_key(weights: Floats) -> int:
    """Equal for weights that differ by a positive factor, as a term's rescaled ones do."""
    return hash((np.round(weights / (largest(weights) or 1.0), 9) + 0.0).tobytes())
