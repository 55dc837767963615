"""An expert who makes a known number of choices, as a part of a model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.evidence import Expert, timing
from irl_cvx.evidence.expert import Default
from irl_cvx.evidence.likelihood import LogLikelihood
from irl_cvx.evidence.timed_choices import EntropyDual, TimedChoices
from irl_cvx.mdp import sweeps
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, largest
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import are_even, normalise, state_totals
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.expert_part import ExpertPart, has_few_features, require_actions
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.rivals import Rivals


class HorizonPart(Part):
    """Margins are ``Q_t(s, expert) - Q_t(s, a)``, with the rivals of each time in turn.

    Everything comes from sweeps over the MDP, unless a program needs a variable for the value of
    each time and state. Those margins come from an MDP with such states, built on first use.
    """

    def __init__(self, model: Any, expert: Expert, features: Features) -> None:
        super().__init__(model, expert, features)
        expert.require_fits(features)
        assert expert.horizon is not None
        self.mdp, self.by_time = expert.mdp, timing.counts_by_time(expert, expert.horizon)
        mdp = self.mdp
        self.is_complete = all(state_totals(mdp, n)[mdp.pair_state].all() for n in self.by_time)
        is_few = has_few_features(features.n_features, expert.horizon * mdp.n_states)
        self.has_explicit_rows = is_few and self.is_complete

    @property
    def counts(self) -> Floats:
        return np.asarray(self.evidence.counts)

    def default(self) -> Default:
        if not self.evidence.has_actions:
            return Default("max-causal-entropy", {}, "the expert's actions are unknown")
        if not self.evidence.is_sample and are_even(self.mdp, self.by_time):
            return Default("strict-margin", {}, "the expert is given as a policy")
        return Default("likelihood", {"penalty": "auto"}, "it weighs each choice at its own time")

    def require_choices(self, who: str) -> None:
        require_actions(self.evidence, who, instead="MaxCausalEntropy()")

    @cached_property
    def likelihood(self) -> TimedChoices:
        return TimedChoices(self.features, self.by_time, self.evidence.trajectories)

    def condensed_likelihood(self) -> LogLikelihood:
        return self.likelihood.condensed()

    def entropy_dual(self) -> EntropyDual:
        """The objective of maximum causal entropy."""
        mu = timing.expectations(self.evidence, self.features, self.by_time)
        return EntropyDual(self.likelihood, mu, self.evidence.start)

    @cached_property
    def _unrolled(self) -> ExpertPart:
        return ExpertPart(self.model, *timing.unrolled(self.features, self.by_time))

    @cached_property
    def rivals(self) -> Rivals:
        mdp, (is_rival, is_twin) = self.mdp, self._rivals_and_twins
        time, pair = np.nonzero(is_rival)
        state = mdp.pair_state[pair]
        return Rivals(
            state, mdp.pair_action[pair], pair, time * mdp.n_states + state, is_twin[is_rival]
        )

    def describe(self, rival: int) -> str:
        time = self.rivals.decision[rival] // self.mdp.n_states
        return f"{super().describe(rival)} at time {time}"

    def margins_for(self, weights: Floats) -> Floats:
        if not self.is_complete:
            return self._unrolled.margins_for(weights)
        each = sweeps.advantages_under(self.mdp, self._shares, self.features.per_pair @ weights)
        return np.asarray(-np.array([q for _, q in each][::-1])[self._rivals_and_twins[0]])

    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        if not self.is_complete:
            return self._unrolled.margin_rows(rows, near)
        return self._lags(self.rivals.decision[rows] // self.mdp.n_states, self.rivals.pair[rows])

    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        if not self.is_complete:
            return self._unrolled.combined_row(coefficients, near)
        shares = np.zeros(self.by_time.shape)
        shares[self._rivals_and_twins[0]] = coefficients
        return np.asarray(-sum(shares[time] @ q for time, q in self._feature_advantages()))

    def margins_at(self, rows: Indices) -> cp.Expression:
        return (
            super().margins_at(rows) if self.has_explicit_rows else self._unrolled.margins_at(rows)
        )

    @cached_property
    def margins(self) -> cp.Expression:
        return super().margins if self.has_explicit_rows else self._unrolled.margins

    def combined_margins(self, coefficients: Floats) -> cp.Expression:
        if self.has_explicit_rows:
            return super().combined_margins(coefficients)
        return self._unrolled.combined_margins(coefficients)

    @property
    def ties(self) -> list[cp.Expression]:
        if not self.has_explicit_rows:
            return self._unrolled.ties
        time, pair = np.nonzero(self.by_time)
        is_further = np.diff(time * self.mdp.n_states + self.mdp.pair_state[pair], prepend=-1) == 0
        if not is_further.any():
            return []
        return [self._lags(time[is_further], pair[is_further]) @ self.model.weights]

    def scale_of(self, weights: Floats) -> float:
        payoffs = self.features.per_pair @ weights
        values = sweeps.backward(self.mdp, payoffs, len(self.by_time), soft=False)[1]
        return max(largest(self.features.reward(weights)), float(np.ptp(values)))

    def _feature_advantages(self) -> Iterator[tuple[int, Floats]]:
        return sweeps.advantages_under(self.mdp, self._shares, self.features.per_pair.toarray())

    def _lags(self, times: Indices, pairs: Indices) -> Sparse:
        """The matrix that takes weights to the expert's ``V_t(s) - Q_t(s, a)`` at these places."""
        matrix = np.empty((len(times), self.features.n_features))
        for time, q in self._feature_advantages():
            matrix[times == time] = -q[pairs[times == time]]
        matrix[np.abs(matrix) < 1e-14 * len(self.by_time) * self.features.sizes] = 0.0  # rounding
        return sp.csr_array(matrix)

    @cached_property
    def _shares(self) -> Floats:
        return np.array([normalise(self.mdp, counts) for counts in self.by_time])

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        mdp, reward, horizon = self.mdp, self.features.reward(weights), len(self.by_time)
        policy = mdp.plan(reward, horizon=horizon).policy if needs_policy else None
        advantages, values = sweeps.backward(mdp, mdp.payoffs(reward)[0], horizon, soft=False)
        negligible = tolerance * max(largest(reward), float(np.ptp(values)))
        degenerate = bool(advantages.min() >= -negligible)
        if not self.evidence.has_actions:
            return policy, Certificate(degenerate=degenerate)
        violation = float(0.0 - advantages[self.by_time > 0].min())
        is_rival, is_twin = self._rivals_and_twins
        tied, twin = (
            (is_rival & ~is_twin & (advantages >= -negligible)).any(axis=0),
            is_twin.any(axis=0),
        )
        return policy, Certificate(
            violation=violation,
            expert_is_optimal=violation <= negligible,
            tied_states=np.unique(mdp.pair_state[tied]),
            twin_states=np.unique(mdp.pair_state[twin]),
            degenerate=degenerate,
        )

    @cached_property
    def _rivals_and_twins(self) -> Any:
        """Masks by time and pair. At the last time it no longer matters where an action leads."""
        mdp, random, features = self.mdp, np.random.default_rng(0), self.features
        is_rival, is_twin = np.zeros((2, *self.by_time.shape), dtype=bool)
        # Two rows are equal exactly when their products with random vectors are.
        now = features.per_pair @ (
            random.random((features.n_features, 2)) / features.sizes[:, None]
        )
        later = mdp.continuing @ random.random((mdp.n_states, 2))
        for time, counts in enumerate(self.by_time):
            probe = now + later * (time + 1 < len(self.by_time))
            gaps = probe - (mdp.by_state(normalise(mdp, counts)) @ probe)[mdp.pair_state]
            is_rival[time] = (counts == 0) & (state_totals(mdp, counts) > 0)[mdp.pair_state]
            is_twin[time] = is_rival[time] & (np.abs(gaps) <= 1e-13 * largest(probe)).all(axis=1)
        return is_rival, is_twin
