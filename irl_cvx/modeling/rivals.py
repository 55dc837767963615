"""The actions that the expert passed over, and the linear maps that give their margins."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.features import Features


class Rivals:
    """The actions that the expert did not take, in the states where it was seen.

    Each attribute lines up with `Model.margins`, sorted by state and then action.

    Attributes
    ----------
    state, action, pair : ndarray of int
    blocks : Blocks
        The rivals of each of `Model.decision_states`.
    """

    def __init__(self, expert: Expert, features: Features) -> None:
        self._mdp, self._features = expert.mdp, features
        self.pair: Indices = np.flatnonzero(~expert.possible)
        self.state: Indices = self._mdp.pair_state[self.pair]
        self.action: Indices = self._mdp.pair_action[self.pair]
        self.blocks = Blocks(self.state)
        self._experts_average = self._mdp.by_state(expert.probabilities)

    def __len__(self) -> int:
        return len(self.pair)

    @cached_property
    def twin(self) -> Mask:
        """Whether a rival has the expert's transitions and features, and so always margin 0."""
        # Two rows are equal exactly when their products with random vectors are.
        random = np.random.default_rng(0)
        features = self._features.per_pair
        sizes = abs(features).max(axis=0).toarray().ravel()
        twin = np.ones(len(self), dtype=bool)
        for _ in range(2):
            probe = self._mdp.continuing @ random.random(self._mdp.n_states)
            probe += features @ (random.random(len(sizes)) / np.where(sizes > 0, sizes, 1.0))
            twin &= np.abs(self.gaps(probe)) <= 1e-13 * np.abs(probe).max()
        return twin

    def gaps(self, per_pair: Floats) -> Floats:
        """The expert's entry less each rival's."""
        return np.asarray((self._experts_average @ per_pair)[self.state] - per_pair[self.pair])

    def contrast(self, rows: Any) -> Sparse:
        """The matrix that gives these entries of `gaps`."""
        pairs = self.pair[rows]
        own = sp.csr_array(
            (np.ones(len(pairs)), pairs, np.arange(len(pairs) + 1)),
            shape=(len(pairs), self._mdp.n_pairs),
        )
        return sp.csr_array(self._experts_average[self.state[rows]] - own)

    def combined_contrast(self, coefficients: Floats) -> Floats:
        """The vector over pairs that gives ``coefficients @ gaps``."""
        per_state = np.bincount(self.state, coefficients, self._mdp.n_states)
        combined: Floats = per_state @ self._experts_average
        combined[self.pair] -= coefficients
        return combined
