"""Concave quadratic stand-ins for the log-likelihood, and the search along their steps."""

from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg, splu

from irl_cvx.clock import tick
from irl_cvx.errors import InputError
from irl_cvx.evidence.likelihood import Fit, Implicit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, gram

_MOST_DENSE_FEATURES = 200
_FEWEST_ROWS_FOR_GRAM = 2000
_MOST_HALVINGS = 50
_MOST_GRADIENT_STEPS = 1000
_SAFE_MOVE = 0.01  # of a log-probability: the expansion is then exact to rounding


class Geometry:
    """What all the expansions of one fit share.

    Attributes
    ----------
    unit : float
        The size of a change in log-likelihood that counts as 1.
    invisible : ndarray, shape (k, m)
        Directions that change no choice, such as a constant. Left empty for very many features.
    is_free : bool
        Whether nothing else bears on a round, so that its optimum solves linear equations.
    """

    def __init__(
        self, likelihood: LogLikelihood, weights: cp.Variable, origin: Fit, *, is_free: bool = False
    ) -> None:
        self.likelihood, self.weights, self.is_free = likelihood, weights, is_free
        self.sizes, self.relevant = likelihood.sizes, likelihood.is_relevant
        self.unit = max(likelihood.n_choices / 1e4, min(likelihood.n_choices, 1.0))
        self.is_dense = likelihood.can_factor and weights.size <= _MOST_DENSE_FEATURES
        self.invisible = np.zeros((weights.size, 0))
        if likelihood.can_factor:
            self.invisible = likelihood.invisible(origin, self.relevant)


class Expansion:
    """The log-likelihood less its penalty, to second order around some weights, made concave.

    Its value and gradient there are exact, so weights that a round leaves in place are stationary
    for the true problem. Its curvature only decides how fast they are reached. `stride` is a
    guess at the step's length under that curvature, and `damping` is added to every outcome's.

    Attributes
    ----------
    expression : cvxpy.Expression
    constraints : list of cvxpy.Constraint
    information : ndarray, shape (n,)
        A bound on the likelihood's own curvature in each outcome's log-probability.
    """

    def __init__(
        self, centre: Fit, geometry: Geometry, penalty: float, stride: float, damping: float
    ) -> None:
        self.centre, self._geometry = centre, geometry
        self._ridge = np.sqrt(penalty) * geometry.sizes
        counts, is_watched = geometry.likelihood.counts, geometry.likelihood.is_watched
        # Floors keep a step finite where a choice has become very unlikely, or was never watched.
        self._floor = (
            geometry.unit * (np.where(is_watched, 1e-9, 1e-6) + damping) * geometry.relevant
        )
        least = np.maximum(centre.expected_counts / 4, counts / 1000)
        self.information = np.maximum(centre.flow, least)
        self._curvature = self.information + self._floor
        step = geometry.weights - centre.weights
        self.constraints: list[cp.Constraint] = []
        self._change: cp.Variable | None = None
        gain = self._in_weights(step) if geometry.is_dense else self._through_values(step, stride)
        self.expression = self._value(centre) + gain

    def _value(self, fit: Fit) -> float:
        return fit.log_likelihood - float(np.sum((self._ridge * fit.weights) ** 2)) / 2

    def _in_weights(self, step: cp.Expression) -> cp.Expression:
        """The exact Hessian, with its eigenvalues kept from 0 relative to a concave bound."""
        geometry = self._geometry
        anchors = np.linalg.qr(geometry.invisible * geometry.sizes[:, None])[0].T * geometry.sizes
        extra = np.vstack([np.diag(self._ridge), np.sqrt(1e-5 * geometry.unit) * anchors])
        bound, hessian, slope = self._by_gram(extra) or self._by_qr(extra)
        eigenvalues, axes = np.linalg.eigh(hessian)
        stretch = np.sqrt(np.clip(np.abs(eigenvalues), 0.05, 1.0))
        self._root = stretch[:, None] * (axes.T @ bound)
        target = slope @ axes / stretch
        miss = _squares(self._root @ step - target, float(np.linalg.norm(target)))
        return (target @ target - miss) / 2

    def _by_qr(self, extra: Floats) -> tuple[Floats, Floats, Floats]:
        """A root R of the bound, then minus the Hessian and the gradient in ``R @ step``."""
        centre, rows = self.centre, self._geometry.relevant
        roots = np.sqrt(self._curvature[rows])
        basis, bound = np.linalg.qr(np.vstack([centre.scores[rows] * roots[:, None], extra]))
        shares = np.append((centre.flow + self._floor)[rows] / roots**2, np.ones(len(extra)))
        pull = np.append(centre.surprise[rows] / roots, -self._ridge * centre.weights)
        return bound, (basis.T * shares) @ basis, pull @ basis[: len(pull)]

    def _by_gram(self, extra: Floats) -> tuple[Floats, Floats, Floats] | None:
        """The same, many times faster for many outcomes, if they are conditioned well enough."""
        centre, rows = self.centre, self._geometry.relevant
        if rows.sum() <= _FEWEST_ROWS_FOR_GRAM:
            return None
        whole = gram(centre.scores, self._curvature * rows) + extra.T @ extra
        norms = np.sqrt(whole.diagonal())
        strengths, axes = np.linalg.eigh(whole / np.outer(norms, norms))
        if strengths[0] <= 1e-10 * strengths[-1]:
            return None
        roots = np.sqrt(strengths)
        inverse = axes / roots / norms[:, None]
        surplus = gram(centre.scores, (self.information - centre.flow) * rows)
        slope = (centre.surprise * rows) @ centre.scores - self._ridge**2 * centre.weights
        hessian = np.eye(len(roots)) - inverse.T @ surplus @ inverse
        return roots[:, None] * axes.T * norms, hessian, slope @ inverse

    def _through_values(self, step: cp.Expression, stride: float) -> cp.Expression:
        """The concave bound itself, kept sparse by variables for the change in the values."""
        centre, geometry, form = self.centre, self._geometry, self.centre.implicit()
        self._anchors = np.hypot(np.sqrt(1e-8 * geometry.unit) * geometry.sizes, self._ridge)
        is_direct = geometry.is_free and geometry.likelihood.fills_in
        if is_direct and (best := self._best_step(form)) is not None:
            self.constraints = [step == best]
            return self.measure(best)[1] / 2 - cp.sum_squares(step - best)
        self._change = change = cp.Variable(len(centre.surprise), name="change in log pi")
        self._unknowns = cp.Variable(max(form.on_unknowns.shape[1], 1), name="v")
        self.constraints = [change == form.on_weights @ step]
        if form.on_unknowns.shape[1]:
            self.constraints = [
                change == form.on_weights @ step + form.on_unknowns @ self._unknowns,
                form.balance @ change == 0,
            ]
        scaled = [cp.multiply(np.sqrt(self._curvature), change), cp.multiply(self._anchors, step)]
        slope = centre.surprise @ change - (self._ridge**2 * centre.weights) @ step
        return slope - _squares(cp.hstack(scaled), stride) / 2

    def _best_step(self, form: Implicit) -> Floats | None:
        """The bound's maximum by conjugate gradients, which suit a graph whose factors fill in."""
        factor = splu(sp.csc_array(form.balance @ form.on_unknowns))
        direct, indirect, balance = form.on_weights, form.on_unknowns, form.balance

        def pull(change: Floats) -> Floats:
            return np.asarray((change - factor.solve(change @ indirect, "T") @ balance) @ direct)

        def bend(step: Floats) -> Floats:
            tick()
            change = direct @ step
            change = change - indirect @ factor.solve(balance @ change)
            return np.asarray(pull(self._curvature * change) + self._anchors**2 * step)

        slope = pull(self.centre.surprise) - self._ridge**2 * self.centre.weights
        diagonal = self._curvature @ direct.power(2) + self._anchors**2
        hessian = LinearOperator((len(slope),) * 2, bend, dtype=float)
        scaling = sp.diags_array(1 / diagonal)
        best, failed = cg(hessian, slope, rtol=1e-8, maxiter=_MOST_GRADIENT_STEPS, M=scaling)
        if not self._ridge.any():
            best -= self._geometry.invisible @ (best @ self._geometry.invisible)
        return None if failed else np.asarray(best)

    def at(self, weights: Floats) -> dict[cp.Variable, Any]:
        """The values of this expansion's variables at some weights."""
        if self._change is None:
            return {self._geometry.weights: weights}
        step = weights - self.centre.weights
        return {
            self._geometry.weights: weights,
            self._change: self.centre.response(step),
            self._unknowns: self.centre.unknowns(step),
        }

    def measure(self, step: Floats) -> tuple[Floats, float]:
        """A step's change in each log-probability, and its squared length under the curvature."""
        change = self.centre.response(step)
        change *= self._geometry.relevant
        if self._geometry.is_dense:
            return change, float(np.sum((self._root @ step) ** 2))
        return change, float(self._curvature @ change**2 + np.sum((self._anchors * step) ** 2))

    def search(
        self, step: Floats, change: Floats, length: float, longest: float
    ) -> tuple[Fit, float]:
        """The first of the step's halvings that surely improves the whole objective, and its share.

        The round's optimum gains at least `length` in the tangent plus all other terms, which
        are concave. So it is enough that the likelihood falls short of its tangent by less.
        The first share tried is `longest`.
        """
        centre, move = self.centre, np.abs(change).max()
        slope = centre.surprise @ change - (self._ridge**2 * centre.weights) @ step
        for share in longest * 0.5 ** np.arange(_MOST_HALVINGS):
            with suppress(InputError):  # at a discount of 1, the values there are infinite
                trial = self._geometry.likelihood.at(centre.weights + share * step, centre)
                shortfall = self._value(centre) + share * slope - self._value(trial)
                if shortfall <= 0.8 * share * length or share * move <= _SAFE_MOVE:
                    return trial, share
        return centre, 0.0


def _squares(entries: cp.Expression, length: float) -> cp.Expression:
    """``|entries|^2``, in a cone that is well conditioned where ``|entries|`` is near `length`."""
    length = max(length, 1.0)
    return length * cp.quad_over_lin(entries, length)
