"""Random MDPs."""

import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Seed, require_count
from irl_cvx.mdp.limits import TRANSITION_BYTES, require_room, room_for
from irl_cvx.mdp.process import MDP
from irl_cvx.worlds.world import World


def random_mdp(
    n_states: int,
    n_actions: int,
    *,
    successors: int | None = None,
    discount: float = 0.9,
    seed: Seed = None,
) -> World:
    """An MDP with uniform Dirichlet rows, and state rewards uniform on [0, 1].

    Parameters
    ----------
    n_states, n_actions : int
    successors : int, optional
        The next states drawn for each pair, with replacement. By default every state is one.
    discount : float
    seed : int or Generator, optional
    """
    require_count("n_states", n_states)
    require_count("n_actions", n_actions)
    random = np.random.default_rng(seed)
    width = n_states if successors is None else successors
    require_count("successors", width)
    n_pairs = int(n_states) * int(n_actions)
    require_room(
        f"{n_states:,} states and {n_actions:,} actions with {width:,} successors each",
        n_pairs * int(width),
        "transitions",
        room_for(TRANSITION_BYTES),
        "Use fewer states, or fewer successors.",
    )
    if successors is None:
        targets = np.tile(np.arange(n_states), (n_pairs, 1))
    else:
        targets = random.integers(n_states, size=(n_pairs, successors))
    chances = random.dirichlet(np.ones(width), size=n_pairs)
    transitions = sp.coo_array(
        (chances.ravel(), (np.repeat(np.arange(n_pairs), width), targets.ravel())),
        shape=(n_pairs, n_states),
    )
    mdp = MDP.from_pairs(*np.divmod(np.arange(n_pairs), n_actions), transitions, discount)
    return World(mdp, random.random(n_states))
