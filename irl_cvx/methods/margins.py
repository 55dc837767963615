"""The margins as a constraint that says what binds, and as a priced sum."""

from functools import cached_property

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError, IRLWarning, SolverError
from irl_cvx.mdp.arrays import as_floats, largest
from irl_cvx.methods.conflict import name_conflict
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Bare, Piece, Term
from irl_cvx.modeling.vocabulary import Vocabulary

_NO_RIVALS = (
    "The expert took every distinct action wherever it was seen. For an expert who chooses at "
    "random, use Likelihood()."
)


def SumOfMargins(
    model: Vocabulary,
    prices: ArrayLike = 1.0,
    *,
    cap: float | None = None,
    each_rival: bool = False,
) -> Term:
    """``prices @ cp.minimum(model.state_margins, cap)``, as a term. It is 0 without rivals.

    Parameters
    ----------
    model : Model
    prices : float or array_like
        Not negative: one for all of `Model.decision_states`, or one for each.
    cap : float, optional
    each_rival : bool
        Whether to sum over `Model.margins` instead.
    """
    if not len(model.rivals):
        return Bare(0.0)
    margins, given = (
        model.margins if each_rival else model.state_margins,
        as_floats(prices, "prices"),
    )
    if given.shape not in ((), margins.shape) or not np.all(np.isfinite(given) & (given >= 0)):
        raise InputError(f"prices must be one number or {margins.size:,}, finite and not negative.")
    return Bare(
        given * np.ones(margins.size) @ (margins if cap is None else cp.minimum(margins, cap))
    )


class MarginsAtLeast(Method):
    """The constraint ``model.margins >= floors``, twins aside, checked against the MDP.

    Parameters
    ----------
    model : Model
    floors : float or array_like, optional
        One for all rivals, or one for each, with minus infinity for none. By default the expert
        is just optimal: margins are at least 0, and actions that it took in one state are equally
        good. The result's ``binding`` then lists the rows that hold the objective back.
    """

    is_one_program = True

    def __init__(self, model: Vocabulary, floors: ArrayLike | None = None) -> None:
        self.model, self.margins, self.is_optimality = model, model.margin_map, floors is None
        self.floors = np.where(model.rivals.twin, -np.inf, 0.0 if floors is None else floors)
        self.rows, self.unit = np.flatnonzero(self.floors > -np.inf), 1.0
        self._stated: dict[tuple[bool, float], list[cp.Constraint]] = {}  # side problems share it

    def build(self) -> Piece:
        model, margins = self.model, self.margins
        # If the round has a variable under each state's margins anyway, one row per state will do.
        is_whole = not (margins.is_cheap or margins.is_concave or self.loop.whole)
        self.by_state = self.is_optimality and is_whole and len(self.rows) > 0
        self.by_state = self.by_state and self.loop.uses(model.state_margins)
        if (key := (self.by_state, self.unit)) not in self._stated:
            bound = model.weights[0] * 0 <= 1  # this keeps the weights in an empty problem
            if self.by_state:
                bound = model.state_margins / self.unit >= 0
            elif len(self.rows):
                bound = model.margins[self.rows] / self.unit >= self.floors[self.rows] / self.unit
            has_ties = self.is_optimality and len(margins.ties)
            self._stated[key] = [
                bound,
                *([margins.ties.stated / self.unit == 0] if has_ties else []),
            ]
        return self._stated[key]

    def refine(self, answer: Answer) -> bool:
        """Solvers' tolerances are absolute below 1, so small values need rows in their own unit."""
        margins, weights = self.margins, answer.weights
        if not (margins.is_linear and len(self.rows)) or (self.is_optimality and not weights.any()):
            return False
        scale, slip = margins.scale(weights) or self.unit, np.max(self.floors - margins.at(weights))
        if slip <= self.loop.tolerance * scale:
            return False
        if self.unit <= scale:
            raise SolverError(
                f"{answer.solver}'s reward lets an action beat the expert's by {slip:.3g}, "
                f"where the values span {scale:.3g}. Try another solver."
            )
        self.unit = scale
        return True

    @cached_property
    def when_infeasible(self) -> str:  # type: ignore[override]
        """`find_conflict` needs a matrix of margins, so concave ones name their conflict here."""
        is_wanted = self.is_optimality and self.margins.is_concave and not self.loop.is_side
        return name_conflict(self.model, self.loop) if is_wanted else ""

    def report(self, answer: Answer) -> Report | None:
        if not self.is_optimality:
            return None
        if not len(self.rows):
            return Report(degenerate_cause=_NO_RIVALS)
        rivals, tolerance = self.model.rivals, self.loop.tolerance
        margins, scale = self.margins.at(answer.weights), self.margins.scale(answer.weights)
        conflict = self.when_infeasible if largest(margins) <= tolerance * scale else ""
        warnings = [IRLWarning(conflict)] if conflict else []
        duals = answer.dual(self._stated[self.by_state, self.unit][0])
        if duals is None:
            return Report(warnings=warnings)
        margins = np.where(rivals.twin, np.inf, margins)
        rows = rivals.blocks.argmin(margins) if self.by_state else self.rows
        duals = duals * self.loop.objective_scale / self.unit
        binds = np.flatnonzero((margins[rows] <= 10 * tolerance * scale) & (duals > 10 * tolerance))
        binds = binds[np.argsort(-duals[binds], kind="stable")]
        binding = rivals.state[rows[binds]], rivals.action[rows[binds]], duals[binds]
        return Report(details={"binding": binding}, warnings=warnings)
