"""Reading the MDP and the expert from one pass over a log."""

from typing import Any

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.estimation import NOTHING_TO_LEARN
from irl_cvx.mdp.process import MDP
from irl_cvx.tables.demonstrations import read_demonstrations
from irl_cvx.tables.header import Layout, Renames
from irl_cvx.tables.sources import Source
from irl_cvx.tables.table import STOP_ROLES, Table, warn
from irl_cvx.tables.transitions import MOVE_ROLES, counted_mdp, labelled_steps, tell_log


def read_log(
    path: Source, discount: float, *, start: Any, columns: Renames, **saved: Any
) -> tuple[MDP, Expert]:
    """What `read_mdp` and `read_expert` give, for a table that is all there is to fit."""
    optional = ("trajectory", "step", "probability", "count", *STOP_ROLES)
    table = Table(path, Layout(MOVE_ROLES, optional, columns), **saved)
    steps, states, actions = labelled_steps(table)
    is_log, on_kind = tell_log(steps)
    mdp, on_counts = counted_mdp(steps, states, actions, discount, start)
    if NOTHING_TO_LEARN in mdp.notes:
        raise InputError(f"{table.name}: {NOTHING_TO_LEARN}")
    if not (is_log or steps.has_run_columns):
        raise InputError(
            f"{table.name} lists possible moves, and says nothing of what was chosen. Give the "
            "EXPERT table too. If it is a log, add a 'trajectory' column."
        )
    expert, on_runs = read_demonstrations(steps, mdp)
    warn(on_kind + on_counts + on_runs)
    return mdp, expert
