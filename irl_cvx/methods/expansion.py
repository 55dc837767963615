"""Concave quadratic stand-ins for a smooth function: dense in the weights, or sparse in values.

Their value and gradient are exact, so weights that a round leaves in place are stationary for the
true problem. Their curvature only decides how fast those are reached.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg import cho_solve, cholesky, eigh, null_space, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg, gmres, splu

from irl_cvx.clock import tick
from irl_cvx.evidence.smooth import Point, SparseCurvature
from irl_cvx.mdp.arrays import Floats
from irl_cvx.methods.null_space import FLAT
from irl_cvx.methods.other_terms import OtherTerms
from irl_cvx.tolerances import ROUNDING


class DenseExpansion:
    """The exact Hessian, made negative definite, and less `extra`, as k x k data.

    Far from the maximum the Hessian misleads, so its expectation stands in unless `is_near`.

    Attributes
    ----------
    expression : cvxpy.Expression
    constraints : list of cvxpy.Constraint
    """

    def __init__(self, centre: Point, extra: Any, weights: cp.Variable, is_near: bool) -> None:
        # A whole point can be very large, so this keeps only what it needs of it.
        self._from, self._slope, self._least = centre.weights, centre.gradient, centre.least_share
        self._weights, self._information = weights, centre.information + extra
        curvature = centre.curvature if is_near else centre.information
        self._information += np.diag(FLAT * self._information.diagonal())
        self._excess = curvature - centre.information
        self._root = _concave_root(self._information, self._excess, centre.least_share)
        target = solve_triangular(self._root, centre.gradient, trans="T")
        miss = _squares(self._root @ (weights - centre.weights) - target, np.linalg.norm(target))
        self.expression = centre.value + (target @ target - miss) / 2
        self.constraints: list[cp.Constraint] = []

    def length(self, step: Floats) -> float:
        """A step's squared length under the curvature, which is twice what it promises."""
        return float(np.sum((self._root @ step) ** 2))

    def at(self, step: Floats) -> dict[cp.Variable, Floats]:
        """The values of this expansion's variables after a step."""
        return {self._weights: self._from + step}

    def best_step(self, others: OtherTerms) -> tuple[Floats, float] | None:
        """The maximum beside quadratic terms and linear equalities, and its length with them."""
        slope, least = self._slope + others.gradient, self._least
        information = self._information + others.curvature
        if not len(others.gaps):
            is_alone = not others.curvature.nnz
            root = self._root if is_alone else _concave_root(information, self._excess, least)
            step = cho_solve((root, False), slope)
            return step, float(np.sum((root @ step) ** 2))
        units = np.sqrt(information.diagonal())
        rows = others.rows.toarray() / units
        norms = np.linalg.norm(rows, axis=1, keepdims=True).clip(np.finfo(float).tiny)
        onto = np.linalg.lstsq(rows / norms, others.gaps / norms[:, 0], rcond=None)[0] / units
        free = null_space(rows / norms) / units[:, None]
        if not np.allclose(others.rows @ onto, others.gaps):
            return None  # a solver must prove that the equalities conflict
        root = _concave_root(free.T @ information @ free, free.T @ self._excess @ free, least)
        step = cho_solve((root, False), (slope - (information + self._excess) @ onto) @ free)
        return onto + free @ step, np.sum((root @ step) ** 2) + onto @ information @ onto


class SparseExpansion:
    """A concave bound on the Hessian, less the diagonal `extra`, with variables for the values."""

    def __init__(self, centre: Point, extra: Any, weights: cp.Variable, stride: float) -> None:
        form = centre.sparse_curvature()
        assert form is not None
        self._centre, self._weights, self._extra = centre, weights, extra
        self._form: SparseCurvature = form
        step, self._values = weights - centre.weights, cp.Variable(form.on_values.shape[1] or 1)
        change, self.constraints = form.on_weights @ step, list[cp.Constraint]()
        if form.on_values.shape[1]:
            change = change + form.on_values @ self._values
            self.constraints = [form.balance @ change == 0]
        roots = [cp.multiply(np.sqrt(form.shares), change), cp.multiply(np.sqrt(self._extra), step)]
        miss = _squares(cp.hstack(roots), stride)
        self.expression = centre.value + centre.gradient @ step - miss / 2

    @cached_property
    def _factor(self) -> Any:
        return splu(sp.csc_array(self._form.balance @ self._form.on_values))

    def _change_in_values(self, step: Floats) -> Floats:
        unbalanced = self._form.balance @ (self._form.on_weights @ step)
        return np.asarray(-self._factor.solve(unbalanced) if len(unbalanced) else unbalanced)

    def change(self, step: Floats) -> Floats:
        """How a step moves the log-probabilities that have a share in the curvature."""
        form = self._form
        change = form.on_weights @ step + form.on_values @ self._change_in_values(step)
        return np.where(form.shares > 0, change, 0.0)

    def length(self, step: Floats) -> float:
        return float(self._form.shares @ self.change(step) ** 2 + self._extra @ step**2)

    def at(self, step: Floats) -> dict[cp.Variable, Floats]:
        values = {self._values: self._change_in_values(step)} if self.constraints else {}
        return {self._weights: self._centre.weights + step} | values

    def best_step(self, others: OtherTerms) -> tuple[Floats, float] | None:
        """By one sparse factorisation, or by conjugate gradients where that would fill in."""
        slope = self._centre.gradient + others.gradient
        own = sp.diags_array(self._extra) + others.curvature
        solve = self._by_iteration if self._form.fills_in else self._by_factor
        if (step := solve(slope, own, others)) is None:
            return None
        return step, self.length(step) + step @ (others.curvature @ step)

    def _by_factor(self, slope: Floats, own: Any, others: OtherTerms) -> Floats | None:
        """The step's equations are shifted to be quasi-definite, and GMRES undoes the shift."""
        form, k, n = self._form, len(slope), self._form.on_values.shape[1]
        change = sp.hstack([form.on_weights, form.on_values], "csr")
        curvature = change.T @ sp.diags_array(form.shares) @ change
        curvature += sp.block_diag([own, sp.csr_array((n, n))])
        rows = sp.vstack([form.balance @ change, others.rows @ sp.eye_array(k, k + n)])
        system = sp.block_array([[curvature, rows.T], [rows, None]], format="csc")
        right, sizes = np.concatenate([slope, np.zeros(2 * n), others.gaps]), curvature.diagonal()
        sizes[k:] = sizes[k:].sum() / max(n, 1)
        sizes = np.concatenate([sizes, -rows.power(2) @ (1 / sizes)])
        # Without pivoting, a small shift now and then loses all digits. A large one damps the step.
        for shift in (ROUNDING, 1000 * ROUNDING):
            with suppress(ValueError, RuntimeError):  # a pivot is 0
                shifts = sp.diags_array(np.concatenate([np.zeros(k), shift * sizes[k:]]))
                solve = qdldl.Solver(system + shifts).solve
                inverse = LinearOperator(system.shape, solve, dtype=float)
                x = gmres(system, right, rtol=ROUNDING, maxiter=1, M=inverse)[0]
                miss, length = right - system @ x, x[: k + n] @ curvature @ x[: k + n]
                # The second part is the least that is left to gain, which shows a stalled solve.
                error = abs(x @ miss) + miss[:k] @ miss[:k] / sizes[:k].sum()
                if error < length / 5 + ROUNDING and np.allclose(others.rows @ x[:k], others.gaps):
                    return np.asarray(x[:k])
        return None

    def _by_iteration(self, slope: Floats, own: Any, others: OtherTerms) -> Floats | None:
        if len(others.gaps):
            return None
        form = self._form

        def bend(step: Floats) -> Floats:
            tick()
            pull = form.shares * self.change(step)
            pull -= self._factor.solve(pull @ form.on_values, "T") @ form.balance
            return np.asarray(pull @ form.on_weights + own @ step)

        scaling = sp.diags_array(1 / (form.shares @ form.on_weights.power(2) + own.diagonal()))
        curvature = LinearOperator(own.shape, bend, dtype=float)
        step, failed = cg(curvature, slope, rtol=1e-8, maxiter=1000, M=scaling)
        return None if failed else np.asarray(step)


def _concave_root(information: Floats, excess: Floats, least: float) -> Floats:
    """Cholesky's factor of ``information + excess``, with its eigenvalues made positive."""
    root = cholesky(information)
    if not excess.any():
        return np.asarray(root)
    relative = solve_triangular(root, solve_triangular(root, excess, trans="T").T, trans="T")
    strengths, axes = eigh(relative)
    square_root = np.sqrt(np.abs(1 + strengths).clip(least))[:, None] * axes.T @ root
    return np.asarray(np.linalg.qr(square_root, "r"))


def _squares(entries: cp.Expression, length: Any) -> cp.Expression:
    """``|entries|^2``, in a cone that is well conditioned where ``|entries|`` is near `length`."""
    length = max(float(length), 1.0)
    return length * cp.quad_over_lin(entries, length)
