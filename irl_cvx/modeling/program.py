"""One round's convex program, expanded from terms."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.modeling.oracles import Computed, computed_in, methods_in
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.statement import stated
from irl_cvx.modeling.terms import Bare, Comparison, Sum, Term, as_term, brief


@dataclass(eq=False)
class Node:
    """A term as it was written for one round. `expression` is None for a pure restriction.

    A method's `term` is the copy that this loop runs.
    """

    term: Term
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
        is_anonymous = self.is_unnamed or self.term.takes_rounds or isinstance(self.term, Sum)
        return has_unknowns and not is_anonymous

    def descendants(self, weight: float = 1.0) -> Iterator[tuple[float, Node]]:
        """This term and all in its value, with their weights in it."""
        yield weight, self
        for factor, part in self.parts:
            yield from part.descendants(weight * factor)

    def leaves(self) -> Iterator[tuple[float, Node]]:
        """The `descendants` that are values made of no other terms."""
        return ((w, n) for w, n in self.descendants() if not n.parts and n.expression is not None)


class Program:
    """An objective and constraints in cvxpy, each traced to the term that gave it.

    Attributes
    ----------
    nodes : dict
        The terms as they were written.
    objective, constraints, variables
        The same as they are stated. A constraint that has one of the `envelopes` is still the
        true one, and only `problem` puts cuts in its place.
    lazy : bool or None
        Whether to use rows and tangents wherever they can serve. None lets the size decide.
    notes : list of tuple
        Each item whose form was decided, and how. Printing a large item is slow, so that waits.
    """

    def __init__(self, loop: Any) -> None:
        self.model, self.loop, self.lazy = loop.model, loop, False if loop.whole else loop.lazy
        self.nodes: dict[Hashable, Node] = {}
        self.notes: list[tuple[Any, str]] = []
        self.root: Node

    def assemble(self, objective: Term, restrictions: Sequence[Term], *, define: bool) -> None:
        """Expand and state the terms. Without `define`, their own variables stay undefined."""
        self.root = self.expand(objective)
        for restriction in restrictions:
            self._restrict(restriction)
        self._require_concave()
        given = {} if define else _variables(self.written)
        self.objective = stated(self, self.expression(objective))
        owned: dict[int, tuple[Term, cp.Constraint]] = {}
        n_known = -1
        while n_known < len(self.nodes) + len(owned):
            n_known = len(self.nodes) + len(owned)
            for node in list(self.nodes.values()):
                owned |= {c.id: self._owned(node, c) for c in node.constraints if c.id not in owned}
            variables = _variables([self.objective, *(each for _, each in owned.values())])
            for variable in (v for v in variables.values() if v.id not in given):
                if (envelope := self.loop.envelopes.get(variable.id)) is not None:
                    owned.setdefault(envelope.constraint.id, (objective, envelope.constraint))
                for restriction in self.model.definition_of(variable):
                    self.expand(restriction).is_a_definition = True
        self.owned_constraints, self.variables = list(owned.values()), list(variables.values())
        self.constraints = [constraint for _, constraint in self.owned_constraints]
        self.envelopes = {
            c.id: self.loop.envelopes[c.id] for c in self.constraints if computed_in(c)
        }
        if self.model.unknown.id not in variables:
            raise InputError(
                f"Neither {objective} nor any constraint depends on {self.model.when_unused}"
            )

    def expand(self, term: Term) -> Node:
        """Build a term, once however often it appears."""
        if (key := term.identity()) in self.nodes:
            return self.nodes[key]
        node = self.nodes[key] = Node(self.loop.running(term))
        if isinstance(term, Comparison):
            node.constraints.append(term.of(*map(self.expression, (term.left, term.right))))
            return node
        value, constraints = self.loop.formulation(node.term)
        if isinstance(value, Term):
            parts = value.parts if isinstance(value, Sum) else ((1.0, value),)
            # A term of weight 0 is dropped, since its cone alone would rule solvers out.
            node.parts = [(weight, self.expand(part)) for weight, part in parts if weight]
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
            if isinstance(value, Computed):
                node.parts = [(1.0, self.expand(method)) for method in methods_in(value)]
        for constraint in constraints:
            if isinstance(constraint, cp.Constraint):
                node.constraints.append(constraint)
            elif isinstance(constraint, Report):
                node.reports.append(constraint)
            else:
                self._restrict(as_term(constraint))
        return node

    def expression(self, term: Term) -> cp.Expression:
        """A term's value as it was written. The term joins the problem."""
        expression = self.expand(term).expression
        return cp.Constant(0.0) if expression is None else expression

    @property
    def written(self) -> list[Any]:
        """The expressions and constraints of the terms that have been expanded so far."""
        found = [node.expression for node in self.nodes.values() if node.expression is not None]
        return found + [each for node in self.nodes.values() for each in node.constraints]

    def _restrict(self, term: Term) -> None:
        if self.expand(term).expression is not None:
            raise InputError(
                f"{term} is a value, not a constraint. Bound it, as in `{term} <= 1`, or put it "
                "in the objective."
            )

    def _require_concave(self) -> None:
        for weight, node in reversed(list(self.root.descendants())):  # a part before its sum
            value = None if node.is_unnamed else node.expression
            if value is not None and not (value.is_concave() if weight > 0 else value.is_convex()):
                raise InputError(
                    f"The objective is maximised, so it must be concave, but {node.term} is "
                    + _wrong_curvature(weight, value)
                )

    def _owned(self, node: Node, constraint: cp.Constraint) -> tuple[Term, cp.Constraint]:
        if not constraint.is_dcp():
            raise InputError(
                f"The constraint {brief(node.term)} is not convex by cvxpy's rules (DCP): it must "
                "be convex <= concave, or affine == affine. For |reward|_1 == 1, use MSet()."
            )
        return node.term, stated(self, constraint)

    @property
    def region(self) -> dict[Computed, list[Any]]:
        """The oracles that exist only in a cone, each with the rows found so far to bound it."""
        atoms = (atom for each in self.constraints for atom in computed_in(each))
        return {atom: self.loop.memory.get(atom, []) for atom in atoms if atom.oracle.outside}

    def relaxed(self) -> list[tuple[Term, cp.Constraint]]:
        """The `owned_constraints`, with each envelope's cuts in place of its constraint."""
        cuts = {key: envelope.state() for key, envelope in self.envelopes.items()}
        inside = [np.array(rows) @ atom.args[0] >= 0 for atom, rows in self.region.items() if rows]
        owned = [(owner, cuts.get(each.id, each)) for owner, each in self.owned_constraints]
        return owned + [(Bare(each), each) for each in inside]

    def problem(self) -> cp.Problem:
        return cp.Problem(cp.Maximize(self.objective), [each for _, each in self.relaxed()])


def _variables(items: Sequence[Any]) -> dict[int, cp.Variable]:
    return {variable.id: variable for item in items for variable in item.variables()}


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
