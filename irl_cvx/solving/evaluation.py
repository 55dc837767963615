"""Values and violations of cvxpy objects, at a point that is feasible only to a tolerance."""

from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.solving.cones import largest


def value_of(expression: cp.Expression, tolerance: float) -> Any:
    """The value, where an argument that rounding took below its atom's domain counts as 0."""
    with np.errstate(all="ignore"):
        value = expression.value
        if value is None or not expression.args or np.isfinite(value).all():
            return value
        arguments = [value_of(arg, tolerance) if arg.args else arg.value for arg in expression.args]
        value = expression.numeric(arguments)
        if np.isfinite(value).all() or expression.is_atom_affine():
            return value
        return expression.numeric(
            [np.where((a < 0) & (a >= -tolerance), 0.0, a) for a in arguments]
        )


def violation_of(constraint: cp.Constraint, tolerance: float) -> float:
    """The most by which any entry is broken."""
    if isinstance(constraint, cp.constraints.Inequality):
        return largest(np.maximum(value_of(constraint.expr, tolerance), 0.0))
    is_set = isinstance(constraint, cp.FiniteSet)  # whose `violation` raises
    return largest(constraint.residual if is_set else constraint.violation())
