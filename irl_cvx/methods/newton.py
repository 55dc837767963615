"""Maximising a smooth function by Newton's method, beside any other terms and constraints."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import ConvergenceWarning, InfeasibleError, InputError, IRLError, SolverError
from irl_cvx.evidence.smooth import Point, Smooth
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.limits import (
    ENTRY_BYTES,
    FEW_ENTRIES,
    FEW_WEIGHTS,
    MOST_DENSE_WEIGHTS,
    require_room,
    room_for,
)
from irl_cvx.methods.expansion import DenseExpansion, SparseExpansion
from irl_cvx.methods.null_space import FLAT, Limit, across, below, involved, orthonormal, scales
from irl_cvx.methods.other_terms import OtherTerms
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.solving.backend import FEW_UNKNOWNS


class Newton(Method):
    """A smooth function of the weights, as a value to maximise or to bound from below.

    Each round states the function's quadratic expansion around the last weights, and a line search
    decides how far to move. The rounds stop after three steps in a row that each promise less
    than the tolerance, or after one such step that hardly changes the reward either. If the
    curvature is then still fading in some direction, there is no maximum.

    Beside quadratic terms and linear equalities, a round is a linear solve, unless a solver was
    named. Weights in ``loop.memory[Newton]`` are a warm start.

    Parameters
    ----------
    model : Model
    smooth : Smooth
    max_rounds : int
    sparse : bool, optional
        Whether rounds are stated through the values. By default, that is for many sparse features.

    Attributes
    ----------
    centre : Point
        The function at the latest weights.
    outcome : {"converged", "no maximum", "out of rounds"} or None
    limit : Limit or None
        What is known if there is no maximum.
    """

    centre: Point
    is_bounded: bool  # whether the function stands in a constraint, under which `best` was reached
    best: float
    penalty = 0.0  # set by a penalty that steers this method, under which there is a maximum

    def __init__(
        self,
        model: Vocabulary,
        smooth: Smooth,
        *,
        max_rounds: int = 200,
        sparse: bool | None = None,
    ) -> None:
        self.model, self.smooth, self.max_rounds, self.sparse = model, smooth, max_rounds, sparse

    def start(self) -> None:
        n = self.smooth.n_choices
        self.unit = max(n / 1e4, min(n, 1.0))  # the change in value that counts as 1
        self.has_edge, self.stride = False, np.sqrt(n)
        self.origin: Any = None
        self._begin()
        if self.origin is None:  # in a dry run, side problems give placeholders
            return
        if self.origin.any() and self.invisible.size:
            with suppress(InputError):  # a loop that the expert never reaches needs them
                self.origin = self.point_at(self._shortest(self.origin)).weights
        self.restart()
        others = self.loop.restrictions_without(self.term)
        self.is_bounded = len(others) < len(self.loop.restrictions)
        self.loop.objective_scale = 1.0 if self.is_bounded else self.unit
        if self.is_bounded:  # an expansion far from the maximum may never reach the bound
            with suppress(InputError):
                self.centre = self.smooth.at(self.loop.solve(self.term, others).weights)
            self.best = self.centre.value

    def restart(self) -> None:
        """Begin again from the centre, since the other terms have changed."""
        # The weights and information of the last quiet steps. A whole point can be very large.
        self.quiet: list[tuple[Floats, Any]] = []
        self.outcome: Literal["converged", "no maximum", "out of rounds"] | None = None
        self.limit: Limit | None = None
        self.rounds, self.damping = 0, 0.0

    def _starts(self) -> Iterator[Floats]:
        """Weights to start from, the best first."""
        smooth, weights = self.smooth, self.model.weights
        if Newton in self.loop.memory:
            yield self.loop.memory[Newton]
        if not self.loop.dry and (pilot := smooth.pilot()):
            side = self.loop.side(Newton(self.model, pilot, max_rounds=20))
            with suppress(InputError):
                found = side.run().weights
                if side.running(side.objective).outcome == "converged":
                    yield found
        yield from smooth.guesses()
        if region := smooth.finite_region():
            on_weights, on_others, limit = region
            inside = on_weights @ weights + on_others @ cp.Variable(on_others.shape[1]) <= limit
            with suppress(InfeasibleError):
                size = cp.sum_squares(cp.multiply(smooth.sizes, weights))
                yield self.loop.solve(-size, [inside]).weights

    def _begin(self) -> None:
        for weights in self._starts():
            try:
                origin = self.smooth.at(weights)
            except InputError:
                continue
            return self._measure(origin)
        if not self.loop.dry:
            raise InputError(
                "A noisy expert needs every loop to be costly, and no weights make it so. "
                + self.smooth.when_infinite
            )

    def _measure(self, origin: Point) -> None:
        """Choose the form of the rounds, and what is added to the curvature of each."""
        self.centre, self.origin = origin, origin.weights
        sizes, k = self.smooth.sizes, len(origin.weights)
        form = origin.sparse_curvature() if self.sparse or k > FEW_WEIGHTS else None
        fits = form is None or (k <= FEW_UNKNOWNS and k * len(form.shares) < room_for(ENTRY_BYTES))
        has_few_entries = form is not None and form.on_weights.nnz <= FEW_ENTRIES * (
            # With a weight for each value, to eliminate the values saves nothing.
            max(k, len(form.shares)) if k >= form.on_values.shape[1] > 0 else k
        )
        self.is_measured = fits or (k <= MOST_DENSE_WEIGHTS and not has_few_entries)
        self.is_dense = not (self.sparse or has_few_entries) and self.is_measured
        typical = self.unit * (sizes if form is None else form.typical_entries()) ** 2
        self.invisible, self.floor = np.zeros((k, 0)), 1e-8 * typical
        self.metric = sp.diags_array(typical)
        if not self.is_measured:
            return
        require_room("Newton's method", k, "features", MOST_DENSE_WEIGHTS, "Use fewer.")
        self.first_information = origin.information
        rounding = FLAT * scales(self.smooth, origin.information)
        # Directions that change nothing, such as a constant, stay put unless another term pulls.
        self.invisible = orthonormal(below(origin.information, np.diag(rounding)))
        anchors = orthonormal(self.invisible / sizes[:, None]) * sizes[:, None]
        self.anchors = 1e-5 * self.unit * anchors @ anchors.T
        if self.is_dense:
            self.floor, self.metric = rounding / 10, origin.information + np.diag(rounding)

    def _shortest(self, weights: Floats) -> Floats:
        return np.asarray(weights - self.invisible @ (weights @ self.invisible))

    def build(self) -> Piece:
        if self.origin is None:
            return -cp.sum_squares(self.model.weights)
        self.solved: tuple[Floats, float] | None = None
        self.expansion: DenseExpansion | SparseExpansion
        if self.is_dense:
            extra = self.anchors + np.diag(self.floor) + self.damping * self.metric
            is_near = self.stride <= 2 or Newton in self.loop.memory  # the last promise was small
            self.expansion = DenseExpansion(self.centre, extra, self.model.weights, is_near)
        else:
            extra = self.floor + self.damping * self.metric.diagonal()
            self.expansion = SparseExpansion(self.centre, extra, self.model.weights, self.stride)
        return self.expansion.expression, self.expansion.constraints

    def solution(self) -> dict[cp.Variable, Any] | None:
        if self.loop.solver or self.is_bounded:
            return None
        self.others = others = OtherTerms(self.loop.program, self, self.centre.weights)
        if others.restrictions or not others.is_quadratic:
            return None
        self.solved = self.expansion.best_step(others)
        if self.solved is None:
            return None
        step, weights = self.solved[0], self.centre.weights
        is_rounding = largest((weights + step) * self.smooth.sizes) <= self.loop.tolerance
        return self.expansion.at(-weights if is_rounding else step)

    def refine(self, answer: Answer) -> bool:
        centre, tolerance = self.centre, self.loop.tolerance
        may_drift = self.invisible.size and not (self.penalty or (self.solved and self.is_dense))
        # With few choices, what changes nothing at the origin may come to matter further on.
        step = answer.weights - centre.weights
        shortest, gain = self._shortest(step), centre.gradient @ step
        is_seen = centre.gradient @ (step - shortest) > abs(gain) / 10 + FLAT * abs(centre.value)
        if may_drift and not is_seen:  # the drift is dropped, unless another term asked for it
            answer.adopt(self.expansion.at(shortest))
            step = answer.weights - centre.weights
        length = self.solved[1] if self.solved else self.expansion.length(step)
        share = self._search(step, length)
        is_quiet = length <= tolerance * self.unit and share == 1 and self.damping <= tolerance
        information = centre.information if is_quiet and self.is_measured else None
        self.quiet = [*self.quiet[-2:], (centre.weights, information)] if is_quiet else []
        self.rounds, self.stride = self.rounds + 1, np.sqrt(length) / 3
        if self.is_dense and (is_seen or self.penalty) and 2 * step @ self.anchors @ step > length:
            self.anchors = self.anchors / 100  # or the rounds would creep against them
        if share < 0.1:  # so much more curvature would have made the step that short
            self.damping += length / share / (step @ (self.metric @ step))
        elif share == 1:
            self.damping /= 10
        self.outcome = "out of rounds" if self.rounds >= self.max_rounds else None
        is_still = largest(step * self.smooth.sizes) <= 10 * tolerance
        if is_quiet and (is_still or len(self.quiet) == 3):
            self.limit = None if self.penalty else self._limit(step)
            self.outcome = "no maximum" if self.limit else "converged"
        self.loop.record(log_likelihood=self.centre.value)
        return self.outcome is None

    def _search(self, step: Floats, length: float) -> float:
        """Move by a share of the step that surely improves the whole objective, and give it.

        The round's optimum gains at least `length` in the tangent plus all other terms, which are
        concave. So it is enough that the function falls short of its tangent by less.
        """
        centre, sizes, slack = self.centre, self.smooth.sizes, self.loop.tolerance * self.unit
        bend = float(step @ (self.others.curvature @ step)) if self.solved else 0.0
        reach = 1000 * (1 + largest(centre.weights * sizes))  # far beyond, plans are all rounding
        share = first = reach / max(largest(step * sizes), reach)
        while share > first * self.loop.tolerance:
            try:
                trial = self.smooth.at(centre.weights + share * step, centre)
            except InputError:  # at a discount of 1, the values there are infinite
                self.has_edge, share = True, share / 2
                continue
            shortfall = centre.value + share * float(centre.gradient @ step) - trial.value
            if (shortfall := shortfall + share**2 * bend / 2) <= 0.8 * share * length + slack / 10:
                self.centre = trial
                return share
            share *= np.clip(share * length / shortfall / 2, 0.1, 0.5)
        if self.has_edge and self.damping >= 1:  # the rounds only press against infinite values
            raise self._no_costly_loops()
        return share

    def _limit(self, step: Floats) -> Limit | None:
        """The directions that lost half their curvature in the quiet steps, or all of it before.

        Near a maximum those steps are too short to change the curvature. Without one, each makes
        something about e times less likely.
        """
        sizes, (weights, first), (_, last) = self.smooth.sizes, self.quiet[0], self.quiet[-1]
        moves = (self.centre.weights - weights) * sizes
        if not self.is_measured:  # whole weights stand in for the directions
            assert isinstance(self.expansion, SparseExpansion)
            if self.expansion.change(step).min() > -0.01:
                return None
            is_unbounded = np.abs(moves - np.median(moves)) > 0.01 * np.ptp(moves)
            every = sp.diags_array(sizes, format="csr")
            flat, fixed, n_old = every[is_unbounded].T, every[~is_unbounded], 0
        else:
            others = OtherTerms(self.loop.program, self, self.centre.weights)
            rows = orthonormal(others.rows.toarray().T / sizes[:, None]) * sizes[:, None]
            held = others.curvature + self.unit * rows @ rows.T
            noise = np.diag(self.floor * (10 if self.is_dense else 100))
            before = first + held
            flat = below(last + held, before / 2 + noise)
            if not flat.size:
                return None
            # A kink, as of L1, can hold a weight where nothing else does.
            never = below(self.first_information + held, 1000 * noise)
            n_before = below(before, before / 2 + noise).shape[1]
            n_old = min(n_before, never.shape[1]) if others.is_read else n_before
            if flat.shape[1] <= n_old:
                return None
            is_unbounded = involved(flat, sizes) & ~involved(never, sizes)
            fixed = across(flat, sizes)
        rising = np.sign(moves) * (is_unbounded & (np.abs(moves) > 0.01))
        return Limit(
            weights=self.centre.weights,
            flat=flat,
            n_directions=flat.shape[1] - n_old,
            fixed=fixed,
            is_unbounded=is_unbounded,
            rising=rising,
        )

    def recover(self, error: IRLError) -> bool:
        is_infeasible = isinstance(error, InfeasibleError)
        if is_infeasible and self.is_bounded:  # only the expansion is, which proves nothing
            raise SolverError(
                f"No reward was found that meets the bound on {self}. The best log-likelihood "
                f"found under the other constraints is {self.best:.6g}."
            ) from error
        if is_infeasible and self.has_edge:
            raise self._no_costly_loops() from error
        # A nearly flat expansion has a very long step, which solvers lose track of.
        if is_infeasible or self.damping >= 1 or error.__cause__:
            return False
        self.damping = max(100 * self.damping, self.loop.tolerance)
        return True

    @property
    def is_global(self) -> bool:
        """Whether the rounds ended at a maximum that the function's tangent proves global."""
        slack = self.loop.tolerance * self.unit / 1000
        return self.outcome == "converged" and self.centre.is_below_tangent(slack)

    def report(self, answer: Answer) -> Report:
        converged = self.outcome == "converged"
        return Report(
            value=self.point_at(answer.weights).value,
            figures={"converged": converged},
            warnings=[] if converged else [ConvergenceWarning(self.failure())],
            is_local=not self.is_global,
        )

    def point_at(self, weights: Floats) -> Any:
        """The function at the weights that a result will hold, which are nearly always the last."""
        if not np.allclose(weights, self.centre.weights, rtol=1e-14, atol=0):
            self.centre = self.smooth.at(weights, self.centre)
        return self.centre

    def failure(self) -> str:
        """Why the rounds did not converge."""
        if self.outcome == "no maximum":
            return f"These weights are arbitrary: {self} has no maximum. Bound or penalise them."
        return (
            f"{self} had not converged after {self.rounds} rounds. Raise max_rounds, add a "
            "penalty, and check that no other term can grow without limit."
        )

    def _no_costly_loops(self) -> SolverError:
        return SolverError(
            "No reward was found that meets the constraints and makes every loop costly, as a "
            f"noisy expert needs. Loosen them. {self.smooth.when_infinite}"
        )
