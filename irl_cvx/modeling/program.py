"""One round's convex program, expanded from terms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp

from irl_cvx.errors import InputError
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import (
    Bare,
    Running,
    Sum,
    Summand,
    Term,
    as_term,
    brief,
    identity,
    split,
)
from irl_cvx.modeling.unknowns import Unknowns


@dataclass(eq=False)
class Node:
    """A term as built for one round. `expression` is None for a pure restriction."""

    term: Term
    state: Any
    expression: cp.Expression | None = None
    parts: list[tuple[float, Node]] = field(default_factory=list)
    constraints: list[cp.Constraint] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    is_unnamed: bool = False
    is_a_definition: bool = False

    @property
    def is_a_value(self) -> bool:
        """Whether this is a term with a value of its own, rather than a sum or a constant."""
        has_unknowns = self.expression is not None and bool(self.expression.variables())
        return has_unknowns and not (self.is_unnamed or isinstance(self.term, Sum | Running))

    def descendants(self, weight: float = 1.0) -> Iterator[tuple[float, Node]]:
        """This term and all in its value, with their weights in it."""
        yield weight, self
        for factor, part in self.parts:
            yield from part.descendants(weight * factor)

    def leaves(self) -> Iterator[tuple[float, Node]]:
        """The `descendants` that are values made of no other terms."""
        return ((w, n) for w, n in self.descendants() if not n.parts and n.expression is not None)


class Program:
    """An objective and constraints in cvxpy, each traced to the term that gave it."""

    def __init__(self, model: Unknowns, state_of: Callable[[Term], Any]) -> None:
        self.model, self._state_of = model, state_of
        self.nodes: dict[Hashable, Node] = {}
        self.root: Node

    def assemble(self, objective: Term, restrictions: Sequence[Term], *, define: bool) -> None:
        """Expand the terms; with `define`, also those that define the variables in use."""
        self.root = self.expand(objective)
        for restriction in restrictions:
            self._restrict(restriction)
        n_nodes = 0
        while define and n_nodes < len(self.nodes):
            n_nodes = len(self.nodes)
            for variable in self.variables_so_far():
                for restriction in self.model.definition_of(variable):
                    self.expand(restriction).is_a_definition = True
        self.objective = cp.Constant(0.0) if self.root.expression is None else self.root.expression
        self.owned_constraints = [
            (node.term, constraint)
            for node in self.nodes.values()
            for constraint in node.constraints
        ]
        self.constraints = [constraint for _, constraint in self.owned_constraints]
        self.variables = self.variables_so_far()
        self._require_convex()
        if not any(variable is self.model.unknown for variable in self.variables):
            raise InputError(
                f"Neither {objective} nor any constraint depends on {self.model.when_unused}"
            )

    def expand(self, term: Term) -> Node:
        """Build a term, once however often it appears."""
        key = identity(term)
        if key in self.nodes:
            return self.nodes[key]
        node = self.nodes[key] = Node(term, self._state_of(term))
        value, constraints = (
            (term, ()) if isinstance(term, Sum) else split(term.build(self.model, node.state))
        )
        if isinstance(value, Summand):
            parts = value.parts if isinstance(value, Sum) else ((1.0, as_term(value)),)
            expanded = [(weight, self._expand_scaled(weight, part)) for weight, part in parts]
            node.parts = [(weight, part) for weight, part in expanded if part is not None]
            for _, part in node.parts:  # an expression inside a formula goes by that term's name
                part.is_unnamed = isinstance(part.term, Bare) and not isinstance(term, Sum)
            scaled = [
                part.expression if weight == 1 else weight * part.expression
                for weight, part in node.parts
                if part.expression is not None
            ]
            node.expression = sum(scaled[1:], scaled[0]) if scaled else None
        elif value is not None:
            node.expression = _scalar(term, value)
        for constraint in constraints:
            if isinstance(constraint, cp.Constraint):
                node.constraints.append(constraint)
            elif isinstance(constraint, Report):
                node.reports.append(constraint)
            else:
                self._restrict(as_term(constraint))
        return node

    def _expand_scaled(self, weight: float, term: Term) -> Node | None:
        """A term of weight 0 is dropped, since its cone alone would rule solvers out."""
        return self.expand(term) if weight else None

    def _restrict(self, term: Term) -> None:
        if self.expand(term).expression is not None:
            raise InputError(
                f"{term} is a value, not a constraint. Bound it, as in `{term} <= 1`, or put it "
                "in the objective."
            )

    def variables_so_far(self) -> list[cp.Variable]:
        found = [node.expression for node in self.nodes.values() if node.expression is not None]
        found += [constraint for node in self.nodes.values() for constraint in node.constraints]
        return list({v.id: v for item in found for v in item.variables()}.values())

    def _require_convex(self) -> None:
        for weight, node in self.root.leaves():
            assert node.expression is not None
            if not (weight * node.expression).is_concave():
                raise InputError(
                    f"The objective is maximised, so it must be concave, but {node.term} is "
                    + _wrong_curvature(weight, node.expression)
                )
        for owner, constraint in self.owned_constraints:
            if not constraint.is_dcp():
                raise InputError(
                    f"The constraint {brief(owner)} is not convex by cvxpy's rules (DCP): it must "
                    "be convex <= concave, or affine == affine. For |reward|_1 == 1, use MSet()."
                )

    @property
    def summands(self) -> list[tuple[float, cp.Expression]]:
        return [(weight, node.expression) for weight, node in self.root.leaves()]

    def problem(self, scale: float = 1.0) -> cp.Problem:
        objective = self.objective if scale == 1 else self.objective / scale
        return cp.Problem(cp.Maximize(objective), self.constraints)


def _wrong_curvature(weight: float, expression: cp.Expression) -> str:
    if expression.is_convex():
        return f"convex, with weight {weight:g}. Subtract it instead."
    if expression.is_concave():
        return f"concave, with weight {weight:g}. Add it instead."
    return "neither convex nor concave by cvxpy's rules (DCP). Rewrite it by them."


def _scalar(term: Term, value: Any) -> cp.Expression:
    if isinstance(value, int | float):
        return cp.Constant(float(value))
    if not isinstance(value, cp.Expression):
        raise InputError(
            f"{term} gave {brief(value)}. A term gives a cvxpy expression, a list of constraints, "
            "or both as a pair."
        )
    if value.size != 1:
        what = "The expression" if isinstance(term, Bare) else "The term"
        raise InputError(
            f"{what} {term} has shape {value.shape}, but must be one number. Reduce it, for "
            "example with cp.sum."
        )
    return cp.sum(value) if value.shape else value
