"""The search over signs that takes a reward to an L1 norm of exactly 1."""

from contextlib import suppress

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, IRLError, SolverError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece

ON_M = 1e-6

_MOST_CHOICES = 10
_STARTS = 8
_STEPS = 15
_MOST_BINARIES = 40
_SECONDS_TO_IMPROVE = 5.0
_MOST_ENTRIES_TO_PROVE = 300
_SECONDS_TO_PROVE = 60.0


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
        self.loop.tighten(ON_M)
        self.signs: Floats | None = None
        self.bound, self.n_choices = np.inf, 0

    def build(self) -> Piece:
        if self.signs is None:
            return [cp.norm1(self.entries) <= 1]
        return [cp.multiply(self.signs, self.entries) >= 0, self.signs @ self.entries == 1]

    def refine(self, answer: Answer) -> bool:
        if abs(np.abs(answer.evaluate(self.entries)).sum() - 1) <= ON_M:
            return False
        if self.signs is not None:
            raise SolverError(
                f"{answer.solver}'s reward is off M by over {ON_M:g}. Try another solver."
            )
        self.n_choices += 1
        self.signs, self.bound = _choose_signs(self.entries, self.loop, answer)
        return True

    def recover(self, error: IRLError) -> bool:
        if self.signs is None or not isinstance(error, InfeasibleError):
            return False
        if self.n_choices == _MOST_CHOICES:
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


def _choose_signs(entries: cp.Expression, loop: Loop, relaxed: Answer) -> tuple[Floats, float]:
    """Signs under which the norm can reach 1, and an upper bound on the objective on M.

    Raises `InfeasibleError` only with a proof that no signs will do.
    """
    signs, value = _search(entries, loop, relaxed)
    if signs is not None and value >= relaxed.value - loop.tolerance * max(1.0, abs(value)):
        return signs, relaxed.value
    is_linear = cp.Problem(cp.Maximize(relaxed.objective), relaxed.constraints).is_lp()
    if signs is not None:
        if is_linear and entries.size <= _MOST_BINARIES and loop.takes_integers:
            with suppress(SolverError, InfeasibleError):
                return _exact(entries, loop, relaxed.objective, relaxed, _SECONDS_TO_IMPROVE)
        return signs, relaxed.value
    if entries.size <= _MOST_ENTRIES_TO_PROVE:
        reach = _reach(entries, loop, relaxed)
        if np.abs(reach).max(axis=0).sum() < 1 - ON_M:
            raise _empty()
        if loop.takes_integers and cp.Problem(cp.Maximize(0), relaxed.constraints).is_lp():
            goal = relaxed.objective if is_linear else cp.Constant(0.0)
            try:
                signs, value = _exact(entries, loop, goal, relaxed, _SECONDS_TO_PROVE, reach)
            except InfeasibleError:
                raise _empty() from None
            return signs, value if is_linear else relaxed.value
    raise SolverError(
        "No reward on M was found, but that is no proof that there is none. A proof needs linear "
        f"constraints, at most {_MOST_ENTRIES_TO_PROVE} distinct entries, and a solver that takes "
        "integers, such as HIGHS. center=False drops the requirement that the reward sums to 0."
    )


def _search(entries: cp.Expression, loop: Loop, relaxed: Answer) -> tuple[Floats | None, float]:
    """Climb to the ball's surface from the relaxed answer, or else from random directions."""
    random = np.random.default_rng(0)
    point = relaxed.evaluate(entries)
    for start in range(_STARTS):
        noise = random.standard_normal(entries.size)
        direction = noise if start else np.where(np.abs(point) > ON_M, np.sign(point), 0.01 * noise)
        norm = 0.0
        for _ in range(_STEPS):
            point = loop.solve_plain(direction @ entries, relaxed.constraints).evaluate(entries)
            direction = _signs(np.where(np.abs(point) > ON_M / entries.size, point, direction))
            previous, norm = norm, np.abs(point).sum()
            if norm >= 1 - ON_M / 2:
                with suppress(InfeasibleError, SolverError):
                    face = [*relaxed.constraints, direction @ entries >= 1 - ON_M / 2]
                    return direction, loop.solve_plain(relaxed.objective, face).value
            if norm <= previous + ON_M:
                break
    return None, -np.inf


def _reach(entries: cp.Expression, loop: Loop, relaxed: Answer) -> Floats:
    """How far below 0, and how far above, each entry can go."""
    return np.array(
        [
            [
                max(loop.solve_plain(side * entry, relaxed.constraints).value, 0.0)
                for entry in entries
            ]
            for side in (-1, 1)
        ]
    )


def _exact(
    entries: cp.Expression,
    loop: Loop,
    objective: cp.Expression,
    relaxed: Answer,
    seconds: float,
    reach: Floats | None = None,
) -> tuple[Floats, float]:
    """One binary per entry chooses its sign."""
    below, above = (1.0, 1.0) if reach is None else reach + ON_M
    is_positive = cp.Variable(entries.size, boolean=True)
    positive, negative = cp.Variable((2, entries.size), nonneg=True)
    on_surface = [
        entries == positive - negative,
        cp.sum(positive + negative) == 1,
        positive <= cp.multiply(above, is_positive),
        negative <= cp.multiply(below, 1 - is_positive),
    ]
    answer = loop.solve_plain(objective, [*relaxed.constraints, *on_surface], time_limit=seconds)
    return _signs(answer.evaluate(is_positive) - 0.5), answer.value


def _signs(values: Floats) -> Floats:
    return np.where(values >= 0, 1.0, -1.0)


def _empty() -> InfeasibleError:
    return InfeasibleError(
        "No reward on M meets the constraints: all that do have an L1 norm below 1. "
        "irl_cvx.analysis.find_conflict(model, constraints) lists decisions that conflict."
    )
