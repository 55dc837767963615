"""Making ``v = max_a Q`` exact in the states where the expert was not seen."""

import cvxpy as cp
import numpy as np

from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.vocabulary import Vocabulary


def planned_pairs(model: Vocabulary, weights: Floats) -> Indices:
    """The best pair, under these weights, of each unseen state."""
    unseen = np.flatnonzero(~model.expert.observed & ~model.mdp.is_terminal)
    if not len(unseen):
        return unseen
    plan = model.mdp.plan(model.features.reward(weights))
    return model.mdp.pair_index(unseen, plan.actions[unseen])


def taking(model: Vocabulary, pairs: Indices) -> list[cp.Constraint]:
    """The constraint that these pairs are the best of their states."""
    return [model.advantages[pairs] == 0] if len(pairs) else []


class UnseenChoice:
    """A binary per pair of the unseen states, for rewards with no entry beyond ``+-r_max``.

    At a discount of 1 values have no known bound, so there are no binaries and no `constraints`.
    """

    def __init__(self, model: Vocabulary, r_max: float) -> None:
        mdp = model.mdp
        self._pairs = np.flatnonzero(~model.expert.observed[mdp.pair_state] & (mdp.discount < 1))
        self.constraints: list[cp.Constraint] = []
        if len(self._pairs):
            self._is_chosen = cp.Variable(len(self._pairs), boolean=True)
            states = np.unique(mdp.pair_state[self._pairs])
            per_state = mdp.by_state(np.ones(mdp.n_pairs))[states][:, self._pairs]
            widest_gap = 2 * r_max / (1 - mdp.discount)
            self.constraints = [
                per_state @ self._is_chosen == 1,
                model.advantages[self._pairs] >= -widest_gap * (1 - self._is_chosen),
            ]

    def chosen(self, answer: Answer) -> Indices:
        """The pairs that an answer chose."""
        if not self.constraints:
            return self._pairs
        return self._pairs[answer.evaluate(self._is_chosen) > 0.5]
