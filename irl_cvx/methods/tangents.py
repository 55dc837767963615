"""Concave margins, such as a lead over the best other route, stated through their tangents.

A part with ``has_concave_margins`` has margins only inside a cone of weights, and its
``region_row(weights)`` is None there, or else a row that those weights break.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, IRLError, SolverError, UnboundedError
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary

_WIDENING = 1e3
_WIDEST_BOX = 1e12
_MOST_STALLS = 2


def has_concave_margins(model: Vocabulary) -> bool:
    return any(part.has_concave_margins for part in model.parts)


def region_row(model: Vocabulary, weights: Floats) -> Floats | None:
    """A row r with ``r @ weights < 0``, and ``r @ w >= 0`` wherever margins exist; or None."""
    rows = (part.region_row(weights) for part in model.parts)
    return next((row for row in rows if row is not None), None)


class Region(Method):
    """The weights stay where the margins exist, by rows that are added as they are broken.

    A round may be unbounded only for want of tangents. It is then solved once in a box, whose
    answer shows the missing ones. The last round never has the box.
    """

    def __init__(self, model: Vocabulary) -> None:
        self.model = model
        self.rows: list[Floats] = []  # the copies in side problems share this list

    @classmethod
    def of(cls, model: Vocabulary, loop: Loop) -> "Region":
        """The one region of a solve."""
        region: Region = loop.memory.setdefault(cls.__name__, cls(model))
        return region

    def start(self) -> None:
        self.is_boxed, self.width, self.n_stalls = False, 1.0, 0
        self.latest: Floats | None = None

    @property
    def constraints(self) -> list[cp.Constraint]:
        return [np.array(self.rows) @ self.model.weights >= 0] if self.rows else []

    def build(self) -> Piece:
        if not self.is_boxed:
            return self.constraints
        weights, reach = self.model.weights, self.width / self.model.features.sizes
        return [*self.constraints, weights <= reach, weights >= -reach]

    def admits(self, answer: Answer) -> bool:
        """Whether margins exist at an answer. If not, a row now cuts it off."""
        row = region_row(self.model, answer.weights)
        if row is None:
            return True
        row = row / largest(row)
        if any(np.allclose(row, other, rtol=1e-12, atol=0) for other in self.rows):
            raise SolverError(
                f"{answer.solver}'s weights lie just outside the region where margins exist. "
                "Try another solver."
            )
        self.rows.append(row)
        return False

    def refine(self, answer: Answer) -> bool:
        was_boxed, self.is_boxed = self.is_boxed, False
        if was_boxed:
            if self.latest is not None and np.allclose(answer.weights, self.latest, 1e-9, 0):
                self.width, self.n_stalls = _WIDENING * self.width, self.n_stalls + 1
            self.latest = answer.weights
        return not self.admits(answer) or was_boxed

    def recover(self, error: IRLError) -> bool:
        if self.is_boxed and isinstance(error, InfeasibleError):
            self.width *= _WIDENING
            if self.width > _WIDEST_BOX:
                raise SolverError("The constraints need huge weights. Rescale them.") from error
            return True
        if self.is_boxed or not isinstance(error, UnboundedError):
            return False
        self.is_boxed = self.n_stalls < _MOST_STALLS
        return self.is_boxed

    def __repr__(self) -> str:
        return "the region where margins exist"


class TangentSum(Method):
    """``sum_g prices[g] * min(cap, the least margin in g)``, with one more tangent each round."""

    def __init__(self, model: Vocabulary, groups: Blocks, prices: Floats, cap: float) -> None:
        self.model, self.groups, self.prices, self.cap = model, groups, prices, cap

    def start(self) -> None:
        shares = self.groups.repeat(self.prices / self.groups.sizes)
        self.slopes, self.heights = [self.model.combined_row(shares)], [0.0]

    def build(self) -> Piece:
        tangents = np.array(self.slopes) @ self.model.weights + np.array(self.heights)
        return cp.min(tangents), [Region.of(self.model, self.loop)]

    def refine(self, answer: Answer) -> bool:
        model, groups, weights = self.model, self.groups, answer.weights
        if region_row(model, weights) is not None:
            return False
        margins = model.margins_for(weights)
        true = np.minimum(groups.minimum(margins), self.cap)
        excess = np.min(np.array(self.slopes) @ weights + self.heights) - self.prices @ true
        rounding = 1e-12 * model.scale_of(weights) * self.prices.sum()
        if excess <= self.loop.tolerance / 10 * (self.prices @ np.abs(true)) + rounding:
            return False
        shares, is_capped = np.zeros(len(margins)), true >= self.cap
        shares[groups.argmin(margins)] = self.prices * ~is_capped
        self.slopes.append(model.combined_row(shares, weights))
        self.heights.append(float(self.prices[is_capped] @ true[is_capped]))
        return True

    def report(self, answer: Answer) -> Report:
        least = self.groups.minimum(self.model.margins_for(answer.weights))
        return Report(value=float(self.prices @ np.minimum(least, self.cap)))

    def __repr__(self) -> str:
        return "the tangents of the sum"


def concave_margins(part: Part) -> cp.Expression:
    """All of a part's margins, for any term to use: a variable that is held below tangents."""
    variable = cp.Variable(len(part.rivals), name="margins")
    part.model.define(
        variable, _BelowTangents(part, variable), value=part.margins_for, is_exact=False
    )
    return cp.minimum(variable, variable)  # so that cvxpy refuses what would need them convex


class _BelowTangents(Method):
    """No margin exceeds a tangent of its own."""

    def __init__(self, part: Any, variable: cp.Variable) -> None:
        self.part, self.variable = part, variable

    def start(self) -> None:
        self.owners = self.part.rivals.positions
        self.matrix = self.part.margin_rows(self.owners).toarray()

    def build(self) -> Piece:
        model = self.part.model
        below = self.variable[self.owners] <= self.matrix @ model.weights
        return [below, Region.of(model, self.loop)]

    def refine(self, answer: Answer) -> bool:
        part, weights = self.part, answer.weights
        if region_row(part.model, weights) is not None:
            return False
        margins, stated = part.margins_for(weights), np.full(self.variable.size, np.inf)
        flaw = answer.adopt({self.variable: margins})
        if flaw is None:
            return False
        np.minimum.at(stated, self.owners, self.matrix @ weights)
        new = np.flatnonzero(stated > margins + 1e-10 * part.scale_of(weights))
        if not len(new):
            raise SolverError(f"With the true margins, {answer.solver}'s answer fails: {flaw}.")
        self.owners = np.append(self.owners, new)
        self.matrix = np.vstack([self.matrix, part.margin_rows(new, weights).toarray()])
        return True

    def __repr__(self) -> str:
        return "the margins' tangents"
