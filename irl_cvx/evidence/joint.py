"""The sum of several log-likelihoods that share their weights."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.evidence.likelihood import Fit, Implicit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, Sparse


def overlaid(policies: list[Floats | None]) -> Floats | None:
    """In each state, the first policy that acts there. If any depends on time, the result does."""
    given = [policy for policy in policies if policy is not None]
    if not given:
        return None
    times = max(policy.shape[:-2] for policy in given)
    whole = np.zeros((*times, *given[0].shape[-2:]))
    for policy in given:
        span = whole[: len(policy)] if policy.ndim == 3 else whole
        span += policy * ~span.any(axis=-1, keepdims=True)
    return whole


def _chained(each: list[Any], name: str) -> Any:
    return np.concatenate([getattr(one, name) for one in each])


class Joint(LogLikelihood):
    """Its outcomes are theirs, one after another. `predict` makes one policy of their fits."""

    def __init__(
        self, each: list[LogLikelihood], predict: Callable[[list[Fit]], Floats | None]
    ) -> None:
        self._predict = predict
        self._each, self.sizes = each, np.max([one.sizes for one in each], axis=0)
        self.counts, self.is_watched = _chained(each, "counts"), _chained(each, "is_watched")
        self.is_relevant = _chained(each, "is_relevant")
        self.fills_in = any(one.fills_in for one in each)

    def at(self, weights: Floats, near: Any = None) -> Fit:
        nears = [None] * len(self._each) if near is None else near.each
        fits = [one.at(weights, fit) for one, fit in zip(self._each, nears, strict=True)]
        return _JointFit(fits, self._predict)

    def baselines(self) -> tuple[float, float]:
        uniform, counting = np.sum([one.baselines() for one in self._each], axis=0)
        return float(uniform), float(counting)

    def by_unit(self) -> Sparse | None:
        each = [one.by_unit() for one in self._each]
        return None if any(units is None for units in each) else sp.block_diag(each, "csr")

    def describe(self, outcome: int) -> str:
        starts = np.cumsum([0, *(len(one.counts) for one in self._each)])
        at = int(np.searchsorted(starts, outcome, side="right")) - 1
        return f"{self._each[at].describe(outcome - starts[at])} of expert {at}"

    def caveats(self, fit: Any) -> list[str]:
        pairs = zip(self._each, fit.each, strict=True)
        return list(dict.fromkeys(line for one, own in pairs for line in one.caveats(own)))

    def finite_region(self) -> tuple[Sparse, Sparse, Floats] | None:
        regions = [region for one in self._each if (region := one.finite_region())]
        if not regions:
            return None
        on_weights, on_unknowns, limits = zip(*regions, strict=True)
        return sp.vstack(on_weights), sp.block_diag(on_unknowns), np.concatenate(limits)


class _JointFit(Fit):
    def __init__(self, each: list[Fit], predict: Callable[[list[Fit]], Floats | None]) -> None:
        self._predict = predict
        self.each, self.weights = each, each[0].weights
        self.log_likelihood = sum(one.log_likelihood for one in each)
        self.expected_counts = _chained(each, "expected_counts")
        self.surprise = _chained(each, "surprise")

    @cached_property
    def scores(self) -> Floats:
        return np.asarray(_chained(self.each, "scores"))

    @cached_property
    def flow(self) -> Floats:
        return np.asarray(_chained(self.each, "flow"))

    @property
    def gradient(self) -> Floats:
        return np.asarray(np.sum([one.gradient for one in self.each], axis=0))

    def response(self, step: Floats) -> Floats:
        return np.concatenate([one.response(step) for one in self.each])

    def implicit(self) -> Implicit:
        forms = [one.implicit() for one in self.each]
        return Implicit(
            sp.vstack([form.on_weights for form in forms], "csr"),
            sp.block_diag([form.on_unknowns for form in forms], "csr"),
            sp.block_diag([form.balance for form in forms], "csr"),
        )

    def unknowns(self, step: Floats) -> Floats:
        return np.concatenate([one.unknowns(step) for one in self.each])

    @property
    def policy(self) -> Floats | None:
        return self._predict(self.each)

    @property
    def details(self) -> dict[str, Any]:
        """Those of the fit that gives the whole policy, if one does."""
        policy = self.policy
        whole = (one for one in self.each if np.array_equal(one.policy, policy))  # type: ignore[arg-type]
        return next((one.details for one in whole), {})
