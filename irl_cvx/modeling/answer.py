"""One round's solution, and the check of its primal side."""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import ConvergenceWarning, SolverError
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.modeling.envelope import Envelope
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.statement import stated
from irl_cvx.modeling.terms import Term, brief
from irl_cvx.solving.compiled import VALUES_LOCK
from irl_cvx.solving.dispatch import Claim
from irl_cvx.solving.evaluation import value_of, violation_of
from irl_cvx.tolerances import TOLERANCE


class Answer:
    """One round's solution. It keeps its numbers whatever is solved afterwards.

    Attributes
    ----------
    solver : str
    tolerance : float
        Of the check that it passed.
    objective : cvxpy.Expression
    constraints : list of cvxpy.Constraint
        The round's whole program, for `Loop.solve_plain`.
    unit : float
        The objective's natural size, or 1 if that is less. A `value` below the tolerance times
        this cannot be told from 0.
    """

    def __init__(
        self, program: Program, point: dict[int, Any], tolerance: float, solver: str
    ) -> None:
        self._program, self.point, self.tolerance, self.solver = program, point, tolerance, solver
        self.objective, self.constraints = program.objective, program.constraints
        self.unit, self._claimed = 1.0, 0.0
        self._claim: Claim | None = None
        self._owned, self._is_relaxed = program.owned_constraints, False
        self._sizes: dict[int, float] = {}
        self._duals: dict[int, Any] = {}
        self._cut_duals: dict[Envelope, Floats] = {}

    @classmethod
    def claimed(
        cls,
        program: Program,
        owned: list[tuple[Term, cp.Constraint]],
        claim: Claim,
        scale: float,
        tolerance: float,
    ) -> Answer:
        """A solver's claim on the `owned` constraints, which are a relaxation until `restore`."""
        self = cls(program, {v.id: v.value for v in program.variables}, tolerance, claim.solver)
        self._claim, self._owned, self._is_relaxed = claim, owned, bool(program.envelopes)
        self._claimed, self.unit = scale * claim.value, min(1.0, max(scale, 1.0) * claim.unit)
        self._sizes = dict(claim.sizes)
        self._duals = {constraint.id: constraint.dual_value for _, constraint in owned}
        for key, envelope in program.envelopes.items():  # its cuts stood in for that constraint
            self._sizes[key] = self._sizes.get(envelope.cuts.id, 1.0)
            if (duals := envelope.cuts.dual_value) is not None:
                self._cut_duals[envelope], self._duals[key] = duals, envelope.duals(duals)
        return self

    @classmethod
    def computed(cls, program: Program, values: Mapping[Any, Any], tolerance: float) -> Answer:
        """A method's own solution of its program, which must meet the constraints."""
        self = cls(program, {variable.id: x for variable, x in values.items()}, tolerance, "NUMPY")
        self._claimed = self.value
        if flaw := self.adopt({}):
            raise SolverError(f"The step that was computed without a solver fails: {flaw}.")
        return self

    @classmethod
    def placeholder(cls, program: Program) -> Answer:
        """Stands in for a side problem's answer where a program is shown but not solved."""
        return cls(program, {v.id: np.ones(v.shape) for v in program.variables}, TOLERANCE, "none")

    @property
    def weights(self) -> Floats:
        """The weights."""
        return np.array(self.point[self._program.model.weights.id], dtype=float)

    @property
    def direction(self) -> int:
        """A key that answers share if their unknowns differ only by a positive factor."""
        unknown = self.point[self._program.model.unknown.id]
        return hash((np.round(unknown / (largest(unknown) or 1.0), 9) + 0.0).tobytes())

    @property
    def reward(self) -> Floats:
        """The reward, of shape (S,) or (S, A)."""
        return np.asarray(self._program.model.features.reward(self.weights))

    @property
    def value(self) -> float:
        """The objective, recomputed."""
        return float(self.evaluate(self.objective).item())

    def evaluate(self, expression: cp.Expression) -> Floats:
        """The value of an expression at this answer."""
        if self.solver == "none":  # a placeholder's weights may lie where nothing exists
            return np.ones(expression.shape)
        with VALUES_LOCK:
            return np.array(value_of(self._assigned(expression), self.tolerance), dtype=float)

    def dual(self, constraint: cp.Constraint) -> Floats | None:
        """The dual value of one of the round's constraints, if the solver gave one."""
        dual = self._duals.get(constraint.id)
        return None if dual is None else np.array(dual, dtype=float)

    def tangents(self, expression: cp.Expression) -> list[tuple[Floats, Floats]]:
        """Which tangents of a computed expression hold the optimum.

        Each item has a multiplier for every entry, and the point at which they were taken.
        """
        cuts = self._cut_duals.items()
        return [found for envelope, duals in cuts for found in envelope.tangents(expression, duals)]

    def true_at(self, point: dict[int, Any]) -> Answer:
        """An unchecked copy at a point, with the true value of all that stands under tangents."""
        other = copy.copy(self)
        vars(other).update(point=point, _owned=self._program.owned_constraints, _is_relaxed=False)
        return other.moved({})

    def restore(self, point: dict[int, Any], gap: float | None) -> str | None:
        """Become an answer of the true program, or else say why it is none.

        The true value must meet the relaxation's within the tolerance or a relative `gap`. With
        None, it is allowed the rounding of each term, as a solver's claim is.
        """
        other: Answer = self.true_at(point)
        flaw = other._broken_constraint() or other._false_objective(gap)
        if flaw is None:
            vars(self).update(vars(other), _claimed=other.value)
        return flaw

    def adopt(self, changes: Mapping[cp.Variable, Any]) -> str | None:
        """Change some variables, if the answer then still passes its check; or else say why not."""
        other: Answer = self.moved(changes)
        flaw = other._broken_constraint() or other._false_objective(gap=None)
        if flaw is None:
            self.point = other.point
        return flaw

    def adopt_proposal(self, weights: Floats, own: Sequence[cp.Constraint]) -> bool:
        """Take a term's weights, if they break no constraint but that term's own."""
        other: Answer = self.moved(self.following(weights))
        if other._broken_constraint(exempt={constraint.id for constraint in own}):
            return False
        self.point = other.point
        return True

    def moved(self, changes: Mapping[cp.Variable, Any]) -> Answer:
        """A copy with some variables changed, which is not checked."""
        other = copy.copy(self)
        other.point = self.point | {variable.id: value for variable, value in changes.items()}
        envelopes = () if self._is_relaxed else self._program.envelopes.values()
        other.point |= {
            e.bound.id: e.least_bound(other.point) for e in envelopes if e.bound is not None
        }
        return other

    def violation(self) -> float:
        """The most that any of the round's constraints is broken by."""
        with VALUES_LOCK:
            return max(violation_of(self._assigned(c), self.tolerance) for c in self.constraints)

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
        if any(value is None or not np.isfinite(value).all() for value in self.point.values()):
            return "it holds values that are not finite"
        unknown = self._program.model.unknown
        weights = np.array(self.point[unknown.id], dtype=float)
        assert self._claim is not None
        noise = min(100 * self.tolerance, 0.01) * self._claim.unit_of(unknown)
        could_be_noise = np.all(np.abs(weights) <= noise)
        if could_be_noise and self.adopt(self.following(np.zeros_like(weights))) is None:
            return None
        return self.adopt(self.following(weights, exact_only=True))

    def _assigned(self, item: Any) -> Any:
        """An expression or a constraint, once its variables hold this answer's values."""
        model, point = self._program.model, self.point
        for variable in item.variables():
            if variable.id in point:
                variable.save_value(point[variable.id])
            elif (implied := model.implied(variable, point[model.unknown.id])) is not None:
                variable.save_value(implied)
        return item

    def _broken_constraint(self, exempt: Container[int] = ()) -> str | None:
        with VALUES_LOCK:
            for owner, constraint in (each for each in self._owned if each[1].id not in exempt):
                violation = violation_of(self._assigned(constraint), self.tolerance)
                if violation <= self.tolerance * self._sizes.get(constraint.id, 1.0):
                    continue
                sides = (np.nan_to_num(side.value, posinf=0, neginf=0) for side in constraint.args)
                if not violation <= self.tolerance * max(map(largest, sides)):
                    return f"it breaks {brief(owner)} by {violation:.3g}"
        return None

    def _false_objective(self, gap: float | None) -> str | None:
        value, claimed, program = self.value, self._claimed, self._program
        error = abs(value - claimed)
        if error <= max(self.tolerance, gap or 0.0) * max(self.unit, abs(claimed)):
            return None
        # Terms that nearly cancel each carry an error in proportion to their own size.
        terms = (w * self.evaluate(stated(program, n.expression)) for w, n in program.root.leaves())
        if (
            gap is None
            and np.isfinite(value)
            and error <= self.tolerance * sum(map(largest, terms))
        ):
            return None
        return f"its objective is {value:.8g} when recomputed, not the claimed {claimed:.8g}"
