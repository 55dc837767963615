"""Searching for the fewest weights that give the expert a lead on M."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, SolverError
from irl_cvx.mdp.arrays import Floats, Mask
from irl_cvx.methods.completions import UnseenChoice, planned_pairs, taking
from irl_cvx.methods.polytope import completed_policy, gap_rows, has_room_for_rows
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.terms import Term
from irl_cvx.modeling.vocabulary import Vocabulary

_NOISE = 1e-8
_REWEIGHTINGS = 6
_MOST_REMOVALS = 12
_MOST_CUTS = 20
_MOST_GUESSES = 10


class SupportSearch:
    """Keeps the sparsest weights found so far. Only weights that pass `attempt` are kept.

    Attributes
    ----------
    lead : cvxpy.Expression
        The sum of the expert's margins. It is positive just when the reward is not degenerate.
    best : ndarray or None
    """

    def __init__(
        self, model: Vocabulary, loop: Loop, optimal: Term, on_m: Term, *, center: bool
    ) -> None:
        self.model, self.loop, self.center, self._optimal = model, loop, center, optimal
        self.lead = model.combined_margins(np.ones(len(model.rivals)))
        self.entries = model.features.merged
        self.sizes = np.asarray(abs(self.entries).sum(axis=0))
        self.best: Floats | None = None
        self._given = [optimal, on_m, *loop.constraints]

    @cached_property
    def relaxation(self) -> cp.Problem:
        """The convex part of the problem, with all its rows."""
        return self.loop.relaxation(self.lead, self._given)

    @property
    def count(self) -> int:
        """The non-zero weights of the best, or one more than is possible if there is none."""
        return len(self.sizes) + 1 if self.best is None else int(np.count_nonzero(self.best))

    @property
    def fewest_possible(self) -> int:
        """Two if the reward sums to 0 and no single feature does; otherwise one."""
        sums = np.abs(self.entries.sum(axis=0))
        return 2 if self.center and np.all(sums > _NOISE * self.sizes) else 1

    def is_hopeless(self, support: Mask, fixed: Any = ()) -> bool:
        """Whether these weights alone give no lead even in the convex relaxation."""
        constraints = [*self._given, *self._only(support), *fixed]
        # Relaxed values can make the lead unbounded. Without them, a cap only makes solvers wander.
        lead = self.lead if self.model.is_complete else cp.minimum(self.lead, 1)
        try:
            most = self.loop.solve(lead, constraints, commit=False).value
        except InfeasibleError:
            return True
        return most <= self.loop.tolerance

    def attempt(self, support: Mask, fixed: Any = ()) -> bool:
        """Maximise the lead on M with these weights alone, and keep an answer that is sparser."""
        model = self.model
        if self.is_hopeless(support, fixed):  # spares MSet a long search for signs
            return False
        try:
            weights = self.loop.solve(
                self.lead, [*self._given, *self._only(support), *fixed]
            ).weights
        except InfeasibleError:
            return False
        weights[~support | (self.sizes * np.abs(weights) <= _NOISE)] = 0.0
        if model.margins_for(weights).max() <= 2 * self.loop.tolerance * model.scale_of(weights):
            return False
        if np.count_nonzero(weights) < self.count:
            self.best = weights
        return True

    def try_fewest(self) -> None:
        """Try the supports of one weight, or of two if the reward sums to 0, that fit the rows.

        Reweighting misses those whose lead is small for their norm.
        """
        assert self.best is not None
        model = self.model
        if self.count <= self.fewest_possible or not has_room_for_rows(model):
            return
        completion = planned_pairs(model, self.best)
        gaps = gap_rows(model.expert_part, completed_policy(model.expert_part, completion))[0]
        if self.fewest_possible == 2:  # each column becomes a reward that sums to 1
            gaps /= self.entries.sum(axis=0)
        else:  # a single weight is a difference with a column of zeros
            gaps = np.pad(gaps / np.where(self.sizes > 0, self.sizes, 1.0), ((0, 0), (0, 1)))
        leads = gaps[model.rivals.pair].sum(axis=0)
        fits = leads[:, None] > leads + self.loop.tolerance
        if self.fewest_possible == 1:
            fits[:-1, :-1] = False
        hardest = gaps[gaps.argmin(axis=0)]
        pairs = np.argwhere(fits & (hardest.diagonal()[:, None] >= hardest - _NOISE))
        for row in np.random.default_rng(0).permutation(len(gaps)):
            pairs = pairs[gaps[row, pairs[:, 0]] >= gaps[row, pairs[:, 1]] - _NOISE]
        for pair in pairs[np.argsort(leads[pairs] @ [-1, 1])[:_MOST_GUESSES]]:
            with suppress(SolverError):
                if self.attempt(np.isin(range(len(self.sizes)), pair), taking(model, completion)):
                    return

    def reweight(self) -> None:
        """Minimise ``sum |w_i| / (|last w_i| + e)`` at a fixed lead, a few times over."""
        assert self.best is not None
        model, sizes = self.model, self.sizes
        fixed = taking(model, planned_pairs(model, self.best))
        # Without |R|_1 <= 1, since the sparsest reward may have a far smaller lead for its norm.
        given = [self._optimal, *self.loop.constraints, *fixed]
        given.append(self.lead >= model.margins_for(self.best).sum() / 2)
        given += [cp.sum(self.entries @ model.weights) == 0] if self.center else []
        shares, support = sizes * np.abs(self.best), self.best != 0
        for smoothing in np.geomspace(0.3, 1e-3, _REWEIGHTINGS):
            if self.count <= self.fewest_possible:
                return
            prices = sizes * smoothing / (shares / shares.max() + smoothing)
            with suppress(SolverError, InfeasibleError):
                cost = cp.norm1(cp.multiply(prices, model.weights))
                shares = sizes * np.abs(self.loop.solve(-cost, given, commit=False).weights)
                previous, support = support, shares > 1e-7 * shares.max()
                if support.sum() < self.count and (support != previous).any():
                    self.attempt(support, fixed)
            self.loop.check_clock()

    def prune(self) -> None:
        """Leave out the smallest weights: many at once while that works, then one by one."""
        needed = np.zeros(len(self.sizes), dtype=bool)
        batch, failures = max(self.count // 2, 1), 0
        while self.count > self.fewest_possible and failures < _MOST_REMOVALS:
            assert self.best is not None
            support = self.best != 0
            open_ = np.flatnonzero(support & ~needed)
            if not len(open_):
                return
            smallest = open_[np.argsort(self.sizes[open_] * np.abs(self.best[open_]))[:batch]]
            support[smallest] = False
            with suppress(SolverError):
                fixed = taking(self.model, planned_pairs(self.model, self.best))
                if support.any() and self.attempt(support, fixed):
                    continue
            self.loop.check_clock()
            needed[smallest] = batch == 1
            batch, failures = max(batch // 2, 1), failures + (batch == 1)

    def prove(self, seconds: float | None) -> bool:
        """Look for a sparser reward by mixed-integer LP; say whether the best is then proven.

        A binary that is nearly 0 can let a weight through, so each support is put to `attempt`.
        """
        model, reach = self.model, self._reach()
        if reach is None:
            return False
        used = cp.Variable((2, len(self.sizes)), boolean=True)
        parts = cp.Variable(used.shape, nonneg=True)
        is_used = cp.sum(used, axis=0)
        unseen = UnseenChoice(model, r_max=1.0)
        constraints = [
            *self.relaxation.constraints,
            *unseen.constraints,
            self.lead >= self.loop.tolerance,
            cp.multiply(self.sizes, model.weights) == parts[0] - parts[1],
            cp.sum(parts) >= 1,
            parts <= cp.multiply(np.vstack([reach, reach]), used),
            is_used <= 1,
            cp.sum(used) <= self.count - 1,
        ]
        is_sound = True
        for _ in range(_MOST_CUTS):
            try:
                answer = self.loop.solve_plain(-cp.sum(used), constraints, time_limit=seconds)
            except InfeasibleError:
                return is_sound
            support = answer.evaluate(is_used) > 0.5
            if self.attempt(support, taking(model, unseen.chosen(answer))):
                return is_sound
            # Other signs, or other unseen actions, might have done with this support.
            is_one_lp = model.expert.is_complete and not self.loop.constraints
            is_sound &= is_one_lp or self.is_hopeless(support)
            constraints.append(~support * 1.0 @ is_used >= 1)
        return False

    def _only(self, support: Mask) -> list[cp.Constraint]:
        return [] if support.all() else [self.model.weights[~support] == 0]

    def _reach(self) -> Floats | None:
        """A bound on each ``size_i |w_i|`` that loses no support, if one is known."""
        if np.diff(self.entries.indptr).max() <= 1:  # the features do not overlap
            is_halved = self.center and self.entries.min() >= 0
            return np.full(len(self.sizes), 0.5 if is_halved else 1.0)
        if not self.loop.constraints:  # a cone, so the weights can be scaled at will
            return np.ones(len(self.sizes))
        scaled = self.entries.toarray() / np.where(self.sizes > 0, self.sizes, 1.0)
        if np.linalg.matrix_rank(scaled, rtol=1e-6) < len(self.sizes):
            return None
        return np.asarray(np.abs(np.linalg.pinv(scaled)).max(axis=1))
