"""Making ``v = max_a Q`` exact in the states where an expert was not seen.

Here the pairs of all a model's experts are numbered one after another.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.vocabulary import Vocabulary

_NONE = np.zeros(0, np.intp)


def plain_parts(model: Vocabulary) -> list[Part]:
    """The model's parts, where one that takes its margins from an inner part gives way to that."""

    def innermost(part: Part) -> Part:
        inner = getattr(part, "inner", None)
        return part if inner is None else innermost(inner)

    return list(map(innermost, model.parts))


def experts(model: Vocabulary) -> dict[ExpertPart, int]:
    """The parts whose margins come from a stationary policy, each with its first pair's number."""
    parts = [part for part in plain_parts(model) if type(part) is ExpertPart]
    firsts = np.cumsum([0, *(part.mdp.n_pairs for part in parts)]).tolist()
    return dict(zip(parts, firsts, strict=False))


def shared_out(model: Vocabulary, pairs: Indices) -> Iterator[tuple[ExpertPart, Indices]]:
    """Each expert, with its own among these pairs."""
    for part, first in experts(model).items():
        yield part, pairs[(first <= pairs) & (pairs < first + part.mdp.n_pairs)] - first


def planned_pairs(model: Vocabulary, weights: Floats) -> Indices:
    """The best pair, under these weights, of each unseen state."""
    found = [_NONE]
    for part, first in experts(model).items():
        unseen = np.flatnonzero(~part.expert.observed & ~part.mdp.is_terminal)
        if len(unseen):
            plan = part.mdp.plan(part.features.reward(weights))
            found.append(first + part.mdp.pair_index(unseen, plan.actions[unseen]))
    return np.concatenate(found)


def unseen_pairs(part: ExpertPart) -> Indices:
    return np.flatnonzero(~part.expert.observed[part.mdp.pair_state])


def taking(model: Vocabulary, pairs: Indices) -> list[cp.Constraint]:
    """The constraint that these pairs are the best of their states."""
    return [part.advantages[own] == 0 for part, own in shared_out(model, pairs) if len(own)]


class UnseenChoice:
    """A binary per pair of the unseen states, for rewards with no entry beyond ``+-r_max``.

    At a discount of 1 values have no known bound, so there are no binaries and no `constraints`.
    """

    def __init__(self, model: Vocabulary, r_max: float) -> None:
        self._binaries: list[tuple[Indices, cp.Variable]] = []
        self.constraints: list[cp.Constraint] = []
        for part, first in experts(model).items():
            mdp, pairs = part.mdp, unseen_pairs(part)
            if len(pairs) and mdp.discount < 1:
                is_chosen = cp.Variable(len(pairs), boolean=True)
                states = np.unique(mdp.pair_state[pairs])
                per_state = mdp.by_state(np.ones(mdp.n_pairs))[states][:, pairs]
                widest_gap = 2 * r_max / (1 - mdp.discount)
                self._binaries.append((first + pairs, is_chosen))
                self.constraints += [
                    per_state @ is_chosen == 1,
                    part.advantages[pairs] >= -widest_gap * (1 - is_chosen),
                ]

    def chosen(self, answer: Answer) -> Indices:
        """The pairs that an answer chose."""
        each = (pairs[answer.evaluate(is_chosen) > 0.5] for pairs, is_chosen in self._binaries)
        return np.concatenate([_NONE, *each])
