"""Reading an expert from a table of a policy, of counts or of demonstrations."""

from collections.abc import Callable

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats, Indices, Mask, sums_to_one
from irl_cvx.mdp.policies import unusable_action
from irl_cvx.mdp.process import MDP
from irl_cvx.tables.demonstrations import read_demonstrations
from irl_cvx.tables.header import Layout, Renames
from irl_cvx.tables.sources import Source
from irl_cvx.tables.spelling import MISSING
from irl_cvx.tables.steps import Steps
from irl_cvx.tables.table import STOP_ROLES, Column, Table, first_alike, warn


def read_expert(
    path: Source,
    mdp: MDP,
    *,
    columns: Renames | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Expert:
    """Read an expert from a table, whose columns say what it holds.

    - Demonstrations: ``trajectory, state``, and optionally ``action`` and ``step``. Without
      ``step``, each trajectory's rows are in the order of time.
    - A log, as for `read_mdp`: demonstrations with ``next_state``, ``terminated`` or ``done``, and
      ``truncated``. Each run closes with its last next state. Without ``trajectory``, a run stops
      at one of those flags, or where the next state is not the following row's state.
    - Counts: ``state, action, count``, or ``state, action`` with a row per observed choice.
    - A policy: ``state, action``, and optionally ``probability``. States may be left out.

    Parameters
    ----------
    path : str, path or DataFrame
    mdp : MDP
        The MDP whose labels the table uses.
    columns, encoding, decimal, sheet
        As for `read_mdp`.
    """
    table = Table(path, expert_layout(columns), encoding=encoding, decimal=decimal, sheet=sheet)
    if "trajectory" not in table:
        _require_choices(table)
    steps, doubts = steps_of(table, mdp)
    states, actions = steps.state, steps.action
    if _are_demonstrations(steps):
        expert, more_doubts = read_demonstrations(steps, mdp)
        warn(doubts + more_doubts)
        return expert
    choices: Floats | Indices
    build: Callable[[MDP, Floats | Indices], Expert]
    if "count" in table:
        build, choices = Expert.from_counts, _weights(table, "count", mdp, states, actions)
    elif "probability" in table:
        build, choices = Expert.from_policy, _stochastic_policy(table, mdp, states, actions)
    else:
        choices = _bare_choices(steps, mdp)
        build = Expert.from_policy if choices.ndim == 1 else Expert.from_counts
    try:
        return build(mdp, choices)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error


def expert_layout(columns: Renames | None) -> Layout:
    optional = ("action", "trajectory", "step", "probability", "count", "done", "truncated")
    return Layout(("state",), optional, columns, foreign=("next_state", "terminated"))


def steps_of(table: Table, mdp: MDP) -> tuple[Steps, list[str]]:
    """The rows by the MDP's indices, and the doubts about them."""
    states = table.indices(table["state"], mdp.state_labels)
    actions = _actions(table, mdp, states)
    next_states, doubts = _next_states(table, mdp)
    return Steps(table, states, actions, next_states), doubts


def _require_choices(table: Table) -> None:
    shows_runs = any(role in table for role in ("next_state", *STOP_ROLES))
    if "action" not in table or ("step" in table and not shows_runs):
        raise InputError(
            f"{table.name} is neither a policy (state, action) nor demonstrations (trajectory, "
            "state, and optionally action and step). Add the missing column, or name yours with "
            "the columns option. If the table is wide, with a column per action or per step, "
            "reshape it to a row per entry, as pandas.melt does."
        )
    if "count" in table and "probability" in table:
        raise InputError(
            f"{table.name} has both counts and probabilities. Remove one of the two columns, or "
            "leave it out with the columns option."
        )


def _actions(table: Table, mdp: MDP, states: Indices) -> Indices:
    """Each row's action, or -1 if it has none or its state is terminal."""
    if "action" not in table:
        return np.full(len(table), -1)
    column, is_terminal = table["action"], mdp.is_terminal[states]
    actions = table.indices(column, mdp.action_labels, optional=_unrecorded(column) | is_terminal)
    return np.where(is_terminal, -1, actions)


def _next_states(table: Table, mdp: MDP) -> tuple[Indices, list[str]]:
    """Each row's next state, or -1 if it has none, and a doubt if the MDP lacks one."""
    if "next_state" not in table:
        return np.full(len(table), -1), []
    column = table["next_state"]
    next_states = table.indices(column, mdp.state_labels, optional=True)
    return next_states, table.doubts(
        (next_states < 0) & ~_unrecorded(column),
        lambda row: f"the MDP has no state {column.text(row)!r}, so that next_state was left out.",
    )


def _unrecorded(column: Column) -> Mask:
    texts = column.texts.str
    return np.asarray(column.per_row(texts.fullmatch(MISSING) | texts.fullmatch(r"-1(?:[.,]0+)?")))


def _are_demonstrations(steps: Steps) -> bool:
    table = steps.table
    if steps.has_run_columns:
        return "trajectory" in table or "count" not in table
    if "count" in table or "probability" in table:
        return False
    if not any(role in table for role in ("next_state", *STOP_ROLES)):
        return False
    # A policy may note where each action leads, but it lists a state once.
    return bool(np.bincount(steps.state).max() > 1 or steps.mostly_follow_on)


def _refuse_unavailable(table: Table, mdp: MDP, states: Indices, actions: Indices) -> None:
    table.refuse(
        (actions >= 0) & (mdp.pair_index(states, actions) < 0),
        lambda row: f"the expert takes {unusable_action(mdp, states[row], actions[row])}.",
    )


def _bare_choices(steps: Steps, mdp: MDP) -> Indices:
    """An action per state, or counts of shape (S, A) if the rows are choices that disagree."""
    table, states, actions = steps.table, steps.state, steps.action
    _refuse_unavailable(table, mdp, states, actions)
    given = actions >= 0
    earlier = first_alike(np.where(given, states, -1))
    differs = actions != actions[earlier]
    if differs.any():
        pairs = states[given] * mdp.n_actions + actions[given]
        counts = np.bincount(pairs, minlength=mdp.n_states * mdp.n_actions)
        if counts.max() > 1:  # a policy with a slip, or without its probabilities, repeats no row
            return counts.reshape(mdp.n_states, mdp.n_actions)
    table.refuse(
        differs,
        lambda row: (
            f"{mdp.state_labels.describe(states[row])} has another action on "
            f"{table.place(earlier[row])}, and no row repeats, so this could be a policy or "
            "observed choices. Add a 'probability', 'count' or 'trajectory' column, or name yours "
            "with the columns option."
        ),
    )
    policy = np.full(mdp.n_states, -1)
    policy[states[given]] = actions[given]
    return policy


def _stochastic_policy(table: Table, mdp: MDP, states: Indices, actions: Indices) -> Floats:
    policy = _weights(table, "probability", mdp, states, actions)
    totals = policy.sum(axis=1)
    broken = (totals > 0) & ~sums_to_one(totals, np.count_nonzero(policy, axis=1))
    table.refuse(
        broken[states],
        lambda row: (
            f"the probabilities in {mdp.state_labels.describe(states[row])} sum to "
            f"{totals[states[row]]:.6g}. They must sum to 1."
        ),
    )
    return policy


def _weights(table: Table, role: str, mdp: MDP, states: Indices, actions: Indices) -> Floats:
    """The counts or probabilities, of shape (S, A)."""
    given = actions >= 0
    weights = table.weights(table[role], ~mdp.is_terminal[states] & (given | ~table[role].blank))
    table.refuse(
        ~given & (weights > 0), lambda _: f"there is a {role} but no action. Fill in the action."
    )
    _refuse_unavailable(table, mdp, states, np.where(weights > 0, actions, -1))
    earlier = first_alike(np.where(given, states * mdp.n_actions + actions, -1))
    table.refuse(
        given & (earlier != np.arange(len(table))),
        lambda row: (
            f"{mdp.state_labels.describe(states[row])}, {mdp.action_labels.describe(actions[row])} "
            f"already has a {role} on {table.place(earlier[row])}. Add them up, or remove one."
        ),
    )
    spread = np.zeros((mdp.n_states, mdp.n_actions))
    spread[states[given], actions[given]] = weights[given]
    return spread
