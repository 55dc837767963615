"""Constraints and objectives on very many margins, stated through the few that matter."""

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError, IRLError, SolverError, UnboundedError
from irl_cvx.mdp.arrays import Floats, as_floats
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.methods.clashes import Clash, NamesClash
from irl_cvx.methods.cuts import Cuts, is_worth_generating, worst
from irl_cvx.methods.precedents import Precedents
from irl_cvx.methods.tangents import Region, TangentSum, has_concave_margins, region_row
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary

_NEW_ROWS_PER_ROUND = 150
_NEW_DECISIONS_PER_ROUND = 300
_ROUGH_ROUNDS = 2  # the first answers are too rough to spend variables on
_NO_RIVALS = (
    "The expert took every distinct action wherever it was seen. For an expert who chooses at "
    "random, use Likelihood()."
)


class MarginsAtLeast(Method):
    """The constraint ``model.margins >= floors``, twins aside.

    With few features and many states, or with concave margins, rows are added as they are violated.

    Parameters
    ----------
    model : Model
    floors : float or array_like, optional
        One for all rivals, or one for each, with minus infinity for none. By default the expert
        is just optimal: margins are at least 0, and actions that it took in one state are equally
        good. The result's ``binding`` then lists the rows that hold the objective back.
    """

    def __init__(self, model: Vocabulary, floors: ArrayLike | None = None) -> None:
        self.model, self.is_optimality = model, floors is None
        self.floors = np.where(model.rivals.twin, -np.inf, 0.0 if floors is None else floors)
        self.is_concave = has_concave_margins(model)

    @property
    def is_one_program(self) -> bool:  # type: ignore[override]
        return not self.is_concave

    def _keep_feasible(self, margins: Floats) -> None:
        """Give this solve's added rows room for a checked answer, which has these margins."""
        self.loop.memory[MarginsAtLeast] = float(np.max(-margins, initial=0.0))

    def start(self) -> None:
        model, loop = self.model, self.loop
        is_lazy = self.is_concave or (not loop.whole and is_worth_generating(model))
        self.cuts = Cuts(model) if is_lazy else None
        self.companions: list[Any] = [Region.of(model, loop)] if self.is_concave else []
        if self.cuts is not None and self.is_concave and self.is_optimality:
            self.companions.append(NamesClash(Clash(model, loop, self.cuts)))
        self.precedents = Precedents(loop, "floors")
        if self.cuts is not None and not self.is_concave:
            rows = self.precedents.rows
            self.cuts.add(rows[self.floors[rows] > -np.inf])
        self.scale = 1.0  # of the values, once an answer shows it
        # A planned expert is optimal only up to rounding, and far from any reward that rounding is
        # all there is to a row. Held exactly, such rows can cut off the true reward, so they get
        # room, relative to the values. They get more if a solver fails for want of an interior.
        self.room = 0.0 if self.cuts is None else self.loop.tolerance / 10_000

    def build(self) -> Piece:
        model = self.model
        self.unit = min(self.scale, 1.0)  # solvers' tolerances are absolute below 1
        ties = [t / self.unit == 0 for part in model.parts if self.is_optimality for t in part.ties]
        self.rows = np.flatnonzero(self.floors > -np.inf) if self.cuts is None else self.cuts.rivals
        self.bound: cp.Constraint | None = None
        if not len(self.rows):
            # This keeps the weights in an empty problem.
            return [*ties, model.weights[0] * 0 <= 1, *self.companions]
        # If the round has a variable under each state's margins anyway, one row per state will do.
        is_plain = self.is_optimality and self.cuts is None
        self.by_state = is_plain and self.loop.uses(model.margin_floors)
        if self.by_state:
            excess = model.margin_floors
        else:
            margins = (
                model.margins[self.rows] if self.cuts is None else self.cuts.matrix @ model.weights
            )
            excess = margins if self.is_optimality else margins - self.floors[self.rows]
        room = self.room * self.scale
        if self.cuts is not None:
            room = max(room, self.loop.memory.get(MarginsAtLeast, 0.0))
        self.bound = excess / self.unit >= -room / self.unit
        return [self.bound, *ties, *self.companions]

    def refine(self, answer: Answer) -> bool:
        model, weights = self.model, answer.weights
        is_known = region_row(model, weights) is None if self.is_concave else model.is_complete
        if not (is_known and len(model.rivals)) or (self.is_optimality and not weights.any()):
            return False
        scale, margins = model.scale_of(weights) or self.scale, model.margins_for(weights)
        stated = margins if self.cuts is None else self.cuts.margins_for(weights)
        slip = np.max(self.floors - stated, initial=0.0)  # the solver's own, in the rows it had
        if self.cuts is not None:
            self.precedents.keep(weights, stated - self.floors)
        noise = max(slip, 2 * self.room * scale)
        unstated = np.where(stated > margins + noise, self.floors - margins, 0.0)
        new = worst(unstated, noise, _NEW_ROWS_PER_ROUND)
        if not len(new) and slip <= self.loop.tolerance * scale:
            return False
        if not len(new) and self.unit <= scale:
            raise SolverError(
                f"{answer.solver}'s reward lets an action beat the expert's by {slip:.3g}, "
                f"where the values span {scale:.3g}. Try another solver."
            )
        if self.cuts is not None:
            self.cuts.add(new, weights)
        self.scale = scale
        return True

    def recover(self, error: IRLError) -> bool:
        if self.cuts is not None and not self.is_concave and isinstance(error, UnboundedError):
            self.cuts, self.room = None, 0.0
            return True
        if isinstance(error, SolverError) and 0 < self.room < self.loop.tolerance / 20:
            self.room = min(100 * self.room, self.loop.tolerance / 10)
            return True
        return False

    def report(self, answer: Answer) -> Report | None:
        if not self.is_optimality:
            return None
        duals = None if self.bound is None else answer.dual(self.bound)
        if duals is None:
            return Report(degenerate_cause=_NO_RIVALS if self.model.rivals.twin.all() else "")
        rivals, tolerance = self.model.rivals, self.loop.tolerance
        margins = np.where(rivals.twin, np.inf, self.model.margins_for(answer.weights))
        rows = rivals.blocks.argmin(margins) if self.by_state else self.rows
        duals = duals * self.loop.objective_scale / self.unit
        is_tight = margins[rows] <= 10 * tolerance * self.model.scale_of(answer.weights)
        binds = np.flatnonzero(is_tight & (duals > 10 * tolerance))
        binds = binds[np.argsort(-duals[binds], kind="stable")]
        binding = rivals.state[rows[binds]], rivals.action[rows[binds]], duals[binds]
        return Report(details={"binding": binding})


class SumOfMargins(Method):
    """``sum_s prices[s] * min(cap, min_a margin(s, a))``, as a value.

    With few features and many states, most states stand in with one guessed rival, or with the
    cap, which bounds the sum from above. Those whose guess proves wrong get their minimum.
    A sum of concave margins is stated through its tangents.

    Parameters
    ----------
    model : Model
    prices : float or array_like
        Not negative: one for all of `Model.decision_states`, or one for each.
    cap : float, optional
    each_rival : bool
        Whether to sum over the rivals, each with a price of its own, and take no minimum.
    gap : float, optional
        The relative error at which rounds may stop. By default, a tenth of the tolerance.
    """

    def __init__(
        self,
        model: Vocabulary,
        prices: ArrayLike = 1.0,
        *,
        cap: float | None = None,
        each_rival: bool = False,
        gap: float | None = None,
    ) -> None:
        self.model, self.cap, self.each_rival = model, np.inf if cap is None else cap, each_rival
        self.groups = Blocks(model.rivals.positions) if each_rival else model.rivals.blocks
        given, size = as_floats(prices, "prices"), len(self.groups.sizes)
        if given.shape not in ((), (size,)) or not np.all(np.isfinite(given) & (given >= 0)):
            raise InputError(f"prices must be one number or {size:,}, finite and not negative.")
        self.prices, self.gap = np.broadcast_to(given, size), gap
        self.tangents = None
        if has_concave_margins(model):
            self.tangents = TangentSum(model, self.groups, self.prices, self.cap)

    @property
    def is_one_program(self) -> bool:  # type: ignore[override]
        return self.tangents is None

    def start(self) -> None:
        is_lazy = self.tangents is None and not self.loop.whole and is_worth_generating(self.model)
        self.cuts = Cuts(self.model) if is_lazy else None
        # The share of each rival in its group's stand-in: any average bounds the minimum.
        self.shares = self.groups.repeat(1 / self.groups.sizes)
        self.is_exact, self.n_guesses = np.zeros(len(self.prices), dtype=bool), 0
        if self.cuts is not None:
            # One minimum shows cvxpy the concavity. Rows of mere rounding would spoil the scaling.
            anywhere = np.random.default_rng(0).normal(size=self.model.features.n_features)
            sizes = np.abs(self.groups.minimum(self.model.margins_for(anywhere)))
            self._make_exact(np.argmax(sizes * (self.prices > 0), keepdims=True))
            self._follow(Precedents(self.loop, "rivals" if self.each_rival else "decisions"))

    def _follow(self, precedents: Precedents) -> None:
        """Guess as earlier answers did. Groups that were close calls in them get their minimum."""
        self.precedents = precedents
        if precedents.earlier:
            margins = self.model.margins_for(precedents.earlier[-1].weights)
            self.shares, self.n_guesses = self._guesses(margins), _ROUGH_ROUNDS
            rows = precedents.rows
            self._make_exact(rows[(self.prices[rows] > 0) & ~self.is_exact[rows]])

    def _guesses(self, margins: Floats) -> Floats:
        """All of each group's share goes to its least margin, or none if that is past the cap."""
        shares, least = np.zeros(len(margins)), self.groups.argmin(margins)
        shares[least] = margins[least] < self.cap
        return shares

    def _leads(self, margins: Floats) -> Floats:
        """How far each group's least margin, or the cap, lies below the next in line."""
        others, least = margins.copy(), self.groups.argmin(margins)
        others[least] = np.inf
        second = np.minimum(self.groups.minimum(others), self.cap)
        return np.asarray(np.abs(second - margins[least]))

    def build(self) -> Piece:
        model, groups = self.model, self.groups
        if not len(model.rivals):
            return cp.Constant(0.0)
        if self.tangents is not None:
            return self.tangents
        if self.cuts is None:
            if self.each_rival:
                used = np.flatnonzero(self.prices)
                return self.prices[used] @ self._capped(model.margins[used])
            if self.loop.whole:
                return self.prices @ self._capped(model.state_margins)
            floors = model.margin_floors  # one goes through a minimum, so cvxpy sees concavity
            return self.prices @ self._capped(floors) - floors[0] + cp.min(floors[:1])
        prices = np.where(self.is_exact, 0.0, self.prices)
        guessed = model.combined_row(self.shares * groups.repeat(prices)) @ model.weights
        at_cap = prices[np.add.reduceat(self.shares, groups.starts) == 0].sum()
        if self.cap < np.inf:  # else the answer chases guesses far past the cap
            guessed = cp.minimum(guessed, self.cap * (prices.sum() - at_cap))
        group = np.searchsorted(groups.starts, self.cuts.rivals, side="right") - 1
        order, (exact, sizes) = (
            np.argsort(group, kind="stable"),
            np.unique(group, return_counts=True),
        )
        least = model.smallest(self.cuts.matrix[order] @ model.weights, sizes)
        return guessed + (at_cap and at_cap * self.cap) + self.prices[exact] @ self._capped(least)

    def _capped(self, margins: Any) -> Any:
        return margins if self.cap == np.inf else cp.minimum(margins, self.cap)

    def _make_exact(self, groups: Any) -> None:
        assert self.cuts is not None
        self.is_exact[groups] = True
        self.cuts.add(self.groups.rows(groups))

    def refine(self, answer: Answer) -> bool:
        if self.cuts is None:
            return False
        groups, margins = self.groups, self.model.margins_for(answer.weights)
        true = np.minimum(groups.minimum(margins), self.cap)
        guessed = np.add.reduceat(self.shares * margins, groups.starts)
        guessed = np.where(np.add.reduceat(self.shares, groups.starts) > 0, guessed, self.cap)
        stated = np.minimum(groups.minimum(self.cuts.margins_for(answer.weights)), self.cap)
        self.precedents.keep(answer.weights, np.where(self.is_exact, self._leads(margins), np.inf))
        excess = self.prices * (np.where(self.is_exact, stated, guessed) - true)
        if excess.sum() <= (self.gap or self.loop.tolerance / 10) * (self.prices @ np.abs(true)):
            return False
        if self.n_guesses >= _ROUGH_ROUNDS:
            rounding = 1e-12 * self.model.scale_of(answer.weights) * self.prices.max()
            wrong = worst(excess, rounding, _NEW_DECISIONS_PER_ROUND)
            if not len(wrong):
                return False
            self._make_exact(wrong)
        self.shares, self.n_guesses = self._guesses(margins), self.n_guesses + 1
        return True

    def recover(self, error: IRLError) -> bool:
        if self.cuts is None or not isinstance(error, UnboundedError):
            return False
        self.cuts = None
        return True

    def report(self, answer: Answer) -> Report | None:
        if self.cuts is None:
            return None
        least = self.groups.minimum(self.model.margins_for(answer.weights))
        return Report(value=float(self.prices @ np.minimum(least, self.cap)))
