"""Filling in the states where an expert was not seen."""

import numpy as np
import scipy.sparse as sp

from irl_cvx.evidence.expert import Expert
from irl_cvx.mdp.arrays import Floats, Indices, picking
from irl_cvx.mdp.process import MDP


def best_completion(expert: Expert, payoffs: Floats) -> tuple[Floats, Indices]:
    """The values of acting as the expert where it was seen and optimally elsewhere.

    Also returns the pair chosen in each unseen state.
    """
    mdp = expert.mdp
    seen = np.flatnonzero(expert.observed)
    unseen = np.flatnonzero(~expert.observed[mdp.pair_state])
    rows = sp.vstack(
        [mdp.by_state(expert.probabilities)[seen], picking(unseen, mdp.n_pairs)],
        format="csr",
    )
    states = np.concatenate([seen, mdp.pair_state[unseen]])
    actions = np.concatenate([np.zeros_like(seen), mdp.pair_action[unseen]])
    narrowed = MDP.from_pairs(
        states,
        actions,
        rows @ mdp.continuing,
        mdp.discount,
        ending=rows @ mdp.ending,
        state_labels=mdp.state_labels,
    )
    plan = narrowed.optimise((rows @ payoffs)[np.lexsort((actions, states))])
    open_states = np.unique(mdp.pair_state[unseen])
    return plan.values, mdp.pair_index(open_states, plan.actions[open_states])
