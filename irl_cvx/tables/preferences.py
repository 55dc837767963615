"""Reading preferences from a table that names the trajectories of another."""

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.evidence.comparisons import Comparisons
from irl_cvx.mdp.arrays import Indices, listing
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.process import MDP
from irl_cvx.tables.demonstrations import read_demonstrations
from irl_cvx.tables.experts import expert_layout, steps_of
from irl_cvx.tables.header import Layout, Renames
from irl_cvx.tables.sources import Source
from irl_cvx.tables.steps import Steps
from irl_cvx.tables.table import Table, warn


def read_preferences(
    path: Source,
    demonstrations: Source,
    mdp: MDP,
    *,
    columns: Renames | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Expert:
    """Read preferences from a table of ``better, worse``, and optionally ``count``.

    Parameters
    ----------
    path : str, path or DataFrame
        Each row names two trajectories. Rows that repeat add up.
    demonstrations : str, path or DataFrame
        A table as for `read_expert`, whose ``trajectory`` column has those names. The choices in
        it are not taken as evidence.
    mdp : MDP
    columns, encoding, decimal, sheet
        As for `read_mdp`, for both tables. ``count`` is a column of the preferences.
    """

    def opened(source: Source, layout: Layout) -> Table:
        return Table(source, layout, encoding=encoding, decimal=decimal, sheet=sheet)

    table = opened(path, Layout(("better", "worse"), ("count",), columns))
    shown = opened(demonstrations, expert_layout({**(columns or {}), "count": None}))
    if "trajectory" not in shown:
        raise InputError(f"{shown.name} needs a column 'trajectory', for preferences to name.")
    steps, doubts = steps_of(shown, mdp)
    names = _names(steps)
    watched, more_doubts = read_demonstrations(steps, mdp)
    assert watched.trajectories is not None

    better, worse = (_named(table, role, names, shown.name) for role in ("better", "worse"))
    table.refuse(better == worse, lambda _: "a trajectory is preferred to itself.")
    counts = table.weights(table["count"]) if "count" in table else np.ones(len(table))
    used, at = np.unique(np.append(better, worse), return_inverse=True)
    kept = Labels("trajectory", len(used), map(names.__getitem__, used.tolist()))
    better, worse = np.split(at, 2)
    try:
        pairs = Comparisons(watched.trajectories.take(used), better, worse, counts, kept)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error
    warn(doubts + more_doubts)
    return Expert.from_preferences(mdp, pairs)


def _names(steps: Steps) -> Labels:
    """The name of each run, which must be the whole of a trajectory."""
    table, last = steps.table, steps.runs.last_rows
    names, (owner,) = table.labels(table["trajectory"])
    is_cut = np.zeros(len(table), dtype=bool)
    is_cut[last[:-1][np.diff(owner[last]) == 0]] = True
    table.refuse(
        is_cut,
        lambda row: (
            f"trajectory {names[owner[row]]!r} stops or jumps here and then goes on, so it has no "
            "one return. Add the missing rows, or give each piece its own name."
        ),
    )
    return Labels("trajectory", len(names), names)


def _named(table: Table, role: str, names: Labels, source: str) -> Indices:
    column = table[role]
    table.require_filled(column)
    found = table.indices(column, names, optional=True)
    table.refuse(
        found < 0,
        lambda row: f"{source} has no trajectory {column.text(row)!r}. It has {listing(names)}.",
    )
    return found
