"""Finding labels that are typing slips, which would become terminal states or new actions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from irl_cvx.mdp.arrays import Indices, Mask
from irl_cvx.mdp.labels import Labels
from irl_cvx.tables.table import Table, first_alike

if TYPE_CHECKING:
    import pandas as pd

# Short names, such as a and b, are one slip apart by design. Long ones cost a pass per character.
_SHORTEST, _LONGEST = 4, 60


def misspelt_states(
    table: Table, states: Labels, has_rows: Mask, next_state: Indices, leads_nowhere: Mask
) -> list[str]:
    """Refuse "Home" beside "home" or 007 beside 7, and doubt "hoem", where rows lead nowhere."""
    import pandas as pd

    names = pd.Series(list(map(str, states)), dtype=object).str.casefold()

    def resemblance(row: int, other: Indices) -> str:
        return (
            f"{states.describe(next_state[row])} has no rows of its own, and looks like "
            f"{states.describe(other[next_state[row]])}. Spell them alike if they are one state. "
            "If not, rename one, or mark this row as terminated."
        )

    own, twin = np.arange(len(states)), first_alike(names.str.lstrip("0").to_numpy())
    twin[twin[twin != own]] = own[twin != own]  # the first spelling points to a later one
    table.refuse(leads_nowhere & (twin != own)[next_state], lambda row: resemblance(row, twin))

    is_suspect = np.bincount(next_state[leads_nowhere], minlength=len(states)) > 0
    is_suspect &= names.str.len().between(_SHORTEST - 1, _LONGEST).to_numpy()
    # Names that differ in a digit, such as cell 11 and cell 12, are no slips.
    digits = names.str.replace(r"\D+", "", regex=True)
    is_known = has_rows & (names.str.len() >= _SHORTEST) & digits.isin(digits[is_suspect])
    is_suspect &= digits.isin(digits[is_known]).to_numpy()
    near = np.full(len(states), -1)
    near[is_suspect] = _one_slip_away(names[is_suspect], names[is_known])
    near[digits.to_numpy()[near] != digits.to_numpy()] = -1
    return table.doubts(
        leads_nowhere & (near >= 0)[next_state],
        lambda row: f"{resemblance(row, near)} It was taken as terminal.",
    )


def respelt_actions(table: Table, actions: Labels, action: Indices) -> list[str]:
    """In a log, "WALK" beside "walk" would be counted as an action of its own."""
    import pandas as pd

    names = pd.Series(list(map(str, actions)), dtype=object).str.normalize("NFKC")
    twin = first_alike(names.str.casefold().str.removesuffix(".").to_numpy())
    return table.doubts(
        twin[action] != action,
        lambda row: (
            f"{actions.describe(action[row])} looks like {actions.describe(twin[action[row]])}, "
            "but was counted apart. Spell them alike if they are one action."
        ),
    )


def _one_slip_away(names: pd.Series[str], known: pd.Series[str]) -> Indices:
    """The index of a known name with one character added, dropped, changed or swapped, or -1."""
    import pandas as pd

    def look_up(among: pd.Series[str], *variants: pd.Series[str]) -> Indices:
        among = among.drop_duplicates(keep=False)  # a family, such as room_a and room_b
        keys, owners = pd.Index(among), np.append(among.index, -1)
        return np.asarray(np.max([owners[keys.get_indexer(pd.Index(v))] for v in variants], axis=0))

    found = np.full(len(names), -1)
    for at in range(max(map(len, names), default=-1) + 1):
        shortened = names.str.slice_replace(at, at + 1, "")
        swapped = shortened.str[: at + 1] + names.str[at : at + 1] + names.str[at + 2 :]
        found = np.maximum(found, look_up(known, shortened, swapped))
        found = np.maximum(
            found, look_up(known.str.slice_replace(at, at + 1, ""), names, shortened)
        )
    return found
