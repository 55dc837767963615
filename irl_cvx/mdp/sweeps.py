"""A finite horizon: ``V_T = 0`` and ``Q_t = r + discount * P V_{t+1}``, one time after another.

Arrays here have a row per time and a column per pair.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, require_count
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.dynamics import Dynamics
from irl_cvx.mdp.limits import require_room, room_for
from irl_cvx.mdp.planning import Plan
from irl_cvx.mdp.policies import state_totals

_CELL_BYTES = 80
_LONGEST = 1_000_000
_TIE = 1e-12


def require_horizon(mdp: Dynamics, horizon: int) -> None:
    """Refuse a horizon that is no count, or whose tables would not fit in memory."""
    require_count("horizon", horizon)
    remedy = "Use a shorter horizon, or none and a discount below 1."
    require_room("The horizon", horizon, "steps", _LONGEST, remedy)
    cells = int(horizon) * mdp.n_states * int(mdp.n_actions)
    require_room("A policy for each time", cells, "entries", room_for(_CELL_BYTES), remedy)


def backward(mdp: Dynamics, payoffs: Floats, horizon: int, *, soft: bool) -> tuple[Floats, Floats]:
    """``Q - V`` by time and pair, and V by time and state, which is 0 in terminal states."""
    blocks, active = Blocks(mdp.pair_state), ~mdp.is_terminal
    advantages, values = np.empty((horizon, mdp.n_pairs)), np.zeros((horizon + 1, mdp.n_states))
    for time in reversed(range(horizon)):
        q = bellman.q_values(mdp, payoffs, values[time + 1])
        best = blocks.maximum(q)
        lag = q - blocks.repeat(best)
        bonus = np.log(np.add.reduceat(np.exp(lag), blocks.starts)) if soft else 0 * best
        advantages[time], values[time, active] = lag - blocks.repeat(bonus), best + bonus
    return advantages, values[:-1]


def plan(
    mdp: Dynamics, per_pair: Floats, terminal_values: Floats, horizon: int, *, soft: bool = False
) -> Plan:
    """The optimal or the soft-optimal plan, each of whose arrays has time as its first axis."""
    require_horizon(mdp, horizon)
    advantages, values = backward(mdp, per_pair, horizon, soft=soft)
    q_values = spread(mdp, advantages, fill=-np.inf)
    slack = _TIE * np.abs(values).max(axis=1)[:, None, None]
    likeliest = (q_values >= q_values.max(axis=2, keepdims=True) - slack).argmax(axis=2)
    actions = np.where(mdp.is_terminal, -1, likeliest)
    policy = np.exp(q_values) if soft else 1.0 * (actions[..., None] == np.arange(mdp.n_actions))
    q_values += values[..., None]
    return Plan(actions, policy, values + terminal_values, q_values)


def spread(mdp: Dynamics, by_time: Floats, *, fill: float = 0.0) -> Floats:
    """Lay an array out as (T, S, A), with `fill` where an action is unavailable."""
    table = np.full((len(by_time), mdp.n_states, mdp.n_actions), fill)
    table[:, mdp.pair_state, mdp.pair_action] = by_time
    return table


def occupancy(mdp: Dynamics, policy: Floats, start: Floats) -> Floats:
    """Discounted visits to each pair at each time."""
    visits, standing = np.empty(policy.shape), start
    for time, shares in enumerate(policy):
        visits[time] = standing[mdp.pair_state] * shares
        standing = mdp.discount * (visits[time] @ mdp.continuing)
    return visits


def reachable(mdp: Dynamics, sources: Any) -> Any:
    """The pairs of the states that hold a source, or can follow one, at each time."""
    found, standing = np.empty(sources.shape, dtype=bool), np.zeros(mdp.n_states)
    for time, own in enumerate(sources):
        found[time] = (standing + state_totals(mdp, own) > 0)[mdp.pair_state]
        standing = mdp.discount * (found[time] @ mdp.continuing)
    return found


def advantages_under(mdp: Dynamics, policy: Floats, payoffs: Any) -> Iterator[tuple[int, Floats]]:
    """Each time from the last, with a policy's ``Q - V`` then, for each column of payoffs."""
    values = np.zeros((mdp.n_states, *payoffs.shape[1:]))
    for time in reversed(range(len(policy))):
        q = bellman.q_values(mdp, payoffs, values)
        values = mdp.by_state(policy[time]) @ q
        q -= values[mdp.pair_state]
        yield time, q
