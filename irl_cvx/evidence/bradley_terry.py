"""The likelihood of preferences, after Bradley and Terry (1952)."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, xlogy

from irl_cvx.evidence.comparisons import Comparisons
from irl_cvx.evidence.condensed import Condensed, Curved, is_worth_condensing
from irl_cvx.evidence.likelihood import Fit, Implicit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, Sparse, gram, scale_rows

_MOST_CONDENSED_FEATURES = 200
_MOST_SECANT_STEPS = 30
_SHORT_STEP = 3e-6  # in all the leads together; Newton's method stops at 1e-5


class BradleyTerry(LogLikelihood):
    """``sum count * log sigmoid(return(better) - return(worse))``.

    Its outcomes are each pair as it was judged, and then each pair the other way round.
    `factors` are two matrices whose product is `differences`, up to rounding.
    """

    def __init__(
        self,
        comparisons: Comparisons,
        differences: Any,
        sizes: Floats,
        factors: tuple[Sparse, Sparse],
    ) -> None:
        self.comparisons, self.sizes, self.wins = comparisons, sizes, comparisons.counts
        self.differences, self._factors = differences, factors
        self.counts = np.append(self.wins, 0 * self.wins)
        self.is_watched = self.is_relevant = np.tile(self.wins > 0, 2)

    def at(self, weights: Floats, near: Any = None) -> "_Fit":
        return _Fit(self, weights)

    def gram(self, shares: Floats) -> Floats:
        """``differences' diag(shares) differences``."""
        if sp.issparse(self.differences):
            return np.asarray((self.differences.T @ scale_rows(self.differences, shares)).toarray())
        return gram(self.differences, shares)

    def slope_at(self, weights: Floats) -> Floats:
        """The gradient alone, through the factors where short segments make them the smaller."""
        is_shorter = sum(factor.size for factor in self._factors) < self.differences.size / 2
        if not is_shorter:
            return self.at(weights).gradient
        changes, features = self._factors
        return np.asarray(self.wins * expit(changes @ (features @ -weights)) @ changes @ features)

    def condensed(self) -> LogLikelihood:
        if len(self.sizes) > _MOST_CONDENSED_FEATURES or not is_worth_condensing(self):
            return self
        return _Condensed(self, self.gram(np.sign(self.wins)))

    def baselines(self) -> tuple[float, float]:
        """Counting takes pairs with the same difference, in either order, to be one question."""
        return float(-np.log(2) * self.wins.sum()), self._counting

    @cached_property
    def _counting(self) -> float:
        probe = self.differences @ (np.random.default_rng(0).random(len(self.sizes)) / self.sizes)
        question = np.unique(np.abs(probe), return_inverse=True)[1]
        asked = np.bincount(question, self.wins)
        ayes = np.bincount(question, self.wins * (1 + np.sign(probe)) / 2)
        return float(
            (xlogy(ayes, ayes) + xlogy(asked - ayes, asked - ayes) - xlogy(asked, asked)).sum()
        )

    def by_unit(self) -> Sparse | None:
        units = self.comparisons.units
        entries = np.ones(len(units)), units, np.arange(len(units) + 1)
        return sp.csr_array(entries, shape=(len(units), len(self.counts))) if len(units) else None

    def describe(self, outcome: int) -> str:
        is_reversed, pair = divmod(outcome, len(self.wins))
        return "the reverse of " * is_reversed + self.comparisons.describe(pair)

    def caveats(self, fit: Any) -> list[str]:
        leads = fit.leads[self.wins > 0]
        ties = np.flatnonzero(self.wins)[leads == 0]
        # A pair with the same features on both sides always ties, so that is no mistake.
        if leads.min() < 0 or not leads.any() or abs(self.differences[ties]).sum() > 0:
            return []
        return [
            "This reward orders every pair rightly, so the preferences' likelihood has no maximum, "
            "and they do not fix the reward's scale."
        ]


class _Condensed(Condensed):
    def head_start(self, origin: Any) -> Fit:
        """BFGS, whose steps need no Hessian. They keep their length where there is no maximum."""
        whole, weights = cast(BradleyTerry, self.whole), origin.weights
        # This inverse Hessian is exact at 0, for equal counts.
        inverse = 4 / whole.wins[whole.wins > 0].mean() * np.eye(len(self.root))
        slope = whole.slope_at(weights) @ self.steps
        for _ in range(_MOST_SECANT_STEPS):
            step = inverse @ slope
            if np.linalg.norm(step) <= _SHORT_STEP:
                return cast(Fit, max(origin, self.at(weights), key=lambda fit: fit.log_likelihood))
            weights = weights + self.steps @ step
            fall = slope - (slope := whole.slope_at(weights) @ self.steps)
            if not step @ fall > 0:
                break
            away = np.eye(len(step)) - np.outer(step, fall) / (step @ fall)
            inverse = away @ inverse @ away.T + np.outer(step, step) / (step @ fall)
        return cast(Fit, origin)


class _Fit(Curved):
    def __init__(self, likelihood: BradleyTerry, weights: Floats) -> None:
        self._likelihood, self.weights = likelihood, weights
        self.leads: Floats = likelihood.differences @ weights
        # The odds of both orders, scaled so that the larger is 1, cannot overflow.
        behind = np.minimum(self.leads, 0)
        right, wrong = np.exp(behind), np.exp(behind - self.leads)
        total = right + wrong
        self._right, self._wrong = right / total, wrong / total
        self.log_likelihood = float(likelihood.wins @ (behind - np.log(total)))

    @cached_property
    def expected_counts(self) -> Floats:  # type: ignore[override]
        return np.ravel(self._likelihood.wins * [self._right, self._wrong])

    @cached_property
    def surprise(self) -> Floats:  # type: ignore[override]
        return np.ravel(self._likelihood.wins * [self._wrong, -self._wrong])

    @cached_property
    def _sparse_scores(self) -> Sparse:
        rows = sp.csr_array(self._likelihood.differences)
        return sp.vstack([scale_rows(rows, self._wrong), scale_rows(rows, -self._right)], "csr")

    @cached_property
    def scores(self) -> Floats:
        return np.asarray(self._sparse_scores.toarray())

    @cached_property
    def gradient(self) -> Floats:
        return np.asarray((self._likelihood.wins * self._wrong) @ self._likelihood.differences)

    @property
    def information(self) -> Floats:
        return self._likelihood.gram(self._likelihood.wins * self._right * self._wrong)

    def response(self, step: Floats) -> Floats:
        change = self._likelihood.differences @ step
        return np.append(self._wrong * change, -self._right * change)

    def implicit(self) -> Implicit:
        n = len(self.surprise)
        return Implicit(self._sparse_scores, sp.csr_array((n, 0)), sp.csr_array((0, n)))
