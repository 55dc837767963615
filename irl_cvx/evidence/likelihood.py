"""What a log-likelihood offers to Newton's method and to standard errors.

A likelihood is a sum over *outcomes*, such as the choice of an action in a state, of a count
times a log-probability. Arrays here have a row per outcome.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Floats, Mask, Sparse, row_spans

_MOST_FEATURES_TO_FACTOR = 1024
_MOST_SCORES = 100_000_000


@dataclass(frozen=True, eq=False)
class Implicit:
    """Scores without their dense matrix, through some further unknowns u.

    A step changes the log-probabilities by ``on_weights @ step + on_unknowns @ u``, for the one u
    at which ``balance`` times that change is 0.
    """

    on_weights: Sparse
    on_unknowns: Sparse
    balance: Sparse


class Fit(ABC):
    """A log-likelihood at one vector of weights.

    Attributes
    ----------
    weights : ndarray, shape (k,)
    log_likelihood : float
    expected_counts, surprise : ndarray, shape (n,)
        How often each outcome should occur, and its count less that.
    """

    weights: Floats
    log_likelihood: float
    expected_counts: Floats
    surprise: Floats

    @property
    @abstractmethod
    def scores(self) -> Floats:
        """The gradient of each outcome's log-probability, of shape (n, k)."""

    @property
    def flow(self) -> Floats:
        """The vector for which the Hessian is ``-scores' diag(flow) scores``.

        Where no entry is negative, the log-likelihood lies below its tangent at these weights.
        """
        return self.expected_counts

    @property
    def least_flow(self) -> float:
        return float(self.flow.min())

    @property
    def gradient(self) -> Floats:
        return np.asarray(self.surprise @ self.scores)

    def response(self, step: Floats) -> Floats:
        """``scores @ step``."""
        return np.asarray(self.scores @ step)

    def implicit(self) -> Implicit:
        """The scores in a form that stays sparse when there are many weights."""
        n = len(self.surprise)
        return Implicit(sp.csr_array(self.scores), sp.csr_array((n, 0)), sp.csr_array((0, n)))

    def unknowns(self, step: Floats) -> Floats:
        """The u of `implicit` that goes with a step."""
        return np.zeros(0)

    @property
    def policy(self) -> Floats | None:
        """The policy that the fit predicts, of shape (S, A)."""
        return None

    @property
    def details(self) -> dict[str, Any]:
        """What a result keeps of the fit."""
        return {}


class LogLikelihood(ABC):
    """``sum counts * log p(outcome | weights)``.

    Attributes
    ----------
    counts : ndarray, shape (n,)
    is_watched, is_relevant : ndarray of bool, shape (n,)
        The outcomes that had a chance to be seen, and all on which the likelihood depends.
    sizes : ndarray, shape (k,)
        Each feature's largest absolute value, the unit in which its weight is judged.
    fills_in : bool
        Whether a factor of `Fit.implicit`'s matrices would be close to dense.
    remedies, when_infinite : str
        What to tell the user if there is no maximum, or if no weights give finite values.
    """

    counts: Floats
    is_watched: Mask
    is_relevant: Mask
    sizes: Floats
    fills_in = False
    remedies = 'Use Likelihood(penalty="auto"), or bound the weights more tightly.'
    when_infinite = "Add a feature that counts steps."

    @abstractmethod
    def at(self, weights: Floats, near: Any = None) -> Fit:
        """The fit at some weights; `InputError` where it is not finite.

        `near` is a fit at similar weights, which can only save time.
        """

    @abstractmethod
    def baselines(self) -> tuple[float, float]:
        """The log-likelihoods of choosing uniformly, and of the observed frequencies."""

    @abstractmethod
    def describe(self, outcome: int) -> str:
        """An outcome by its labels, for a message."""

    def head_start(self, origin: Fit) -> Fit:
        """A fit near the maximum, if there is a cheaper way there than Newton's steps."""
        return origin

    def by_unit(self) -> Sparse | None:
        """`counts` split by independent unit, such as a trajectory, with a row for each.

        It is None if the units are not known.
        """
        return None

    def scored(self, log_likelihood: float) -> str:
        """A log-likelihood beside its baselines, as a sentence."""
        totals = np.array([log_likelihood, *self.baselines()])
        fitted, uniform, counting = totals / self.n_choices / np.log(2) + 0.0
        return (
            f"Log-likelihood {log_likelihood:.3f} ({fitted:.4g} bits a choice; uniform gives "
            f"{uniform:.4g}, and counting {counting:.4g})."
            + " This fit is poor: it is worse than choosing uniformly."
            * bool(fitted < uniform - 1e-6)
        )

    def caveats(self, fit: Any) -> list[str]:
        """What may make a fit poor or misleading, as sentences."""
        return []

    def finite_region(self) -> tuple[Sparse, Sparse, Floats] | None:
        """(A, B, c) such that the likelihood is finite wherever ``A w + B u <= c`` for some u.

        It is None if all weights will do.
        """
        return None

    @property
    def n_choices(self) -> float:
        return float(self.counts.sum())

    @property
    def can_factor(self) -> bool:
        """Whether the dense scores are small enough to work with."""
        k = len(self.sizes)
        return k <= 12 or (k <= _MOST_FEATURES_TO_FACTOR and k * len(self.counts) <= _MOST_SCORES)

    def invisible(self, fit: Fit, outcomes: Mask, *, threshold: float = 1e-9) -> Floats:
        """An orthonormal basis, of shape (k, m), of the steps that leave these outcomes' odds."""
        return self._unseen_by(fit.scores if outcomes.all() else fit.scores[outcomes], threshold)

    def _unseen_by(self, rows: Floats, threshold: float) -> Floats:
        triangles = [np.linalg.qr(rows[at] / self.sizes, mode="r") for at in row_spans(*rows.shape)]
        triangle = np.linalg.qr(np.vstack([rows[:0], *triangles]), mode="r")
        _, strengths, directions = np.linalg.svd(triangle)
        rank = np.count_nonzero(strengths > threshold * strengths.max(initial=1.0))
        return np.asarray(np.linalg.qr((directions[rank:] / self.sizes).T)[0])

    def involved(self, directions: Floats) -> Mask:
        """The features that take part in some of these directions, of shape (k, m)."""
        basis = np.linalg.qr(directions * self.sizes[:, None])[0]
        return np.asarray(np.linalg.norm(basis, axis=1) > 1e-6)
