"""Preferences between trajectories, and no evidence at all, as parts of a model."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence.bradley_terry import BradleyTerry
from irl_cvx.evidence.comparisons import Comparisons
from irl_cvx.evidence.expert import Default
from irl_cvx.evidence.likelihood import LogLikelihood
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, largest, listing
from irl_cvx.mdp.planning import Plan
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.rivals import Rivals


class _RowsPart(Part):
    """Evidence whose margins are ``rows @ weights``, whatever the dynamics."""

    @property
    @abstractmethod
    def rows(self) -> Sparse: ...

    @property
    def counts(self) -> Floats:
        return np.zeros(self.features.mdp.n_pairs)

    def default(self) -> Default:
        default: Default = self.evidence.default()
        return default

    def require_choices(self, who: str) -> None:
        pass

    def margins_for(self, weights: Floats) -> Floats:
        return np.asarray(self.rows @ weights)

    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        return self.rows[rows]

    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        return np.asarray(coefficients @ self.rows)

    def scale_of(self, weights: Floats) -> float:
        return max(largest(self.margins_for(weights)), largest(self.features.reward(weights)))

    def _plan(self, weights: Floats) -> Plan | None:
        try:
            mdp = self.features.mdp
            plan: Plan = mdp.plan(self.features.reward(weights), horizon=self.evidence.horizon)
        except InputError:  # there is no table, or at a discount of 1 a loop pays for ever
            return None
        return plan

    def _policy(self, plan: Plan | None) -> Floats:
        """Rows of zeros, which stand for unknown actions, if the reward has no best policy."""
        return np.asarray(self.features.mdp.spread(0.0)) if plan is None else plan.policy


class PreferencePart(_RowsPart):
    """A margin is ``return(better) - return(worse)``. Its rival is the worse one's first step."""

    @property
    def _comparisons(self) -> Comparisons:
        comparisons: Comparisons = self.evidence.comparisons
        return comparisons

    @cached_property
    def _changes(self) -> Sparse:
        return self._comparisons.changes(self.features)

    @cached_property
    def _differences(self) -> Sparse | Floats:
        return self._comparisons.differences(self._changes, self.features)

    @cached_property
    def _judged(self) -> Indices:
        return np.flatnonzero(self._comparisons.counts)

    @cached_property
    def rows(self) -> Sparse:
        is_all = len(self._judged) == len(self._comparisons.counts)
        return sp.csr_array(self._differences if is_all else self._differences[self._judged])

    def margins_for(self, weights: Floats) -> Floats:
        return np.asarray(self._differences @ weights)[self._judged]

    @cached_property
    def likelihood(self) -> BradleyTerry:
        factors = self._changes, self.features.matrix
        return BradleyTerry(self._comparisons, self._differences, self.features.sizes, factors)

    def condensed_likelihood(self) -> LogLikelihood:
        return self.likelihood.condensed()

    @cached_property
    def rivals(self) -> Rivals:
        segments = self._comparisons.segments
        step = segments.starts[self._comparisons.worse[self._judged]]
        state, action = segments.states[step], segments.actions[step]
        pair, twin = self.features.mdp.pair_index(state, action), np.diff(self.rows.indptr) == 0
        return Rivals(state, action, pair, np.arange(len(step)), twin)

    def describe(self, rival: int) -> str:
        return self._comparisons.describe(self._judged[rival])

    def contradictions(self) -> list[str]:
        cycle = [self._comparisons.describe(at) for at in self._comparisons.cycle(self.features)]
        if not cycle:
            return []
        return [
            f"These preferences form a cycle, so they can all hold only as ties: "
            f"{listing(cycle, most=30)}. Likelihood() allows for mistakes."
        ]

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        margins, negligible = self.margins_for(weights), tolerance * self.scale_of(weights)
        violation = max(0.0, float(-margins.min()))
        return self._policy(self._plan(weights)) if needs_policy else None, Certificate(
            violation=violation,
            expert_is_optimal=violation <= negligible,
            degenerate=largest(margins) <= negligible,
        )


class EmptyPart(_RowsPart):
    """No evidence: it has no margins, and allows every reward."""

    @cached_property
    def rows(self) -> Sparse:
        return sp.csr_array((0, self.features.n_features))

    @property
    def likelihood(self) -> LogLikelihood:
        raise InputError(
            "A model without evidence has no likelihood. Give it an expert, or solve an objective "
            "of the weights alone, such as -L1(), under your constraints."
        )

    @cached_property
    def rivals(self) -> Rivals:
        none: Any = np.zeros(0, np.intp)
        return Rivals(none, none, none, none, none > 0)

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        mdp, plan = self.features.mdp, self._plan(weights)
        degenerate = not self.features.reward(weights).any()
        if plan is not None:
            degenerate = largest(plan.losses(mdp)) <= tolerance * self.scale_of(weights)
        return self._policy(plan), Certificate(degenerate=degenerate)
