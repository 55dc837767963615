"""Naming a few choices that cannot all be best, where the margins are concave."""

from contextlib import suppress
from functools import cached_property

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, IRLWarning, SolverError
from irl_cvx.mdp.arrays import Indices
from irl_cvx.methods.cuts import Cuts, worst
from irl_cvx.methods.tangents import Region
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece, Running, Term
from irl_cvx.modeling.vocabulary import Vocabulary

_NEW_ROWS_PER_ROUND = 150


class Clash:
    """The search for rivals whose margins cannot all be positive. It goes on from some cuts."""

    def __init__(self, model: Vocabulary, loop: Loop, cuts: Cuts) -> None:
        self._model, self._loop, self._cuts = model, loop, cuts
        self._region = Region.of(model, loop)
        self._zero = loop.tolerance * min(1.0, model.features.sizes.min())

    @cached_property
    def sentence(self) -> str:
        """Names the choices; empty if they do not conflict, or the constraints do on their own."""
        with suppress(InfeasibleError, SolverError):
            level, ranked = self._explore()
            if level <= self._zero:
                is_tie = bool(level >= -self._zero)
                rows = self._fewest(ranked, self._zero if is_tie else -self._zero)
                named = "; ".join(map(self._describe, np.unique(self._cuts.rivals[rows])))
                return (
                    f"No weights that are allowed make all of these choices {'strictly ' * is_tie}"
                    f"best: {named}. There may be other conflicts. Add features, or use "
                    "Likelihood(), which allows for noise."
                )
        return ""

    def _explore(self) -> tuple[float, Indices]:
        """Add tangents until they conflict, or some weights need no more."""
        model, cuts = self._model, self._cuts
        while True:
            level, answer, ranked = self._level(np.flatnonzero(abs(cuts.matrix).sum(axis=1)))
            if level <= self._zero:
                return level, ranked
            if self._region.admits(answer):
                margins = model.margins_for(answer.weights)
                noise = self._loop.tolerance * model.scale_of(answer.weights)
                is_new = cuts.margins_for(answer.weights) > margins + noise
                new = worst(is_new * (noise - margins), 0.0, _NEW_ROWS_PER_ROUND)
                if not len(new):
                    return level, ranked
                cuts.add(new, answer.weights)

    def _level(self, rows: Indices) -> tuple[float, Answer, Indices]:
        """The largest least margin of these cuts, and the cuts by how much they hold it down."""
        model, level = self._model, cp.Variable()
        matrix = self._cuts.matrix[rows].toarray()
        matrix /= np.linalg.norm(matrix / model.features.sizes, axis=1, keepdims=True)
        bounds = [matrix @ model.weights >= level] if len(rows) else []
        owned = self._loop.program.owned_constraints
        given = [constraint for owner, constraint in owned if not isinstance(owner, Running)]
        given += [*self._region.constraints, level + 0 * model.weights[0] <= 1]
        answer = self._loop.solve_plain(level, [*bounds, *given])
        duals = answer.dual(bounds[0]) if bounds else None
        return answer.value, answer, rows if duals is None else rows[np.argsort(-duals)]

    def _fewest(self, ranked: Indices, most: float) -> Indices:
        """Cuts that keep the level down, of which none can be left out."""
        needed = ranked[:0]
        while len(ranked) and self._level(needed)[0] > most:
            low, high = 0, len(ranked)  # the shortest head of the ranking that is enough
            while high - low > 1:
                middle = min((low + high) // 2, 2 * low + 1)
                is_enough = self._level(np.append(needed, ranked[:middle]))[0] <= most
                low, high = (low, middle) if is_enough else (middle, high)
            needed, ranked = np.append(needed, ranked[low]), ranked[:low]
        return needed

    def _describe(self, rival: int) -> str:
        for part in self._model.parts:
            if rival < len(part.rivals):
                break
            rival -= len(part.rivals)
        return part.describe(rival)


class NamesClash(Term):
    """States nothing, and speaks up if there are no weights, or none but zero."""

    def __init__(self, clash: Clash) -> None:
        self.clash = clash

    def formulate(self, model: Vocabulary) -> Piece:
        return []

    @property
    def when_infeasible(self) -> str:  # type: ignore[override]
        return self.clash.sentence

    def report(self, model: Vocabulary, state: object, answer: Answer) -> Report | None:
        weights, loop = answer.weights, state.loop  # type: ignore[attr-defined]
        margins = np.abs(model.margins_for(weights))
        if np.any(margins > loop.tolerance * model.scale_of(weights)) or not self.clash.sentence:
            return None
        return Report(warnings=[IRLWarning(self.clash.sentence)])
