"""A sum of very many hinges, stated through tangents to the sums of a few hundred bundles."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Floats, Indices, Mask
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.methods.polytope import gap_rows
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary

_FEWEST_ROWS_WORTH_ROUNDS = 1500
_MOST_DENSE_ENTRIES = 100_000_000
_N_BUNDLES = 200
_IDLE_ROUNDS = 3


class Shortfall(Method):
    """``sum_c prices[c] * max(0, 1 - min lead)``, where a lead is ``Q(chosen) - Q(other)``.

    The sum is over the pairs c in `chosen`, and the minimum over each one's `other` pairs. It is
    convex, so subtract it. With few features and many states, the choices are gathered in
    bundles. Each round adds a tangent to every bundle whose sum was understated, until none is.

    Parameters
    ----------
    model : Model
    chosen, other : ndarray of int
        Pairs, sorted by `chosen`.
    prices : ndarray, shape (n_pairs,)
    """

    is_one_program = True

    def __init__(self, model: Vocabulary, chosen: Indices, other: Indices, prices: Floats) -> None:
        self.model, self.chosen, self.other, self.choices = model, chosen, other, Blocks(chosen)
        self.prices = prices[chosen[self.choices.starts]]

    def start(self) -> None:
        model, n_choices = self.model, len(self.prices)
        fits = (
            _FEWEST_ROWS_WORTH_ROUNDS
            <= len(self.chosen)
            <= _MOST_DENSE_ENTRIES // model.weights.size
        )
        self.is_bundled = model.has_few_features and fits and not self.loop.whole
        if not self.is_bundled:
            return
        gaps = gap_rows(model.expert_part, model.expert.policy)[0]
        self.leads = gaps[self.other] - gaps[self.chosen]
        # States with neighbouring numbers tend to have like leads, which makes tangents tight.
        self.bundle = np.arange(n_choices) * min(_N_BUNDLES, n_choices) // n_choices
        self.totals = np.bincount(self.bundle, self.prices)
        self.owners, self.idle = np.zeros(0, np.intp), np.zeros(0, np.intp)
        self.slopes, self.levels = np.zeros((0, model.weights.size)), np.zeros(0)
        self.best = np.inf
        self._add_tangents(
            np.arange(len(self.totals)), self.choices.starts, np.ones(n_choices, bool)
        )

    def _add_tangents(self, bundles: Indices, least: Indices, is_short: Mask) -> None:
        """Each bundle's mean shortfall, if its choices stay short and keep their least lead."""
        shares = self.prices * is_short / self.totals[self.bundle]
        mean = sp.csr_array((shares, (self.bundle, least)), (len(self.totals), len(self.leads)))[
            bundles
        ]
        self.owners, self.idle = np.append(self.owners, bundles), np.append(self.idle, 0 * bundles)
        self.slopes = np.vstack([self.slopes, mean @ self.leads])
        self.levels = np.append(self.levels, mean.sum(axis=1))

    def build(self) -> Piece:
        model = self.model
        if self.is_bundled:
            self.slack = cp.Variable(len(self.totals), name="slack")
            rows = self.slopes @ model.weights >= self.levels - self.slack[self.owners]
            return self.totals @ self.slack, [rows, self.slack >= 0]
        slack = cp.Variable(len(self.prices), name="slack")
        leads = model.advantages[self.chosen] - model.advantages[self.other]
        owners = self.choices.repeat(np.arange(len(self.prices)))
        return self.prices @ slack, [leads >= 1 - slack[owners], slack >= 0]

    def refine(self, answer: Answer) -> bool:
        if not self.is_bundled:
            return False
        leads, slack = self.leads @ answer.weights, answer.evaluate(self.slack)
        least = self.choices.argmin(leads)
        true = np.bincount(self.bundle, self.prices * np.maximum(1 - leads[least], 0.0))
        stated = np.zeros(len(true))
        tangents = self.levels - self.slopes @ answer.weights
        np.maximum.at(stated, self.owners, tangents)
        understated = true - self.totals * stated
        if understated.sum() <= self.loop.tolerance * max(true.sum(), self.prices.sum() / 100):
            return False
        self.idle = np.where(tangents < slack[self.owners] - 1e-6, self.idle + 1, 0)
        if answer.value < self.best - self.loop.tolerance / 100:  # else dropping could cycle
            self.best, kept = answer.value, self.idle < _IDLE_ROUNDS
            self.owners, self.idle = self.owners[kept], self.idle[kept]
            self.slopes, self.levels = self.slopes[kept], self.levels[kept]
        wrong = np.flatnonzero(understated > understated.sum() / (10 * len(true)))
        self._add_tangents(wrong, least, leads[least] < 1)
        return True

    def report(self, answer: Answer) -> Report | None:
        if not self.is_bundled:
            return None
        least = self.choices.minimum(self.leads @ answer.weights)
        return Report(value=float(self.prices @ np.maximum(1 - least, 0.0)))
