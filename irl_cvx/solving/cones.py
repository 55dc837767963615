"""A compiled program in one form for every solver, and what a dual vector proves about it.

The form is: minimise ``x P x / 2 + c x`` with ``A x + b`` in a cone. A dual ``z`` with
``P x + c = A' z`` and no gap proves ``x`` optimal. One with ``A' z = 0`` and ``b z < 0`` proves
that there is no ``x``.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]

# Shares of a row's entries that their sum leaves. Bellman rows leave so little past about 0.999.
_NEARLY_CANCELS, _ROUNDING = 5e-4, 1e-9


def largest(values: Any) -> float:
    return float(np.max(np.abs(values), initial=0.0))


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """The rows come constraint by constraint, and the columns variable by variable."""

    P: Any
    c: Vector
    A: Any
    b: Vector
    lower: Vector
    upper: Vector
    constraints: Sequence[cp.Constraint]
    variables: Sequence[cp.Variable]

    @cached_property
    def row_starts(self) -> NDArray[np.intp]:
        sizes = [sum(arg.size for arg in constraint.args) for constraint in self.constraints]
        return np.cumsum([0, *sizes])

    @cached_property
    def column_starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(variable.size for variable in self.variables)])

    @cached_property
    def is_integer(self) -> NDArray[np.bool_]:
        """For each variable, whether any of its entries is an integer."""
        return np.array([bool(v.boolean_idx or v.integer_idx) for v in self.variables], dtype=bool)

    def split(self, rows: Any) -> list[tuple[cp.Constraint, list[Any]]]:
        """Each constraint, with the part of a vector that belongs to each of its arguments."""
        parts = []
        for constraint, start in zip(self.constraints, self.row_starts, strict=False):
            ends = start + np.cumsum([arg.size for arg in constraint.args])
            sliced = zip(constraint.args, ends.tolist(), strict=True)
            parts.append((constraint, [rows[end - arg.size : end] for arg, end in sliced]))
        return parts

    def dual_vector(self, duals: Mapping[int, Any] | None) -> Vector | None:
        """cvxpy's duals in the order of the rows, or None if any is missing."""
        z = np.zeros(len(self.b))
        for constraint, rows in self.split(np.arange(len(z))):
            if (dual := (duals or {}).get(constraint.id)) is None:
                return None
            dual = np.ravel(dual, order="F")
            if len(rows) > 1:  # duals come cone by cone, and rows argument by argument
                rows = [np.hstack([part.reshape(constraint.num_cones(), -1) for part in rows])]
            if dual.size != rows[0].size:
                return None
            if isinstance(constraint, cp.NonNeg):
                dual = np.maximum(dual, 0.0)
            z[rows[0].ravel()] = -dual if isinstance(constraint, cp.Zero) else dual
        return z

    def optimality_error(self, x: Vector, z: Vector, floor: float) -> float:
        """The larger of the relative duality gap and dual residual."""
        curvature = self.P @ x
        residual = curvature + self.c - z @ self.A
        absorbed, bound_term = self._absorbed_by_bounds(residual)
        gap = x @ curvature + self.c @ x + self.b @ z - bound_term
        gap_scale = max(floor, float(np.abs(self.c) @ np.abs(x)), float(abs(x @ curvature)))
        residual_scale = max(
            floor, largest(self.c), largest(curvature), largest(np.abs(z) @ abs(self.A))
        )
        left = residual - absorbed
        worst = np.max([largest(left), self._along_levels(left)])
        return float(np.max([abs(gap) / gap_scale, worst / residual_scale]))

    def _along_levels(self, residual: Vector) -> float:
        """The residual in a constant added to a whole variable, per unit of change in the rows.

        Where such a constant nearly cancels in every row, the optimum may lie very far along it,
        and a slope that is tiny in each entry is then worth much.
        """
        starts, n = self.column_starts, len(residual)
        levels = sp.csc_array((np.ones(n), np.arange(n), starts), (n, len(starts) - 1))
        rows = sp.csr_array(sp.vstack([self.A, self.P]))
        net, gross = (abs(a @ levels).max(axis=0).toarray().ravel() for a in (rows, abs(rows)))
        is_loose = (net < _NEARLY_CANCELS * gross) & (net > _ROUNDING * gross)
        return largest((residual @ levels)[is_loose] / net[is_loose])

    def infeasibility_error(self, z: Vector) -> float:
        """One over the least norm that this ray leaves for a solution."""
        residual = -z @ self.A
        absorbed, bound_term = self._absorbed_by_bounds(residual)
        depth = bound_term - self.b @ z
        is_deep = depth > 1e-12 * (np.abs(self.b) @ np.abs(z))  # more than rounding
        return float(largest(residual - absorbed) / depth) if is_deep else np.inf

    def largest_terms(self, x: Vector) -> Vector:
        """For each constraint, the largest product of a coefficient and an unknown.

        A constant that all entries of a variable share does not count where it cancels.
        """
        starts, entries = self.column_starts, self.A.tocoo()
        middle = (np.maximum.reduceat(x, starts[:-1]) + np.minimum.reduceat(x, starts[:-1])) / 2
        shared = np.repeat(middle, np.diff(starts))
        plain, centred = np.zeros(len(self.b)), np.abs(self.A @ shared)
        np.maximum.at(plain, entries.row, np.abs(entries.data * x[entries.col]))
        np.maximum.at(centred, entries.row, np.abs(entries.data * (x - shared)[entries.col]))
        return self.per_constraint(np.minimum(plain, centred))

    def per_constraint(self, sizes: Vector) -> Vector:
        """The largest of each constraint's rows."""
        return np.asarray(np.maximum.reduceat(np.append(sizes, 0.0), self.row_starts[:-1]))

    def in_units(self, rows: Vector, columns: Vector, objective: float) -> ConeProgram:
        """The same program, with each row, unknown and the objective divided by its unit."""
        per_row, per_column = sp.diags_array(1 / rows), sp.diags_array(columns)
        return ConeProgram(
            per_column @ self.P @ per_column / objective,
            self.c * columns / objective,
            per_row @ self.A @ per_column,
            self.b / rows,
            self.lower / columns,
            self.upper / columns,
            self.constraints,
            self.variables,
        )

    def _absorbed_by_bounds(self, residual: Vector) -> tuple[Vector, float]:
        """The multipliers of variables' own bounds, and their share of the dual objective."""
        bound = np.where(residual > 0, self.lower, self.upper)
        bounded = np.isfinite(bound)
        return np.where(bounded, residual, 0.0), float(residual[bounded] @ bound[bounded])
