"""A function of very many outcomes, restated for Newton's method with one outcome per weight."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from irl_cvx.evidence.likelihood import Fit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, Mask

_FEWEST_SCORES = 500_000
_ROUNDING = 1e-13  # of an eigenvalue, relative to the largest


class Curved(Fit):
    """A fit that can give its gradient and Hessian without holding its scores."""

    @property
    @abstractmethod
    def information(self) -> Floats:
        """Minus the Hessian, of shape (k, k)."""


def is_worth_condensing(likelihood: LogLikelihood) -> bool:
    n, k = len(likelihood.counts), len(likelihood.sizes)
    return n > 4 * k and n * k > _FEWEST_SCORES


class Condensed(LogLikelihood):
    """The value, gradient and Hessian of `whole`, whose outcomes are the Hessian's axes.

    A last outcome, which no weight moves, carries the number of choices and the least flow.

    Parameters
    ----------
    whole : LogLikelihood
        Its fits are `Curved`.
    metric : ndarray, shape (k, k)
        ``step @ metric @ step`` is the squared length of the change in the log-odds. The axes have
        length 1 in it, so a step stays long where the likelihood levels off without a maximum.
    """

    def __init__(self, whole: LogLikelihood, metric: Floats) -> None:
        self.whole, self.sizes = whole, whole.sizes
        strengths, axes = np.linalg.eigh(metric / np.outer(self.sizes, self.sizes))
        is_visible = strengths > _ROUNDING * strengths.max(initial=1e-9)
        lengths, axes = np.sqrt(strengths[is_visible]), axes[:, is_visible]
        self.root = (axes * lengths).T * self.sizes
        self.steps = axes / lengths / self.sizes[:, None]
        self.counts = np.append(np.zeros(len(lengths)), whole.n_choices)
        self.is_watched = self.is_relevant = np.ones(len(self.counts), dtype=bool)

    def at(self, weights: Floats, near: Any = None) -> Fit:
        return _CondensedFit(self, self.whole.at(weights, None if near is None else near.whole))

    def invisible(self, fit: Fit, outcomes: Mask, *, threshold: float = 1e-9) -> Floats:
        """Every fit's scores are `root` turned, so no Hessian is needed."""
        return self._unseen_by(np.vstack([self.root, 0 * self.sizes]), threshold)

    def baselines(self) -> tuple[float, float]:
        return self.whole.baselines()

    def describe(self, outcome: int) -> str:
        return "what was never chosen"

    def caveats(self, fit: Any) -> list[str]:
        return self.whole.caveats(fit.whole)


class _CondensedFit(Fit):
    def __init__(self, condensed: Condensed, whole: Any) -> None:
        self._condensed, self.whole = condensed, whole
        self.weights, self.log_likelihood = whole.weights, whole.log_likelihood

    @cached_property
    def _eigen(self) -> tuple[Floats, Floats]:
        steps = self._condensed.steps
        strengths, axes = np.linalg.eigh(steps.T @ self.whole.information @ steps)
        return strengths, axes

    @cached_property
    def scores(self) -> Floats:
        return np.vstack([self._eigen[1].T @ self._condensed.root, np.zeros(len(self.weights))])

    @cached_property
    def flow(self) -> Floats:
        return np.append(self._eigen[0], min(self.whole.least_flow, 0.0))

    @property
    def least_flow(self) -> float:
        """Where the whole's flows show that it is concave, no Hessian is needed."""
        return 0.0 if self.whole.least_flow >= 0 else super().least_flow

    @cached_property
    def expected_counts(self) -> Floats:  # type: ignore[override]
        return np.abs(self.flow)

    @cached_property
    def surprise(self) -> Floats:  # type: ignore[override]
        return np.append(self.whole.gradient @ self._condensed.steps @ self._eigen[1], 0.0)

    @property
    def policy(self) -> Any:
        return self.whole.policy

    @property
    def details(self) -> dict[str, Any]:
        return dict(self.whole.details)
