"""The search over signs that takes a reward to an L1 norm of exactly 1."""

from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, IRLError, SolverError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.mdp.limits import FEW_BINARIES, MOST_BINARIES
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.tolerances import TOLERANCE

MOST_TRIES = 10  # of a search that proves nothing: starts, guesses or removals
SECONDS_TO_IMPROVE = 5.0  # for a mixed-integer LP, where there is an answer without it
SECONDS_TO_PROVE = 20.0  # and where a verdict rests on it


class UnitNorm(Method):
    """The constraint ``|entries|_1 == 1``, which is not convex, to within 1e-6.

    The norm is first relaxed to ``<= 1``, which is exact if the answer reaches 1. Otherwise the
    entries' signs are fixed: exactly by mixed-integer LP if the problem is small and the solver
    takes one, or else by a search, and the result is then ``"local"``.

    Parameters
    ----------
    entries : cvxpy.Expression
        An affine vector.
    """

    commits = True

    def __init__(self, entries: cp.Expression) -> None:
        self.entries = entries

    def start(self) -> None:
        self.loop.tighten(TOLERANCE)
        self.signs: Floats | None = None
        self.bound, self.n_choices = np.inf, 0

    def build(self) -> Piece:
        if self.signs is None:
            return [cp.norm1(self.entries) <= 1]
        return [cp.multiply(self.signs, self.entries) >= 0, self.signs @ self.entries == 1]

    def refine(self, answer: Answer) -> bool:
        if abs(np.abs(answer.evaluate(self.entries)).sum() - 1) <= TOLERANCE:
            return False
        if self.signs is not None:
            raise SolverError(
                f"{answer.solver}'s reward is off M by over {TOLERANCE:g}. Try another solver."
            )
        self.n_choices += 1
        self.signs, self.bound = self._choose_signs(answer)
        return True

    def recover(self, error: IRLError) -> bool:
        if self.signs is None or not isinstance(error, InfeasibleError):
            return False
        if self.n_choices == MOST_TRIES:
            raise SolverError(
                "Every choice of signs that was tried left no reward on M, which is no proof that "
                "there is none. Loosen the constraints, or leave out MSet()."
            )
        self.signs = None  # other methods have added rows since the signs were chosen
        return True

    def report(self, answer: Answer) -> Report | None:
        slack = self.loop.tolerance * max(answer.unit, abs(answer.value))
        if self.signs is None or answer.value >= self.bound - slack:
            return None
        note = "The reward's signs were fixed to reach M, so a better point of M may exist."
        return Report(is_local=True, notes=[note])

    def _choose_signs(self, relaxed: Answer) -> tuple[Floats, float]:
        """Signs under which the norm can reach 1, and an upper bound on the objective on M.

        Raises `InfeasibleError` only with a proof that no signs will do.
        """
        loop, size = self.loop, self.entries.size
        is_linear = cp.Problem(cp.Maximize(relaxed.objective), relaxed.constraints).is_lp()
        # With so few entries, the exact answer takes fewer programs than the random starts do.
        is_quick_to_prove = is_linear and size <= MOST_TRIES and loop.takes_integers
        signs, value = self._search(relaxed, 1 if is_quick_to_prove else MOST_TRIES)
        if signs is not None:
            is_short = value < relaxed.value - loop.tolerance * max(1.0, abs(value))
            if is_short and is_linear and size <= FEW_BINARIES and loop.takes_integers:
                with suppress(SolverError, InfeasibleError):
                    return self._exact(relaxed.objective, relaxed, SECONDS_TO_IMPROVE, (1, 1))
            return signs, relaxed.value
        if size <= MOST_BINARIES:
            # How far below 0, and how far above, each entry can go.
            goals = (side * entry for side in (-1, 1) for entry in self.entries)
            ends = [loop.solve_plain(goal, relaxed.constraints).value for goal in goals]
            reach = np.maximum(ends, 0.0).reshape(2, size)
            if reach.max(axis=0).sum() < 1 - TOLERANCE:
                raise _empty()
            if loop.takes_integers and cp.Problem(cp.Maximize(0), relaxed.constraints).is_lp():
                goal = relaxed.objective if is_linear else cp.Constant(0.0)
                try:
                    signs, value = self._exact(goal, relaxed, SECONDS_TO_PROVE, reach + TOLERANCE)
                except InfeasibleError:
                    raise _empty() from None
                return signs, value if is_linear else relaxed.value
        loop.check_clock()
        raise SolverError(
            "No reward on M was found, but that is no proof that there is none. A proof needs "
            f"linear constraints, at most {MOST_BINARIES} distinct entries, and a solver "
            "that takes integers, such as HIGHS. center=False drops the requirement that the "
            "reward sums to 0."
        )

    def _search(self, relaxed: Answer, n_starts: int) -> tuple[Floats | None, float]:
        """Climb to the ball's surface from the relaxed answer, or else from random directions."""
        entries, solve, random = self.entries, self.loop.solve_plain, np.random.default_rng(0)
        point = relaxed.evaluate(entries)
        for start in range(n_starts):
            noise, previous, norm = random.standard_normal(entries.size), -1.0, 0.0
            signs = (
                noise if start else np.where(abs(point) > TOLERANCE, np.sign(point), noise / 100)
            )
            while previous + TOLERANCE < norm < 1 - TOLERANCE / 2:
                point = solve(signs @ entries, relaxed.constraints).evaluate(entries)
                signs = _signs(np.where(np.abs(point) > TOLERANCE / entries.size, point, signs))
                previous, norm = norm, np.abs(point).sum()
            if norm >= 1 - TOLERANCE / 2:
                with suppress(InfeasibleError, SolverError):
                    face = [*relaxed.constraints, signs @ entries >= 1 - TOLERANCE / 2]
                    return signs, solve(relaxed.objective, face).value
        return None, -np.inf

    def _exact(
        self, objective: cp.Expression, relaxed: Answer, seconds: float, reach: Any
    ) -> tuple[Floats, float]:
        """One binary per entry chooses its sign. `reach` bounds the entries below, and above."""
        is_positive = cp.Variable(self.entries.size, boolean=True)
        positive, negative = cp.Variable((2, self.entries.size), nonneg=True)
        constraints = [
            *relaxed.constraints,
            self.entries == positive - negative,
            cp.sum(positive + negative) == 1,
            negative <= cp.multiply(reach[0], 1 - is_positive),
            positive <= cp.multiply(reach[1], is_positive),
        ]
        answer = self.loop.solve_plain(objective, constraints, time_limit=seconds)
        return _signs(answer.evaluate(is_positive) - 0.5), answer.value


def _signs(values: Floats) -> Floats:
    return np.where(values >= 0, 1.0, -1.0)


def _empty() -> InfeasibleError:
    return InfeasibleError(
        "No reward on M meets the constraints: all that do have an L1 norm below 1. "
        "irl_cvx.analysis.find_conflict(model, constraints) lists decisions that conflict."
    )
