"""Which state to ask the expert about next."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from irl_cvx.analysis.reward_set.planning import losses
from irl_cvx.analysis.reward_set.questions import sample_rewards
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Seed
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.policies import normalise, state_totals
from irl_cvx.methods.completions import plain_parts
from irl_cvx.model import Model

_DRAWS = 200
_TIE = 1e-9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Query:
    """What `next_query` returns. Print it.

    Attributes
    ----------
    state : label
    shares : dict
        By action, the share of the rewards drawn for which it is the best there.
    disagreement : float
        The entropy of those shares, in bits: what the answer is expected to tell.
    cost : float
        What the best guess loses there on average, as a share of the spread of the values.
    weights : ndarray, shape (k,)
        The mean of the rewards drawn: an estimate to act on until the answer comes.
    """

    state: Hashable
    shares: dict[Hashable, float]
    disagreement: float
    cost: float
    weights: Floats

    def __repr__(self) -> str:
        votes = ", ".join(f"{action!r} {share:.0%}" for action, share in self.shares.items())
        verdict = "" if self.cost else " The rewards drawn agree in every unseen state."
        return (
            f"Ask about state {self.state!r}. The best action is {votes}: "
            f"{self.disagreement:.2f} bits. A guess loses {self.cost:.1%} of the spread of the "
            f"values.{verdict}"
        )


def next_query(model: Model, constraints: Any = (), *, seed: Seed = None) -> Query:
    """``argmax_s disagreement(s) * cost(s)``: the unseen state that is most worth asking about.

    It draws 200 rewards from the set and plans for each, after Lopes, Melo and Montesano (2009).

    Parameters
    ----------
    model : Model
        The state is one of ``model.mdp``, where no expert was seen.
    constraints : sequence
        As for `sample_rewards`.
    seed : int or Generator, optional
    """
    mdp = model.mdp
    model.require_actions("next_query")
    if plain_parts(model) != list(model.parts):
        raise InputError(
            "next_query plans in one MDP with no horizon, so it cannot take this model."
        )
    offers_a_choice = state_totals(mdp, np.ones(mdp.n_pairs)) > 1
    unseen = np.flatnonzero(offers_a_choice & (state_totals(mdp, model.counts) == 0))
    if not len(unseen):
        raise InputError("There is nothing to ask: the expert was seen wherever it has a choice.")
    draws = sample_rewards(model, _DRAWS, constraints, seed=seed)
    loss = losses(model.features, draws)
    loss[loss <= _TIE] = 0.0
    # Of actions that are equally good, a draw votes for the one that most draws accept.
    blocks, is_best = Blocks(mdp.pair_state), loss == 0
    rank = 1 + np.argsort(np.argsort(is_best.mean(axis=1), kind="stable"))
    backing = is_best * rank[:, None]
    most = np.repeat(np.maximum.reduceat(backing, blocks.starts), blocks.sizes, axis=0)
    shares = normalise(mdp, (backing == most).mean(axis=1))
    bits = state_totals(mdp, -shares * np.log2(np.where(shares > 0, shares, 1.0)))
    cost = np.zeros(mdp.n_states)
    cost[~mdp.is_terminal] = blocks.minimum(loss.mean(axis=1))
    state = unseen[np.argmax((bits * cost)[unseen])]
    votes = mdp.spread(shares)[state]
    return Query(
        state=mdp.state_labels[state],
        shares={mdp.action_labels[a]: float(votes[a]) for a in np.argsort(-votes) if votes[a]},
        disagreement=float(bits[state]) + 0.0,
        cost=float(cost[state]),
        weights=draws.mean(axis=0),
    )
