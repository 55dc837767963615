"""Which columns a kind of table has, and finding them in a row."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import listing
from irl_cvx.tables.spelling import column_key

Renames = Mapping[str, str | None]

_ROLES = (
    "state",
    "action",
    "next_state",
    "probability",
    "terminated",
    "done",
    "truncated",
    "trajectory",
    "step",
    "count",
    "better",
    "worse",
)


class Layout:
    """The columns that a reader looks for, under the names that the user gave them.

    Parameters
    ----------
    required, optional : sequence of str
        The standard names, or *roles*.
    renames : mapping, optional
        Role -> the table's name for it, or any name -> None to leave that column out.
    foreign : sequence of str
        Optional roles that may be absent though renamed, since one mapping can serve the
        several tables of a problem.
    """

    def __init__(
        self,
        required: Sequence[str],
        optional: Sequence[str],
        renames: Renames | None,
        foreign: Sequence[str] = (),
    ) -> None:
        renames = {} if renames is None else renames
        if not isinstance(renames, Mapping):
            raise InputError("columns must be a mapping, such as {'state': 'junction'}.")
        for role, name in renames.items():
            if name is None and role in required:
                raise InputError(f"columns cannot leave out {role!r}, which this table needs.")
            if name is not None and role not in (*_ROLES, *required, *optional):
                raise InputError(
                    f"columns maps a standard name to the table's, as in {{'state': 'junction'}}, "
                    f"but {role!r} is none of {listing(_ROLES)}."
                )
        self._left_out = {column_key(role) for role, name in renames.items() if name is None}
        roles = [
            role for role in (*required, *optional, *foreign) if renames.get(role, role) is not None
        ]
        given = {role: renames[role] for role in roles if role in renames}
        self.required = [
            str(given.get(role, role))
            for role in roles
            if role in (*required, *given) and role not in foreign
        ]
        self._roles = {column_key(role): role for role in roles if role not in given}
        self._roles |= {column_key(name): role for role, name in given.items()}
        if len(set(map(column_key, self.required))) < len(self.required):
            raise InputError("columns gives one column two meanings.")

    def lacking(self, row: Sequence[Any]) -> list[str]:
        """The required columns that a row does not name."""
        keys = set(map(column_key, row))
        return [name for name in self.required if column_key(name) not in keys]

    def is_header(self, row: Sequence[Any]) -> bool:
        """Every table has two columns or more, so a title of one word is not its header."""
        return not self.lacking(row) and sum(map(_is_named, row)) > 1

    def no_header(self, source: str, rows: Sequence[Sequence[Any]]) -> InputError:
        """The error for a table in which none of these rows is the header."""
        named = [[str(cell) for cell in row if _is_named(cell)] for row in rows]
        closest = min(named, key=lambda row: (len(self.lacking(row)), -len(row)), default=[])
        if not closest:
            return InputError(f"{source} is empty.")
        lacking = listing([repr(name) for name in self.lacking(closest)]) or "a second column"
        reshaping = (
            "If the table is wide, with a column per state, reshape it to a row per entry, as "
            "pandas.melt does."
        )
        if len(self.lacking(closest)) == len(self.required):
            reshaping = f"If that row holds data, add a header row above it. {reshaping}"
        return InputError(
            f"{source} has no header with the columns {listing(self.required)}. The closest row "
            f"has {listing([repr(name[:40]) for name in closest])} and lacks {lacking}. Rename "
            "columns in the table or with the columns option, and separate them with commas, "
            f"semicolons or tabs. {reshaping}"
        )

    def locate(self, header: Sequence[Any], where: str) -> tuple[dict[str, int], list[int]]:
        """The position of each role that is present, and of the other named columns."""
        roles: dict[str, int] = {}
        others = []
        for position, name in enumerate(header):
            role = self._roles.get(column_key(name))
            if role in roles:
                raise InputError(f"{where} has more than one column {name!r}. Remove one.")
            if role is not None:
                roles[role] = position
            elif _is_named(name) and column_key(name) not in self._left_out:
                others.append(position)
        return roles, others


def _is_named(name: Any) -> bool:
    """pandas calls a saved index 'Unnamed: 0'."""
    return name is not None and not re.fullmatch(r"\s*|Unnamed: [\d.]+", str(name))
