"""An expert's values as a function of the weights, and the margins that are differences of Q."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.evidence.completion import best_completion
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse, entry_rows, largest, picking, row_sums
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import state_totals
from irl_cvx.modeling.margins import Margins
from irl_cvx.modeling.rivals import Rivals
from irl_cvx.tolerances import NOISE

# The values of every feature are held as a dense table, with a column for each.
_MOST_CHEAP_FEATURES = 512


class Evaluation:
    """``V = r + discount * P_expert V``, where an unseen expert is taken to act optimally.

    A *contrast* is a sparse matrix with a column per pair, each of whose rows sums to 0 within
    one state. It takes Q, or equally the advantages, to some margins.

    Attributes
    ----------
    is_cheap : bool
        Whether one factorisation, and a solve for each feature, are worth eliminating the values.
    """

    def __init__(self, model: Any, expert: Expert, features: Features) -> None:
        self.model, self.expert, self.features, self.mdp = model, expert, features, expert.mdp
        self.counts, self.is_complete = expert.counts, expert.is_complete
        is_few = features.n_features <= min(_MOST_CHEAP_FEATURES, self.mdp.n_states // 8)
        self.is_cheap = is_few and self.is_complete

    @property
    def stationary(self) -> Evaluation:
        """The same, as a policy that does not depend on time."""
        return self

    # Margins

    def gaps(self, pairs: Indices) -> Contrasts:
        """``V(s) - Q(s, a)`` for these pairs, which are in order and of states that were seen."""
        states = self.mdp.pair_state[pairs]
        contrast = self.average[states] - picking(pairs, self.mdp.n_pairs)
        return Contrasts(self, contrast, pairs, states, state_totals(self.mdp, self.counts)[states])

    @cached_property
    def margins(self) -> Contrasts:
        return self.gaps(np.flatnonzero(~self.expert.possible))

    @property
    def all_advantages(self) -> Margins:
        """``Q(s, a) - V(s)`` for every pair, if the expert was seen in every state."""
        pairs, states = np.arange(self.mdp.n_pairs), self.mdp.pair_state
        return Contrasts(self, -self.gaps(pairs).contrast, pairs, states, self.counts)

    def twins(self, contrast: Sparse) -> Mask:
        """The rows that are 0 under every reward, since they are 0 under two random ones."""
        features, own, random = self.features, self.features.mdp, np.random.default_rng(0)
        weights = random.random((features.n_features, 2)) / features.sizes[:, None]
        payoffs, n = features.per_pair @ weights, own.n_pairs
        probe = payoffs + own.continuing @ random.random((own.n_states, 2))
        if self.mdp.horizon != own.horizon:  # at the last time, where a move leads does not matter
            rows = contrast.indices % n + n * (contrast.indices >= self.mdp.n_pairs - n)
            entries, probe = (contrast.data, rows, contrast.indptr), np.vstack([probe, payoffs])
            contrast = sp.csr_array(entries, (contrast.shape[0], 2 * n))
        return np.asarray((np.abs(contrast @ probe) <= NOISE * largest(probe)).all(axis=1))

    # As numbers

    def values_at(self, weights: Floats) -> Floats:
        if self.is_cheap and not self.mdp.horizon:
            return np.asarray(self.successor_features @ weights)
        payoffs = self.features.per_pair @ weights
        if self.is_complete:
            return np.asarray(self._chain.values(payoffs) + self._at_once @ weights)
        return np.asarray(self.completion(weights)[0] + self._at_once @ weights)

    def completion(self, weights: Floats) -> tuple[Floats, Indices]:
        """The values but for terminal states' own, and the best pair of each unseen state."""
        return best_completion(self.expert, self.mdp.tile(self.features.per_pair @ weights))

    def advantages_at(self, weights: Floats) -> Floats:
        payoffs = self.features.per_pair @ weights
        if self.is_complete and self.mdp.horizon:
            return np.asarray(self._chain.advantages(payoffs))
        return bellman.advantages(self.mdp, self.mdp.tile(payoffs), self.values_at(weights))

    def plan(self, weights: Floats, **options: Any) -> Any:
        """The optimal plan, in which to judge the expert's choices."""
        return self.mdp.optimise(*self.features.payoffs(weights), **options)

    @cached_property
    def _at_once(self) -> Sparse:
        """What each feature is worth in a terminal state."""
        return self.features.per_terminal[np.arange(self.mdp.n_states) % self.features.mdp.n_states]

    # As rows in the weights

    def slopes(self, contrast: Sparse) -> Floats:
        """The matrix that takes weights to ``contrast @ Q``, with 0 for what is mere rounding."""
        if not self.is_complete:
            raise InputError(
                "Margins are linear in the weights only for an expert seen in every state."
            )
        if not contrast.nnz:
            return np.zeros((contrast.shape[0], self.features.n_features))
        if self.is_cheap or contrast.shape[0] >= self.features.n_features:
            matrix = self._slopes(contrast)
        else:  # a solve for each row costs less than one for each feature
            per_pair = self.features.per_pair
            flows = (self._chain.transposed(row.toarray().ravel()) for row in contrast)
            matrix = np.array([y.reshape(-1, per_pair.shape[0]).sum(0) @ per_pair for y in flows])
        noise = 1e-14 * self.lifetime * self.features.sizes
        matrix[np.abs(matrix) < abs(contrast).sum(axis=1)[:, None] / 2 * noise] = 0.0
        return matrix

    def _slopes(self, contrast: Sparse) -> Floats:
        on_weights, on_values = self.sides(contrast)
        return np.asarray(on_weights + on_values @ self.successor_features)

    @cached_property
    def successor_features(self) -> Floats:
        """The values of each feature as a reward, of shape (S, k)."""
        values, at_once = self._chain.values(self.features.per_pair), self._at_once.tocoo()
        values[at_once.coords] = at_once.data
        if self.is_cheap and self.lifetime:  # which is all else that its large factor would serve
            del self._chain
        return np.asarray(values)

    @cached_property
    def lifetime(self) -> float:
        """The most discounted steps that an episode takes, which bounds each value."""
        return largest(self._chain.values(np.ones(self.features.mdp.n_pairs)))

    # In plain cvxpy

    @cached_property
    def values(self) -> cp.Variable:
        if self.mdp.discount == 1:
            self.expert.require_ending()
        return self.model.define(
            cp.Variable(self.mdp.n_states, name="values"),
            self.model.equations_of(self),
            value=self.values_at,
            is_exact=self.is_complete,
        )

    @cached_property
    def advantages(self) -> cp.Expression:
        return self.features.per_pair @ self.model.weights + bellman.shaping(self.mdp) @ self.values

    @property
    def has_narrow_rows(self) -> bool:
        """Whether dense rows in the weights are no larger than sparse ones through the values."""
        per_pair = self.features.per_pair
        return (
            self.is_cheap and np.prod(per_pair.shape) <= per_pair.nnz + 2 * self.mdp.continuing.nnz
        )

    def sides(self, contrast: Sparse) -> tuple[Sparse, Sparse]:
        """A contrast of Q as one on the weights plus one on the values."""
        on_values = self.mdp.discount * (contrast @ self.mdp.continuing)
        return contrast @ self.features.per_pair, on_values

    @cached_property
    def average(self) -> Sparse:
        """The matrix that takes Q to V."""
        matrix = self.mdp.by_state(self.counts)  # far fewer entries than pairs, under a horizon
        matrix.data /= row_sums(matrix)[entry_rows(matrix)]
        return matrix

    @cached_property
    def _chain(self) -> Any:
        return self.mdp.follow(self.expert.probabilities)


class TimedEvaluation(Evaluation):
    """The same under a horizon, where states and pairs are those of each time in turn.

    Numbers come from backward sweeps. Only a variable for each value, or an unseen action, needs
    a copy of the transitions for each time.
    """

    @cached_property
    def stationary(self) -> Evaluation:
        tiled = Features(self.mdp, self.mdp.tile(self.features.per_pair), on_states=False)
        return Evaluation(self.model, self.expert, tiled)

    def _slopes(self, contrast: Sparse) -> Floats:
        columns, n = contrast.tocsc(), self.features.mdp.n_pairs
        matrix = np.zeros((contrast.shape[0], self.features.n_features))
        for time, advantages in self._chain.advantages_by_time(self.features.per_pair.toarray()):
            block = columns[:, time * n : (time + 1) * n]
            used = np.unique(block.indices)
            matrix[used] += block[used] @ advantages
        return matrix

    @cached_property
    def values(self) -> cp.Expression:
        return self.stationary.values + self._at_once @ self.model.weights

    @property
    def advantages(self) -> cp.Expression:
        return self.stationary.advantages

    @property
    def has_narrow_rows(self) -> bool:
        return self.is_cheap


class Contrasts(Margins):
    """``contrast @ Q`` under an expert's own values, each row of which goes by one pair."""

    policy: Evaluation

    def __init__(
        self, policy: Evaluation, contrast: Sparse, pairs: Indices, decision: Indices, count: Floats
    ) -> None:
        super().__init__(policy.model)
        self.policy, self.contrast, self.pairs = policy, contrast, pairs
        self.is_linear, self.is_cheap = policy.is_complete, policy.is_cheap
        self._decision, self._count = decision, count

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def rivals(self) -> Rivals:
        mdp, twin = self.policy.features.mdp, self.policy.twins(self.contrast)
        time, pair = np.divmod(self.pairs, mdp.n_pairs)
        state, action = mdp.pair_state[pair], mdp.pair_action[pair]
        return Rivals(state, action, pair, self._decision, twin, self._count, time)

    def at(self, weights: Floats) -> Floats:
        return np.asarray(self.contrast @ self.policy.advantages_at(weights))

    def slopes(self, shares: Sparse, near: Floats | None = None) -> Floats:
        return self.policy.slopes(shares @ self.contrast)

    def scale(self, weights: Floats) -> float:
        """The spread of the values, or the largest reward if that is more.

        Near a discount of 1 all values share a large constant, which must not hide differences.
        """
        policy = self.policy
        values = policy.plan(weights).values if policy.mdp.horizon else policy.values_at(weights)
        return max(float(np.ptp(values)), largest(policy.features.matrix @ weights))

    def expression(self) -> cp.Expression:
        if self.policy.has_narrow_rows:
            return super().expression()
        on_weights, on_values = self.policy.stationary.sides(self.contrast)
        margins = on_values @ self.policy.stationary.values
        return on_weights @ self.model.weights + margins if on_weights.nnz else margins

    @cached_property
    def ties(self) -> Margins:
        gaps, used = self.policy.gaps, np.flatnonzero(self.policy.counts)
        further = np.delete(used, Blocks(self.policy.mdp.pair_state[used]).starts)
        return gaps(further[~gaps(further).rivals.twin])  # a twin's row is mere rounding

    @cached_property
    def contests(self) -> Margins:
        mdp, counts = self.policy.mdp, self.policy.counts
        blocks, seen = Blocks(mdp.pair_state), np.flatnonzero(counts)
        block = np.searchsorted(blocks.starts, seen, side="right") - 1
        chosen, other = np.repeat(seen, blocks.sizes[block]), blocks.rows(block)
        chosen, other = chosen[chosen != other], other[chosen != other]
        contrast = picking(chosen, mdp.n_pairs) - picking(other, mdp.n_pairs)
        return Contrasts(self.policy, contrast, chosen, chosen, counts[chosen])

    @property
    def n_choices(self) -> float:
        return float(self.policy.counts.sum())

    def losses(self, weights: Floats) -> Floats:
        leads = self.contrast @ self.policy.plan(weights).q
        return np.maximum(-self.rivals.blocks.minimum(leads), 0.0)

    def describe(self, rival: int) -> str:
        return self.policy.mdp.describe_pair(self.pairs[rival])
