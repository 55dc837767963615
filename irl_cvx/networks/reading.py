"""Opening the tables of a network, which share one way of being saved."""

from collections.abc import Sequence
from dataclasses import dataclass

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Indices
from irl_cvx.mdp.labels import Labels
from irl_cvx.tables.header import Layout, Renames
from irl_cvx.tables.sources import Source
from irl_cvx.tables.table import Table

_ROLES = (
    *("link", "from", "to", "next_link", "node", "x", "y"),
    *("trajectory", "step", "origin", "destination", "trips"),
)


@dataclass(frozen=True)
class Reader:
    columns: Renames | None = None
    encoding: str = "utf-8"
    decimal: str | None = None

    def open(
        self,
        source: Source,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        attributes: bool = False,
    ) -> Table:
        renames = dict(self.columns or {})
        for role, name in renames.items():
            if name is not None and role not in _ROLES:
                raise InputError(
                    "columns maps a standard name to the table's, as in {'from': 'u'}, but "
                    f"{role!r} is none of {', '.join(_ROLES)}."
                )
        own = {
            role: name
            for role, name in renames.items()
            if role in (*required, *optional) or role not in _ROLES
        }
        return Table(
            source,
            Layout(required, optional, own, foreign=optional),
            encoding=self.encoding,
            decimal=self.decimal,
            sheet=None,
            keep_others=attributes,
        )


def known(table: Table, role: str, labels: Labels) -> Indices:
    """Each row's position among the network's links or nodes."""
    column = table[role]
    table.require_filled(column)
    found = table.indices(column, labels, optional=True)
    table.refuse(found < 0, lambda row: f"the network has no {labels.kind} {column.text(row)!r}.")
    return found
