"""The search over supports, the sets of weights that are not zero."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, InputError, SolverError
from irl_cvx.mdp.arrays import Floats, Mask
from irl_cvx.mdp.limits import FEW_BINARIES, MOST_BINARIES, MOST_DENSE_ENTRIES
from irl_cvx.methods.completions import (
    UnseenChoice,
    are_ties,
    best_completion,
    inequalities,
    taking,
)
from irl_cvx.methods.polytope import count_rows
from irl_cvx.methods.signs import MOST_TRIES, SECONDS_TO_PROVE, UnitNorm
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary

_MOST_ENTRIES_BY_DEFAULT = 1_000_000  # past this, one LP of the proof takes all its time


class Cardinality(Method):
    """``|w|_0``, the number of weights that are not zero: a value to subtract.

    The fewest that can be are tried first. Failing that, reweighted L1 finds a sparse reward, and
    a mixed-integer LP finds a sparser one or proves that there is none. Of the rewards with those
    entries and signs, the one with the largest `positive` is returned.

    Parameters
    ----------
    model : Model
    where : sequence
        Constraints that make the expert optimal, and give the reward an L1 norm of 1.
    positive : cvxpy.Expression
        Concave, and in proportion to the weights. A reward counts only if this is above 0.
    zero_sum : bool
        Whether the constraints include ``sum R = 0``.
    exact : bool, optional
        As for `Sparsest`.
    """

    commits = True

    def __init__(
        self,
        model: Vocabulary,
        where: Sequence[Any],
        *,
        positive: cp.Expression,
        zero_sum: bool,
        exact: bool | None = None,
    ) -> None:
        self.model, self.where, self.lead = model, where, positive
        self.zero_sum, self.exact = zero_sum, exact

    def start(self) -> None:
        self.entries = self.model.features.merged
        self.sizes, self.sums = np.asarray(abs(self.entries).sum(axis=0)), self.entries.sum(axis=0)
        if self.exact and len(self.sizes) > MOST_BINARIES:
            raise InputError(
                f"{self} takes at most {MOST_BINARIES} weights, not {len(self.sizes):,}. "
                "Leave out exact=True to use reweighted L1, or see two_sparse_rewards."
            )
        self.given, self.noise = [*self.where, *self.loop.constraints], self.loop.tolerance / 100
        # A reward that sums to 0 takes two weights, unless a single feature does.
        self.fewest = 1 + int(self.zero_sum and np.all(abs(self.sums) > self.noise * self.sizes))
        # The sparsest weights so far, and their count. Only weights that pass `_attempt` are kept.
        self.best, self.count = np.zeros(len(self.sizes)), len(self.sizes) + 1

    def build(self) -> Piece:
        if not self.best.any():  # the convex part alone, so that a contradiction shows at once
            return 0 * self.model.weights[0], list(self.where)
        entries, signs = self.entries @ self.model.weights, np.sign(self.entries @ self.best)
        face = [cp.multiply(signs, entries)[signs != 0] >= 0, signs @ entries == 1]
        return -self.lead, [*self.where, *face, *self._only(self.best != 0), *self._as_best()]

    def refine(self, answer: Answer) -> bool:
        if self.best.any():
            flaw = answer.adopt(answer.following(np.where(self.best, answer.weights, 0.0)))
            if flaw is not None:
                raise SolverError(f"{answer.solver}'s reward needs its tiny entries: {flaw}.")
            return False
        self.is_exact, self.method = self._search()
        self.loop.check_clock()
        if self.is_exact and not self.best.any():
            advice = self.owner.when_degenerate if self.owner else ""
            raise InfeasibleError(f"Every reward that is left is degenerate. {advice}")
        if not self.best.any() or (self.exact and not self.is_exact):
            raise SolverError(
                f"{self} {'has no proof' if self.best.any() else 'found no reward'}. The exact "
                "search needs exact=True or few weights, linear constraints, independent features "
                "and a solver that takes integers, such as HIGHS."
            )
        return True

    def report(self, answer: Answer) -> Report:
        count = int(np.count_nonzero(answer.weights))
        verdict = "No reward has fewer" if self.is_exact else "A reward with fewer may exist"
        return Report(
            value=count,
            details={"nonzeros": count, "exact": self.is_exact, "method": self.method},
            notes=[f"Non-zero weights: {count}, by {self.method}. {verdict}."],
            is_local=not self.is_exact,
        )

    def _search(self) -> tuple[bool, str]:
        """Say whether what is found, be it nothing, is proven, and by what."""
        everything = np.ones(len(self.sizes), dtype=bool)
        if not self._attempt(everything) and self._is_hopeless(everything):
            return True, "reweighted L1"
        for step, name in (
            (self._try_fewest, "direct search"),
            (self._reweight, "reweighted L1"),
            (self._prune, "reweighted L1"),
        ):
            if self.best.any() and self.count > self.fewest:
                step()
            if self.count <= self.fewest:
                return True, name
        n_entries = len(everything) * len(self.model.rivals)
        is_small = len(everything) <= FEW_BINARIES
        is_small &= n_entries <= _MOST_ENTRIES_BY_DEFAULT
        if (is_small if self.exact is None else self.exact) and self.loop.takes_integers:
            with suppress(SolverError):
                relaxation, reach = self.loop.relaxation(self.lead, self.given), self._reach()
                if reach is not None and relaxation.is_lp():
                    return self._prove(relaxation, reach), "mixed-integer LP"
        return False, "reweighted L1"

    def _only(self, support: Mask) -> list[cp.Constraint]:
        return [] if support.all() else [self.model.weights[~support] == 0]

    def _as_best(self) -> list[cp.Constraint]:
        """The actions of unseen states stay those of the best reward so far."""
        return taking(best_completion(self.model, self.best))

    def _is_hopeless(self, support: Mask, fixed: Any = ()) -> bool:
        """Whether these weights alone give no lead even in the convex relaxation."""
        # Relaxed values can make the lead unbounded. Without them, a cap only makes solvers wander.
        lead = self.lead if self.model.margin_map.is_linear else cp.minimum(self.lead, 1)
        with suppress(InfeasibleError):
            constraints = [*self.given, *self._only(support), *fixed]
            return self.loop.solve(lead, constraints, commit=False).value <= self.loop.tolerance
        return True

    def _attempt(self, support: Mask, fixed: Any = ()) -> bool | None:
        """Maximise the lead with these weights alone, and keep an answer that is sparser.

        Says whether there is a lead, or None if the solver could not tell.
        """
        margins, constraints = self.model.margin_map, [*self.given, *self._only(support), *fixed]
        try:
            if self._is_hopeless(support, fixed):  # spares a long search for signs
                return False
            weights = self.loop.solve(self.lead, constraints).weights
        except (InfeasibleError, SolverError) as error:
            self.loop.check_clock()
            return False if isinstance(error, InfeasibleError) else None
        weights[~support | (self.sizes * np.abs(weights) <= self.noise)] = 0.0
        has_lead = margins.at(weights).max() > 2 * self.loop.tolerance * margins.scale(weights)
        if has_lead and np.count_nonzero(weights) < self.count:
            self.best, self.count = weights, int(np.count_nonzero(weights))
        return bool(has_lead)

    def _try_fewest(self) -> None:
        """Try the supports of one weight, or of two if the reward sums to 0, that fit the rows.

        Reweighting misses those whose lead is small for their norm.
        """
        model, k = self.model, len(self.sizes)
        if count_rows(model) * k > MOST_DENSE_ENTRIES:
            return
        stack = inequalities(model, best_completion(model, self.best))
        gaps = stack.rows(near=self.best).toarray()
        if self.fewest == 2:  # each column becomes a reward that sums to 1
            gaps /= self.sums
        else:  # a single weight is a difference with a column of zeros
            gaps = np.pad(gaps / np.where(self.sizes > 0, self.sizes, 1.0), ((0, 0), (0, 1)))
        leads = gaps[~are_ties(stack)].sum(axis=0)
        fits = leads[:, None] > leads + self.loop.tolerance
        fits[:k, :k] &= self.fewest == 2
        hardest = gaps[gaps.argmin(axis=0)]
        pairs = np.argwhere(fits & (hardest.diagonal()[:, None] >= hardest - self.noise))
        for row in np.random.default_rng(0).permutation(len(gaps)):
            pairs = pairs[gaps[row, pairs[:, 0]] >= gaps[row, pairs[:, 1]] - self.noise]
        for pair in pairs[np.argsort(leads[pairs] @ [-1, 1])[:MOST_TRIES]]:
            if self._attempt(np.isin(range(k), pair), self._as_best()):
                return

    def _reweight(self) -> None:
        """Minimise ``sum |w_i| / (|last w_i| + e)`` at a fixed lead, a few times over."""
        loop, sizes, fixed = self.loop, self.sizes, self._as_best()
        # Without the norm, since the sparsest reward may have a far smaller lead for its norm.
        parts = (part for term in self.where for _, part in loop.parts(term))
        given = [*(part for part in parts if not isinstance(part, UnitNorm)), *loop.constraints]
        given += [*fixed, self.lead >= self.model.margin_map.at(self.best).sum() / 2]
        shares, support = sizes * np.abs(self.best), self.best != 0
        for smoothing in np.geomspace(0.3, 1e-3, 6):
            prices = sizes * smoothing / (shares / shares.max() + smoothing)
            with suppress(SolverError, InfeasibleError):
                cost = cp.norm1(cp.multiply(prices, self.model.weights))
                shares = sizes * np.abs(loop.solve(-cost, given, commit=False).weights)
                previous, support = support, shares > 10 * self.noise * shares.max()
                if support.sum() < self.count and (support != previous).any():
                    self._attempt(support, fixed)
            if self.count <= self.fewest:
                return

    def _prune(self) -> None:
        """Leave out the smallest weights: many at once while that works, then one by one."""
        is_needed, batch = np.zeros(len(self.sizes), dtype=bool), self.count // 2
        while self.count > self.fewest and is_needed.sum() < min(MOST_TRIES, self.count):
            support = self.best != 0
            open_ = np.flatnonzero(support & ~is_needed)
            smallest = open_[np.argsort(self.sizes[open_] * np.abs(self.best[open_]))[:batch]]
            support[smallest] = False
            if not (support.any() and self._attempt(support, self._as_best())):
                is_needed[smallest], batch = batch == 1, max(batch // 2, 1)

    def _prove(self, relaxation: cp.Problem, reach: Floats) -> bool:
        """Look for a sparser reward by mixed-integer LP; say whether the best is then proven.

        A binary that is nearly 0 can let a weight through, so each support is put to `_attempt`.
        """
        model, seconds = self.model, None if self.exact else SECONDS_TO_PROVE
        used = cp.Variable((2, len(self.sizes)), boolean=True)
        parts, is_used = cp.Variable(used.shape, nonneg=True), cp.sum(used, axis=0)
        unseen = UnseenChoice(model, r_max=1.0)
        constraints = [
            *relaxation.constraints,
            *unseen.constraints,
            relaxation.objective.expr >= self.loop.tolerance,
            cp.multiply(self.sizes, model.weights) == parts[0] - parts[1],
            cp.sum(parts) >= 1,
            parts <= cp.multiply(np.vstack([reach, reach]), used),
            is_used <= 1,
            cp.sum(used) <= self.count - 1,
        ]
        # Unless a support is one LP, other signs or unseen actions might have done with it.
        is_sound, is_one_lp = True, model.margin_map.is_linear and not self.loop.constraints
        for _ in range(2 * MOST_TRIES):
            try:
                answer = self.loop.solve_plain(-cp.sum(used), constraints, time_limit=seconds)
            except InfeasibleError:
                return is_sound
            support = answer.evaluate(is_used) > 0.5
            if verdict := self._attempt(support, taking(unseen.chosen(answer))):
                return is_sound
            is_sound &= (is_one_lp and verdict is not None) or self._is_hopeless(support)
            constraints.append(~support * 1.0 @ is_used >= 1)
        return False

    def _reach(self) -> Floats | None:
        """A bound on each ``size_i |w_i|`` that loses no support, if one is known."""
        if np.diff(self.entries.indptr).max() <= 1:  # the features do not overlap
            is_halved = self.zero_sum and self.entries.min() >= 0
            return np.full(len(self.sizes), 0.5 if is_halved else 1.0)
        if not self.loop.constraints:  # a cone, so the weights can be scaled at will
            return np.ones(len(self.sizes))
        scaled = self.entries.toarray() / np.where(self.sizes > 0, self.sizes, 1.0)
        if np.linalg.matrix_rank(scaled, rtol=self.loop.tolerance) < len(self.sizes):
            return None
        return np.asarray(np.abs(np.linalg.pinv(scaled)).max(axis=1))
