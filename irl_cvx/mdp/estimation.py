"""An MDP from observed transitions."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError, IRLWarning
from irl_cvx.mdp.arrays import Indices, Mask, as_indices, first, listing, require_count
from irl_cvx.mdp.grid import Grid
from irl_cvx.mdp.process import MDP

_MOST_PAIRS = 20_000_000
_FEW_STEPS = 10
# Up to this many states with one action, or this share of the steps, is ordinary and only noted.
_FORCED_STATES, _FORCED_SHARE = 2, 0.25

NOTHING_TO_LEARN = (
    "There is nothing to learn: the steps show one action in every state, so nothing is known of "
    "the others, and every reward explains them. Give the transitions of the other actions, or "
    "record an expert who sometimes tries them."
)


def estimate_mdp(
    states: ArrayLike,
    actions: ArrayLike,
    next_states: ArrayLike,
    discount: float,
    *,
    terminated: ArrayLike | None = None,
    unseen: Literal["unavailable", "stay"] = "unavailable",
    n_states: int | None = None,
    n_actions: int | None = None,
    start: ArrayLike | None = None,
    terminal: ArrayLike | None = None,
    action_labels: Iterable[Hashable] | None = None,
    grid: Grid | None = None,
) -> MDP:
    """The maximum-likelihood MDP: ``P(s, a, s') = N(s, a, s') / N(s, a)``.

    Its ``notes``, which every result prints, say how thin the counts are, how many pairs were
    never tried, and which states are terminal only because they were never left.

    Parameters
    ----------
    states, actions, next_states : array_like of int, shape (n,)
        One observed step per entry, as indices. `Box.cell` gives them for continuous states.
    discount : float
    terminated : array_like of bool, shape (n,), optional
        Whether each step ended its episode. A step that was merely the last recorded did not.
    unseen : {"unavailable", "stay"}
        What becomes of a pair that was never tried. If it is unavailable, a state that was never
        left is terminal. Otherwise it leads back to its own state, except in a state that was
        only ever entered as an episode ended, which is terminal.
    n_states, n_actions : int, optional
        By default, one more than the largest index. Their product is at most 20 million.
    start, terminal, action_labels, grid
        As for `MDP`.

    Warns
    -----
    IRLWarning
        If some steps go on while others lead to a state that is terminal only because it was
        never left, or if many steps are in states where only one action was tried.
    """
    if unseen not in ("unavailable", "stay"):
        raise InputError(f"unseen must be 'unavailable' or 'stay', not {unseen!r}.")
    state, action = as_indices(states, "states"), as_indices(actions, "actions")
    target = as_indices(next_states, "next_states")
    ends = np.zeros_like(state) if terminated is None else as_indices(terminated, "terminated")
    if not (state.size and state.shape == action.shape == target.shape == ends.shape):
        raise InputError(
            f"states {state.shape}, actions {action.shape}, next_states {target.shape} and "
            f"terminated {ends.shape} must have one entry per step, for at least one step."
        )
    if state.ndim != 1:
        raise InputError(f"states must be a vector of indices, but has shape {state.shape}.")
    n_states = _size("n_states", n_states, {"state": state, "next state": target})
    n_actions = _size("n_actions", n_actions, {"action": action})
    _size("terminated", 2, {"terminated": ends})
    if n_states * n_actions > _MOST_PAIRS:
        raise InputError(
            f"{n_states:,} states and {n_actions:,} actions make more than {_MOST_PAIRS:,} pairs. "
            "Number the states from 0, for example by numpy.unique(..., return_inverse=True)."
        )

    mdp, doubts = count_steps(
        state,
        action,
        target,
        ends == 1,
        discount,
        shape=(n_states, n_actions),
        stay=unseen == "stay",
        start=start,
        terminal=terminal,
        action_labels=action_labels,
        grid=grid,
    )
    # Where every step is the last, no action gains by an ending that the others lack.
    if mdp.continuing.nnz:
        for doubt in doubts:
            warnings.warn(doubt, IRLWarning, stacklevel=2)
    return mdp


def count_steps(
    state: Indices,
    action: Indices,
    target: Indices,
    ends: Mask,
    discount: float,
    *,
    shape: tuple[int, int],
    stay: bool = False,
    **options: Any,
) -> tuple[MDP, list[str]]:
    """The MDP of checked steps, and those of its notes that deserve a warning.

    `options` go to `MDP.from_pairs`.
    """
    n_states, n_actions = shape
    width = 2 * n_states  # a column for each next state with the episode going on, then ending
    keys = (state * n_actions + action) * width + target + n_states * ends
    moves, counts = np.unique(keys, return_counts=True)
    pair, column = np.divmod(moves, width)
    tried, firsts = np.unique(pair, return_index=True)
    tries = np.add.reduceat(counts, firsts)
    if stay:
        is_final = np.zeros(n_states, dtype=bool)
        is_final[target[ends]] = True
        is_final[state] = is_final[target[~ends]] = False
        is_untried = ~np.repeat(is_final, n_actions)
        is_untried[tried] = False
        untried = np.flatnonzero(is_untried)
        pair, column = np.append(pair, untried), np.append(column, untried // n_actions)
        counts = np.append(counts, np.ones_like(untried))
    pairs, row = np.unique(pair, return_inverse=True)
    shares = sp.csr_array(
        (counts / np.bincount(row, counts)[row], (row, column)), shape=(len(pairs), width)
    )
    mdp = MDP.from_pairs(
        pairs // n_actions,
        pairs % n_actions,
        shares[:, :n_states],
        discount,
        ending=shares[:, n_states:],
        n_actions=n_actions,
        **options,
    )
    is_kept = ~mdp.is_terminal[tried // n_actions]
    doubts = _lost_choices(mdp, state)
    doubts += _false_endings(mdp, state, target, ends, options.get("terminal"))
    mdp.notes = (*_coverage(mdp, tried[is_kept] // n_actions, tries[is_kept], stay), *doubts)
    return mdp, doubts


def _coverage(mdp: MDP, pair_state: Indices, tries: Indices, stay: bool) -> list[str]:
    """How much of the MDP the steps show, from the state and the count of each tried pair."""
    notes = []
    if len(tries):
        notes.append(
            f"The transitions were counted from {tries.sum():,} steps. Steps per (state, action) "
            f"pair: median {np.median(tries):,.0f}, fewest {tries.min():,}. Pairs with fewer than "
            f"{_FEW_STEPS}: {np.sum(tries < _FEW_STEPS):,} of {len(tries):,}."
        )
    n_possible = np.sum(~mdp.is_terminal) * mdp.n_actions
    if len(tries) < n_possible:
        fate = "lead back to their own state" if stay else "are unavailable"
        notes.append(
            f"Pairs that were never tried, and so {fate}: {n_possible - len(tries):,} of "
            f"{n_possible:,}."
        )
    if np.diff(pair_state).all():
        notes.append(NOTHING_TO_LEARN)
    return notes


def _lost_choices(mdp: MDP, state: Indices) -> list[str]:
    """A sentence if much of the evidence is in states that were left with one action; or none."""
    n_offered = np.bincount(mdp.pair_state, minlength=mdp.n_states)
    is_forced = n_offered == 1
    share = is_forced[state].mean()
    if n_offered.max() == 1 or is_forced.sum() <= _FORCED_STATES or share <= _FORCED_SHARE:
        return []
    return [
        f"In {is_forced.sum():,} states, with {share:.0%} of the steps, the other actions were "
        "never tried and are unavailable, so those steps count as no choice. If they were on "
        "offer, this can bias the reward badly: give the transitions as a table."
    ]


def _false_endings(
    mdp: MDP, state: Indices, target: Indices, ends: Mask, terminal: Any
) -> list[str]:
    """A sentence on the states that were reached, and are terminal for want of steps; or none."""
    is_false = np.zeros(mdp.n_states, dtype=bool)
    is_false[target] = True
    is_false[state] = is_false[target[ends]] = False
    if terminal is not None:
        declared = np.asarray(list(terminal) if isinstance(terminal, set | frozenset) else terminal)
        is_false[declared if declared.dtype == bool else declared.astype(np.intp)] = False
    states = np.flatnonzero(is_false & mdp.is_terminal)
    if not len(states):
        return []
    names = listing([repr(mdp.state_labels[at]) for at in states.tolist()])
    return [
        f"States that are terminal only because they were never left: {names}. No step says that "
        "an episode ended there, and a false ending can bias the reward badly. Mark true endings "
        "as terminated; otherwise merge rare states, or give the transitions as a table."
    ]


def _size(name: str, size: int | None, columns: dict[str, Indices]) -> int:
    """The given or implied number of values, which every column must stay within."""
    if size is None:
        size = max(int(column.max(initial=0)) for column in columns.values()) + 1
    require_count(name, size)
    for what, column in columns.items():
        outside = (column < 0) | (column >= size)
        if outside.any():
            step = first(outside)
            raise InputError(f"Step {step} has {what} {column[step]}, outside 0 to {size - 1}.")
    return int(size)
