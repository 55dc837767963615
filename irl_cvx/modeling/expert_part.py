"""An expert in a finite MDP, as a part of a model."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.evidence.completion import best_completion
from irl_cvx.evidence.expert import Default
from irl_cvx.evidence.soft_choices import SoftChoices
from irl_cvx.mdp import bellman, planning
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import Chain
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.rivals import Rivals

_MOST_CHEAP_FEATURES = 512
_MOST_FEATURES_FOR_DENSE_ROWS = 12
# Past this, a plan may lose the tolerance, which spares it a factorisation or several.
_MOST_STATES_TO_PLAN_EXACTLY = 50_000


def has_few_features(n_features: int, n_states: int) -> bool:
    """With few features, one factorisation and a solve for each eliminate the values."""
    return n_features <= min(_MOST_CHEAP_FEATURES, n_states // 8)


def require_actions(expert: Expert, who: str, *, instead: str) -> None:
    if not expert.has_actions:
        raise InputError(
            f"{who} cannot do without the expert's actions, and this expert has none. Record "
            "them, have Expert.from_trajectories infer_actions, or use an objective that "
            f"matches feature expectations, such as {instead}."
        )


class ExpertPart(Part):
    """Margins are ``Q(s, expert) - Q(s, a)`` under the expert's own values."""

    def __init__(self, model: Any, expert: Expert, features: Features) -> None:
        super().__init__(model, expert, features)
        expert.require_fits(features)
        self.expert, self.mdp, self.is_complete = expert, expert.mdp, expert.is_complete
        self.mdp.require_ending()
        is_few = has_few_features(features.n_features, self.mdp.n_states)
        self.has_explicit_rows = is_few and self.is_complete

    @property
    def counts(self) -> Floats:
        return self.expert.counts

    def default(self) -> Default:
        return self.expert.default()

    def require_choices(self, who: str) -> None:
        require_actions(self.expert, who, instead="MaxMargin()")

    @cached_property
    def likelihood(self) -> SoftChoices:
        return SoftChoices(self.features, self.expert.counts, self.expert.trajectories)

    @cached_property
    def values(self) -> cp.Variable:
        self.require_choices("The expert's values")
        if self.mdp.discount == 1:
            self.expert.require_ending()
        return self.model.define(
            cp.Variable(self.mdp.n_states, name="values"),
            self.model.equations_of(self),
            value=self.values_for,
            is_exact=self.is_complete,
        )

    @cached_property
    def advantages(self) -> cp.Expression:
        return self.advantages_of(self.values)

    def advantages_of(self, values: Any) -> cp.Expression:
        return self.features.per_pair @ self.model.weights + self._shaping @ values

    def values_for(self, weights: Floats) -> Floats:
        if self.has_explicit_rows:
            return np.asarray(self._successor_features @ weights)
        reward = self.features.reward(weights)
        if self.is_complete:
            return self._chain.values(*self.mdp.payoffs(reward))
        return best_completion(self.expert, reward)[0]

    def scale_of(self, weights: Floats) -> float:
        """The spread of the values, or the largest reward if that is more.

        Near a discount of 1 all values share a large constant, which must not hide differences.
        """
        return max(float(np.ptp(self.values_for(weights))), largest(self.features.reward(weights)))

    @cached_property
    def rivals(self) -> Rivals:
        mdp, pair = self.mdp, self._rival_pairs
        # Two rows are equal exactly when their products with random vectors are.
        random, twin = np.random.default_rng(0), np.ones(len(pair), dtype=bool)
        for _ in range(2):
            probe = mdp.continuing @ random.random(mdp.n_states)
            weights = random.random(self.features.n_features) / self.features.sizes
            probe += self.features.per_pair @ weights
            twin &= np.abs(self._gaps(probe)) <= 1e-13 * largest(probe)
        state = mdp.pair_state[pair]
        return Rivals(state, mdp.pair_action[pair], pair, state, twin)

    def margins_for(self, weights: Floats) -> Floats:
        return self._gaps(self._q_values(weights))

    def margin_matrix(self, rows: Any) -> Floats:
        if not self.is_complete:
            raise InputError(
                "Margins are linear in the weights only for an expert seen in every state."
            )
        on_weights, on_values = self._sides(self._contrast(rows))
        return np.asarray(on_weights + on_values @ self._successor_features)

    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        matrix = self.margin_matrix(rows)
        matrix[np.abs(matrix) < self._rounding_noise] = 0.0
        return sp.csr_array(matrix)

    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        on_weights, on_values = self._sides(self._combined_contrast(coefficients))
        return np.asarray(on_weights + on_values @ self._successor_features)

    def margins_at(self, rows: Indices) -> cp.Expression:
        return super().margins_at(rows) if self.has_explicit_rows else self._through_values(rows)

    @cached_property
    def margins(self) -> cp.Expression:
        is_narrow = self.features.n_features <= _MOST_FEATURES_FOR_DENSE_ROWS
        return (self.margins_at if is_narrow else self._through_values)(self.rivals.positions)

    def combined_margins(self, coefficients: Floats) -> cp.Expression:
        if self.has_explicit_rows:
            return super().combined_margins(coefficients)
        on_weights, on_values = self._sides(self._combined_contrast(coefficients))
        return on_weights @ self.model.weights + on_values @ self.values

    @property
    def ties(self) -> list[cp.Expression]:
        used = np.flatnonzero(self.expert.counts)
        also_used = np.delete(used, Blocks(self.mdp.pair_state[used]).starts)
        return [self.advantages[also_used]] if len(also_used) else []

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        mdp, expert, reward = self.mdp, self.expert, self.features.reward(weights)
        try:
            plan = self._plan(weights, tolerance, needs_policy)
        except InputError:  # there is no table, or at a discount of 1 a loop pays for ever
            if needs_policy:
                raise
            return None, Certificate(degenerate=not reward.any())
        q, blocks = plan.q_values[mdp.pair_state, mdp.pair_action], Blocks(mdp.pair_state)
        # Near a discount of 1 all values share a large constant, which must not hide differences.
        negligible = tolerance * max(largest(reward), float(np.ptp(q)))
        degenerate = bool(np.all(blocks.maximum(q) - blocks.minimum(q) <= negligible))
        if not expert.has_actions:
            return plan.policy, Certificate(degenerate=degenerate)
        if self.is_complete and (mdp.discount < 1 or not expert.is_sample):
            q = self._q_values(weights)
        violation = float((blocks.repeat(blocks.maximum(q)) - q)[expert.counts > 0].max())
        tied = (np.abs(self._gaps(q)) <= negligible) & ~self.rivals.twin
        return plan.policy, Certificate(
            violation=violation,
            expert_is_optimal=violation <= negligible,
            tied_states=np.unique(self.rivals.state[tied]),
            twin_states=np.unique(self.rivals.state[self.rivals.twin]),
            degenerate=degenerate,
        )

    def _plan(self, weights: Floats, tolerance: float, is_needed: bool) -> planning.Plan:
        # Where the expert was given as a policy, its values are usually the optimal ones already.
        has_guess = is_needed and self.is_complete and not self.expert.is_sample
        guess = self.values_for(weights) if has_guess else None
        is_huge = has_guess and self.mdp.n_states > _MOST_STATES_TO_PLAN_EXACTLY
        loss = tolerance * largest(guess) if is_huge else None
        payoffs = self.mdp.payoffs(self.features.reward(weights))
        return planning.plan(self.mdp, *payoffs, tolerance=loss or None, guess=guess)

    def _q_values(self, weights: Floats) -> Floats:
        payoffs = self.features.per_pair @ weights
        return bellman.q_values(self.mdp, payoffs, self.values_for(weights))

    def _through_values(self, rows: Indices) -> cp.Expression:
        on_weights, on_values = self._sides(self._contrast(rows))
        margins = on_values @ self.values
        return on_weights @ self.model.weights + margins if on_weights.nnz else margins

    def _gaps(self, per_pair: Floats) -> Floats:
        """The expert's entry less each rival's."""
        pairs = self._rival_pairs
        return np.asarray((self._average @ per_pair)[self.mdp.pair_state[pairs]] - per_pair[pairs])

    def _contrast(self, rows: Any) -> Sparse:
        """The matrix that gives these entries of `_gaps`."""
        pairs = self._rival_pairs[rows]
        entries = np.ones(len(pairs)), pairs, np.arange(len(pairs) + 1)
        own = sp.csr_array(entries, shape=(len(pairs), self.mdp.n_pairs))
        return sp.csr_array(self._average[self.mdp.pair_state[pairs]] - own)

    def _combined_contrast(self, coefficients: Floats) -> Floats:
        per_state = np.bincount(self.rivals.state, coefficients, self.mdp.n_states)
        combined: Floats = per_state @ self._average
        combined[self._rival_pairs] -= coefficients
        return combined

    def _sides(self, contrast: Any) -> tuple[Any, Any]:
        """A contrast of Q as one on the weights plus one on the values."""
        return contrast @ self.features.per_pair, self.mdp.discount * (
            contrast @ self.mdp.continuing
        )

    @cached_property
    def _rival_pairs(self) -> Indices:
        return np.flatnonzero(~self.expert.possible)

    @cached_property
    def _average(self) -> Sparse:
        return self.mdp.by_state(self.expert.probabilities)

    @cached_property
    def _shaping(self) -> Sparse:
        return bellman.shaping(self.mdp)

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.mdp, self.expert.probabilities)

    @cached_property
    def _successor_features(self) -> Floats:
        """The expert's values for each feature as a reward, of shape (S, k)."""
        return self._chain.values(self.features.per_pair, self.features.per_terminal)

    @cached_property
    def _rounding_noise(self) -> Floats:
        """Per feature, the size below which a difference of its values means nothing."""
        values = self._successor_features
        return np.asarray(1e-14 * np.maximum(values.max(axis=0), -values.min(axis=0)))
