"""A convex constraint with very many rows, stated through the few tangents that matter."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import SolverError
from irl_cvx.mdp.arrays import Floats, Indices, largest
from irl_cvx.modeling.derivatives import Point, Tape
from irl_cvx.modeling.oracles import Computed
from irl_cvx.tolerances import NOISE, ROUNDING

CUTS_PER_ROUND = 200
_IDLE_ROUNDS = 3
_STEEP = 1e3


class Envelope:
    """``function <= bound``, where each *cut* holds a tangent of one entry of the function.

    An affine entry is its own tangent, so lazy rows are a case of this. Cuts never exceed the
    function, so a program that states them is a relaxation, and its value a bound.

    Parameters
    ----------
    constraint : cvxpy.Constraint
        The one that it stands in for.
    function : cvxpy.Expression
        Convex. For an equality, its excess on one side and then on the other.
    bound : cvxpy.Variable or None
        Stands for the function elsewhere in the program: entry by entry, or if it is a scalar,
        for the largest entry. None is a bound of 0.
    start : mapping
        Where the first tangents are taken. Variables that it lacks are 0.
    tolerance : float
    """

    def __init__(
        self,
        constraint: cp.Constraint,
        function: cp.Expression,
        bound: cp.Variable | None,
        start: Point,
        tolerance: float,
    ) -> None:
        self.tape, self.bound, self.tolerance = Tape(function), bound, tolerance
        self.constraint, self._size = constraint, function.size
        self._is_by_entry = bound is not None and bound.ndim > 0
        # A planned expert is optimal only up to rounding, and far from any reward that rounding is
        # all there is to a row. Held exactly, such rows can cut off the true reward, so they get
        # room, as a share of the values that they are differences of.
        self._share = self._room = tolerance / 20_000 * (bound is None)
        self._slip = 0.0  # of an answer that passed, which a later problem must be able to keep
        self._highest = 0.0  # of the values where cuts were taken, whose rounding they still carry
        self._owners: Indices = np.zeros(0, np.intp)
        self._idle, self._offsets, self._points = np.zeros(0), np.zeros(0), np.zeros(0, object)
        self._slopes = sp.csr_array((0, sum(variable.size for variable in self.tape.variables)))
        point = {v.id: start.get(v.id, np.zeros(v.shape)) for v in self.tape.variables}
        values = self.tape.at(point)
        first = np.arange(len(values)) if self._is_by_entry else _worst(values, -np.inf)
        self._cut(first, point, values)

    def state(self) -> cp.Constraint:
        """The cuts so far."""
        self._stated = self._owners, self._points
        limit: Any = self._room if self.bound is None else self.bound
        if self._is_by_entry:
            limit = limit[self._owners]
        self.cuts = self.tape.times(self._slopes) + self._offsets <= limit
        return self.cuts

    def least_bound(self, point: Point) -> Any:
        """The value that `bound` stands for."""
        values = self.tape.at(point)
        return values if self._is_by_entry else values.max()

    def tighten(self, point: Point, *, may_drop: bool, via: Point | None = None) -> bool:
        """Add the cuts that a point breaks most, and say whether the relaxation changed.

        The tangents are taken at `via`, as long as those remove much of the point's excess.
        """
        values, cuts = self.tape.at(point), self._slopes @ self.tape.flat(point) + self._offsets
        scale = largest(values[np.isfinite(values)])
        terms = abs(self._slopes) @ np.abs(self.tape.flat(point)) + np.abs(self._offsets)
        allowed = self.tolerance * max(scale, largest(terms)) + ROUNDING * self._highest
        if np.any(cuts - values[self._owners] > allowed):
            raise SolverError("A tangent lies above its function, whose slopes must be wrong.")
        stated = np.full(len(values), -np.inf)
        np.maximum.at(stated, self._owners, cuts)
        limit = np.broadcast_to(0.0 if self.bound is None else point[self.bound.id], len(values))
        slack, most_room = limit[self._owners] - cuts, self.tolerance * scale / 10
        room = self._share and min(self._share * scale * self.tape.cancellation(), most_room)
        is_too_roomy, room = self._room > 2 * most_room > 0, room or self._room
        noise = max(1.5 * room, NOISE * largest(terms))
        excess = values - np.maximum(stated, limit)
        if self.bound is None:
            # A row that is broken no more than the solver let a stated one be would change nothing.
            is_worse = values > cuts.max(initial=0.0)
            excess = np.where(is_worse & (values > stated + noise), values, 0.0)
        new = _worst(excess, max(noise, self._is_by_entry * excess.mean() / 10))
        if self.bound is None and not (len(new) or is_too_roomy):
            self._slip = max(self._slip, values.max())
        self._room = max(room, min(self._slip, most_room))
        self._idle = np.where(slack > self.tolerance * scale, self._idle + 1, 0)
        if len(new):
            if may_drop:
                self._keep(self._idle < _IDLE_ROUNDS)
            removed = 0.0
            if via is not None:
                self._cut(new, *self._short_of_overflow(via, self.tape.at(via)))
                latest = (self._slopes @ self.tape.flat(point) + self._offsets)[-len(new) :]
                removed = np.maximum(latest - (values - excess)[new], 0.0).sum()
            if removed < excess[new].sum() / 10:
                self.tape.at(point)
                self._cut(new, *self._short_of_overflow(point, values))
        return bool(len(new)) or is_too_roomy

    def loosen(self) -> bool:
        """Give the rows more room, since a solver may have failed for want of an interior."""
        if not 0 < self._share < self.tolerance / 20:
            return False
        growth = min(100, self.tolerance / 10 / self._share)
        self._share, self._room = growth * self._share, growth * self._room
        return True

    def duals(self, of_cuts: Floats) -> Floats:
        """The constraint's dual value, from those of the cuts as they were last stated."""
        by_entry, shape = np.bincount(self._stated[0], of_cuts, self._size), self.constraint.shape
        above, *below = np.moveaxis(by_entry.reshape((*shape, -1), order="F"), -1, 0)
        return np.asarray(above - sum(below))

    def tangents(self, atom: Computed, of_cuts: Floats) -> Iterator[tuple[Any, Any]]:
        """For each point with cuts that bind: the multipliers of an atom's entries, and where."""
        owners, points = self._stated
        for point in {id(point): point for point in points[of_cuts > 0]}.values():
            own = of_cuts * [each is point for each in points]
            self.tape.at(point)
            found = self.tape.adjoints(
                sp.csr_array(np.bincount(owners, own, self._size)[None]), atom
            )
            if id(atom) in found:
                yield np.abs(found[id(atom)].toarray()[0]), self.tape.arguments(atom)[0]

    def _short_of_overflow(self, point: Point, values: Floats) -> tuple[Point, Floats]:
        """A tangent far up an exponential would swamp the program, and a lower one cuts too."""
        while not values.max() < _STEEP:
            half = {v.id: point[v.id] / 2 for v in self.tape.variables}
            lower = self.tape.at(half)
            if np.isfinite(values.max()) and not values.max() / _STEEP > lower.max() > 1:
                return point, self.tape.at(point)
            point, values = half, lower
        return point, values

    def _cut(self, entries: Indices, point: Point, values: Floats) -> None:
        self._highest = max(self._highest, largest(values[np.isfinite(values)]))
        slopes = self.tape.slopes(entries)
        x = self.tape.flat(point)
        offsets = values[entries] - slopes @ x
        offsets[np.abs(offsets) < NOISE * largest(abs(slopes) @ np.abs(x))] = 0.0
        self._slopes = sp.vstack([self._slopes, slopes], "csr")
        self._owners = np.append(self._owners, entries)
        self._offsets = np.append(self._offsets, offsets)
        self._idle = np.append(self._idle, np.zeros(len(entries)))
        self._points = np.append(self._points, np.full(len(entries), point))

    def _keep(self, kept: Any) -> None:
        self._slopes, self._offsets = self._slopes[kept], self._offsets[kept]
        self._owners, self._idle = self._owners[kept], self._idle[kept]
        self._points = self._points[kept]


def _worst(excess: Floats, threshold: float) -> Indices:
    """A round's worth of positions above a threshold: the very worst, and a spread of the others.

    The worst rows are neighbours that say nearly the same, so the spread saves rounds.
    """
    found = np.flatnonzero(excess > threshold)
    if len(found) <= CUTS_PER_ROUND:
        return found
    ranks = np.round(np.linspace(0, 1, CUTS_PER_ROUND) ** 3 * (len(found) - 1)).astype(int)
    return np.asarray(found[np.argsort(-excess[found], kind="stable")[np.unique(ranks)]])
