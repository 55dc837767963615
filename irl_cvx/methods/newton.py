"""Maximising a log-likelihood by Newton's method, beside any other terms and constraints."""

from contextlib import suppress
from typing import Literal

import cvxpy as cp
import numpy as np

from irl_cvx.errors import ConvergenceWarning, InfeasibleError, InputError, IRLError, SolverError
from irl_cvx.evidence.likelihood import Fit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, listing
from irl_cvx.methods.expansion import Expansion, Geometry
from irl_cvx.methods.surroundings import surroundings
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary

SMALL_PENALTY = 0.01
_NO_STEP = 1e-6

Outcome = Literal["converged", "flat", "out of rounds"]


class Newton(Method):
    """``model.likelihood``, less ``penalty / 2 * sum_i (w_i max|phi_i|)^2``, as a value.

    Each round states the log-likelihood's quadratic expansion around the last weights, so the
    round is a QP, and a line search then decides how far to move.

    Parameters
    ----------
    model : Model
    penalty : float or "auto"
        With ``"auto"`` it is 0.01 if no maximum is found without it, and else 0.
    max_rounds : int
    likelihood : LogLikelihood, optional
        Another than the model's.
    """

    def __init__(
        self,
        model: Vocabulary,
        *,
        penalty: float | Literal["auto"] = 0.0,
        max_rounds: int = 200,
        likelihood: LogLikelihood | None = None,
    ) -> None:
        self.model, self.likelihood = model, likelihood or model.condensed_likelihood
        self.max_rounds = max_rounds
        self.is_auto = penalty == "auto"
        self.penalty = 0.0 if penalty == "auto" else float(penalty)

    def start(self) -> None:
        self.outcome: Outcome | None = None
        self.centre: Fit
        self.cause, self.damping = "", 0.0
        self.origin = self._origin()
        if self.origin is None:
            return
        is_free = self.loop.is_only(self.term) and not (self.loop.solver or self.loop.whole)
        self.geometry = Geometry(self.likelihood, self.model.weights, self.origin, is_free=is_free)
        self.loop.objective_scale = self.geometry.unit
        is_plain = self.loop.is_only(self.term) and not self.penalty
        start = self.likelihood.head_start(self.origin) if is_plain else self.origin
        self._restart(start, self.penalty)
        weights, invisible = self.origin.weights, self.geometry.invisible
        if weights.any():
            with suppress(InputError):  # a loop that the expert never reaches needs them
                self.centre = self.likelihood.at(weights - invisible @ (weights @ invisible))
        others = self.loop.restrictions_without(self.term)
        self.is_bounded = len(others) < len(self.loop.restrictions)
        if self.is_bounded:  # an expansion far from the maximum may never reach the bound
            with suppress(InputError):
                self.centre = self.likelihood.at(self.loop.solve(self.term, others).weights)
            self.loop.objective_scale, self.best = 1.0, self.centre.log_likelihood

    def _restart(self, centre: Fit, penalty: float) -> None:
        self.centre, self.penalty, self.rounds, self.quiet_rounds = centre, penalty, 0, 0
        self.longest = 1.0
        self.stride: float = np.sqrt(self.likelihood.n_choices)

    def _origin(self) -> Fit | None:
        """Weights of 0, or where those give infinite values, small ones that make loops costly."""
        weights = self.model.weights
        with suppress(InputError):
            return self.likelihood.at(np.zeros(weights.size))
        region = self.likelihood.finite_region()
        assert region is not None
        on_weights, on_unknowns, limit = region
        inside = on_weights @ weights + on_unknowns @ cp.Variable(on_unknowns.shape[1]) <= limit
        try:
            size = cp.sum_squares(cp.multiply(self.likelihood.sizes, weights))
            answer = self.loop.solve(-size, [inside])
        except InfeasibleError as error:
            raise InputError(
                f"A noisy expert needs every loop to be costly, and no weights make it so. "
                f"{self.likelihood.when_infinite}"
            ) from error
        with suppress(InputError):
            return self.likelihood.at(answer.weights)
        return None  # under `explain`, whose side problems give placeholders

    def build(self) -> Piece:
        weights = self.model.weights
        if self.origin is None:
            return -cp.sum_squares(weights)
        self.expansion = Expansion(
            self.centre, self.geometry, self.penalty, self.stride, self.damping
        )
        return self.expansion.expression, self.expansion.constraints

    def refine(self, answer: Answer) -> bool:
        geometry, expansion, centre = self.geometry, self.expansion, self.centre
        if not self.penalty:  # drop the solver's drift, unless another term asked for it
            drift = geometry.invisible @ ((answer.weights - centre.weights) @ geometry.invisible)
            answer.adopt(expansion.at(answer.weights - drift))
        step = answer.weights - centre.weights
        change, length = expansion.measure(step)
        by_penalty = self.penalty * np.sum((geometry.sizes * step) ** 2)
        gain = expansion.information @ change**2 + by_penalty
        self.rounds, self.stride = self.rounds + 1, np.sqrt(length) / 3
        self.move = float(np.abs(change).max())
        self.outcome = self._judge(float(gain) / geometry.unit, length / geometry.unit)
        if self.outcome in ("flat", "out of rounds") and not self.penalty:
            self.cause = self._why_no_maximum(change)
            if self.is_auto:
                assert self.origin is not None
                self._restart(self.origin, SMALL_PENALTY)
                self.outcome = None
        elif self.outcome is None:
            self._advance(step, change, length)
        self.loop.record(log_likelihood=self.centre.log_likelihood)
        return self.outcome is None

    def _advance(self, step: Floats, change: Floats, length: float) -> None:
        self.centre, share = self.expansion.search(step, change, length, self.longest)
        # Each trial costs a plan, and a step that had to be cut is usually followed by another.
        self.longest = min(max(2 * share, 0.25), 1.0)
        if share < _NO_STEP and self.damping >= 1 and self.likelihood.finite_region():
            raise self._no_costly_loops()  # the rounds only press against infinite values
        if share < 0.1:
            self.damping = min(max(10 * self.damping, 1e-3), 1.0)
        elif share == 1:
            self.damping = self.damping / 10 if self.damping > 1e-8 else 0.0

    def _judge(self, gain: float, length: float) -> Outcome | None:
        """Why to stop, from a round's gain, its length and its largest move of a log-odds."""
        is_quiet = gain <= self.loop.tolerance and self.damping <= (1e-4 if self.penalty else 1e-7)
        is_quiet &= length <= 0.01  # another term may be pulling where no choice changes
        self.quiet_rounds = self.quiet_rounds + 1 if is_quiet else 0
        if is_quiet and self.move <= (1e-5 if self.quiet_rounds < 3 else 1e-2):
            return "converged"
        # Near a maximum Newton's steps shrink fast. Without one, they keep their length.
        if self.quiet_rounds >= 3:
            if self.penalty:
                return "converged"
            if gain <= 1e-4 * self.move**2:
                return "flat"
        return "out of rounds" if self.rounds >= self.max_rounds else None

    def _why_no_maximum(self, change: Floats) -> str:
        if self.outcome == "out of rounds":
            return f"no maximum of the likelihood was found in {self.rounds} rounds"
        return (
            "the likelihood has no maximum to working precision: it never falls as "
            f"{self.likelihood.describe(int(np.argmin(change)))} is made ever less likely"
        )

    def recover(self, error: IRLError) -> bool:
        is_infeasible = isinstance(error, InfeasibleError)
        if is_infeasible and self.is_bounded:  # only the expansion is, which proves nothing
            raise SolverError(
                f"No reward was found that meets the bound on {self}. The best log-likelihood "
                f"found under the other constraints is {self.best:.6g}."
            ) from error
        if is_infeasible and self.rounds and self.likelihood.finite_region():
            raise self._no_costly_loops() from error
        # A nearly flat expansion has a very long step, which solvers lose track of.
        if is_infeasible or self.damping >= 100 or error.__cause__:
            return False
        self.damping = max(100 * self.damping, 1e-4)
        return True

    def report(self, answer: Answer) -> Report:
        fit, converged = self.likelihood.at(answer.weights), self.outcome == "converged"
        slack = self.loop.tolerance * self.geometry.unit
        uniform, counting = self.likelihood.baselines()
        is_perfect = self.loop.is_only(self.term) and fit.log_likelihood >= counting - slack
        is_global = converged and (fit.least_flow >= -slack / 1000 or is_perfect)
        proof = "proven global" if is_global else "not proven global"
        verdict = f"Converged; the maximum is {proof}." if converged else "Not converged."
        return Report(
            value=fit.log_likelihood,
            policy=fit.policy,
            details=fit.details | surroundings(self.loop.program, self.term, answer.weights),
            figures={
                "log_likelihood": fit.log_likelihood,
                "uniform_log_likelihood": uniform,
                "counting_log_likelihood": counting,
                "converged": converged,
                "penalty": self.penalty,
            },
            headline=[self.likelihood.scored(fit.log_likelihood), verdict],
            notes=[*self._notes(fit), *self.likelihood.caveats(fit)],
            warnings=[] if converged else [self._warning()],
            is_local=not is_global,
        )

    def _notes(self, fit: Fit) -> list[str]:
        notes, geometry, features = [], self.geometry, self.model.features
        if self.penalty and self.cause:
            notes.append(f"Added a penalty of {self.penalty:g}, because {self.cause}.")
        if geometry.invisible.size and features.is_free:
            notes.append(
                f"The choices say nothing of {geometry.invisible.shape[1]:,} of this reward's "
                f"{features.n_features:,} dimensions, so other rewards fit as well."
            )
        elif geometry.invisible.size:
            loose = np.flatnonzero(self.likelihood.involved(geometry.invisible))
            notes.append(
                "The choices do not fix the weights of "
                f"{listing([repr(features.names[i]) for i in loose])}: some combination of them "
                "changes no choice."
            )
        if self.outcome == "converged" and not self.loop.is_only(self.term):
            ascent = fit.gradient / geometry.sizes**2 - self.penalty * fit.weights
            slope, (_, length) = (
                np.sum((ascent * geometry.sizes) ** 2),
                self.expansion.measure(ascent),
            )
            if slope**2 > 1e-4 * geometry.unit * length:
                notes.append("A constraint or another term holds the likelihood below its maximum.")
        return notes

    def _warning(self) -> Warning:
        if self.outcome == "flat":
            return ConvergenceWarning(
                f"These weights are arbitrary, because {self.cause}. {self.likelihood.remedies}"
            )
        return ConvergenceWarning(
            f"{self} had not converged after {self.rounds} rounds. Raise max_rounds, add a "
            "penalty, and check that no other term can grow without limit."
        )

    def _no_costly_loops(self) -> SolverError:
        return SolverError(
            "No reward was found that meets the constraints and makes every loop costly, as a "
            f"noisy expert needs. Loosen them. {self.likelihood.when_infinite}"
        )
