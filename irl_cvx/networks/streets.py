"""A network's links, turns and coordinates, and the features that they give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, first, listing
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.limits import TRANSITION_BYTES, require_room, room_for
from irl_cvx.networks.reading import Reader, known
from irl_cvx.networks.turns import Turns, spans
from irl_cvx.tables.sources import Source
from irl_cvx.tables.spelling import column_key
from irl_cvx.tables.table import Column, Table, first_alike

_LEFT_TURN = (40.0, 177.0)  # degrees anticlockwise


class Streets:
    """Link k runs from the node ``tail[k]`` to ``head[k]``."""

    def __init__(
        self,
        links: Source,
        turns: Source | None = None,
        nodes: Source | None = None,
        reader: Reader | None = None,
    ) -> None:
        self.reader = reader or Reader()
        self._link_table = table = self.reader.open(links, ("link", "from", "to"), attributes=True)
        names, (position,) = table.labels(table["link"])
        _refuse_repeats(table, position, lambda row: f"link {names[position[row]]!r}")
        self.links = Labels("link", len(table), np.fromiter(names, object)[position])
        names, (self.tail, self.head) = table.labels(table["from"], table["to"])
        for role in ("from", "to"):
            table.refuse_missing_integers(table[role], names, True)
        self.nodes = Labels("node", len(names), names)
        self._turn_table: Table | None = None
        self._known: dict[str, tuple[Floats, Floats]] = {}  # features, which are slow to parse
        self.turns = self._all_turns() if turns is None else self._listed_turns(turns)
        self.coordinates = None if nodes is None else self._coordinates(nodes)

    def leaving(self, nodes: Indices) -> tuple[Indices, Indices]:
        """Every link out of these nodes: which of them it leaves, and the link."""
        order = np.argsort(self.tail, kind="stable")
        offsets = np.searchsorted(self.tail[order], np.arange(len(self.nodes) + 1))
        owner, position = spans(offsets[nodes], offsets[nodes + 1])
        return owner, order[position]

    def _all_turns(self) -> Turns:
        size = int(np.bincount(self.tail, minlength=len(self.nodes))[self.head].sum())
        remedy = "List the turns that exist in a table."
        require_room("This network", size, "turns", room_for(4 * TRANSITION_BYTES), remedy)
        return Turns(self.head, *self.leaving(self.head))

    def _listed_turns(self, turns: Source) -> Turns:
        self._turn_table = table = self.reader.open(turns, ("link", "next_link"), attributes=True)
        source, target = (known(table, role, self.links) for role in ("link", "next_link"))
        table.refuse(
            self.head[source] != self.tail[target], lambda i: self.gap(source[i], target[i])
        )
        keys = source * len(self.links) + target
        _refuse_repeats(table, keys, self._listed_turn)
        self._turn_rows = np.argsort(keys)
        return Turns(self.head, source[self._turn_rows], target[self._turn_rows])

    def _listed_turn(self, row: int) -> str:
        assert self._turn_table is not None
        source, target = (self._turn_table[role].text(row) for role in ("link", "next_link"))
        return f"the turn from link {source} to link {target}"

    def gap(self, link: int, following: int) -> str:
        """For a message on two links that do not meet."""
        return (
            f"{self.links.describe(link)} ends at {self.nodes.describe(self.head[link])}, but "
            f"{self.links.describe(following)} starts at "
            f"{self.nodes.describe(self.tail[following])}."
        )

    def _coordinates(self, nodes: Source) -> Floats:
        table = self.reader.open(nodes, ("node", "x", "y"))
        node = table.indices(table["node"], self.nodes, optional=True)
        used = node >= 0
        keys = np.where(used, node, -1 - np.arange(len(node)))
        _refuse_repeats(table, keys, lambda row: self.nodes.describe(node[row]))
        coordinates = np.full((len(self.nodes), 2), np.nan)
        for axis, role in enumerate("xy"):
            coordinates[node[used], axis] = table.numbers(table[role], used)[used]
        if (lacking := np.isnan(coordinates[:, 0])).any():
            raise InputError(
                f"{table.name} has no coordinates for {self.nodes.describe(first(lacking))}. "
                f"Nodes missing: {lacking.sum():,}."
            )
        return coordinates

    def features(self, names: Sequence[str]) -> Floats:
        """The features of each turn, of shape (turns, k)."""
        return self.features_with_entry(names)[0]

    def features_with_entry(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The features of each turn, and of each link when a trip begins with it."""
        if isinstance(names, str) or not len(names) or not all(isinstance(n, str) for n in names):
            raise InputError(
                f"features must list attribute names, such as ['time'], not {names!r}."
            )
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise InputError(f"The feature {name!r} is listed more than once.")
        self._known |= {name: self._feature(name) for name in names if name not in self._known}
        of_turns, of_links = zip(*(self._known[name] for name in names), strict=True)
        return np.column_stack(of_turns), np.column_stack(of_links)

    def _feature(self, name: str) -> tuple[Floats, Floats]:
        turns, nothing = self.turns, np.zeros(len(self.links))
        of_links = _attribute(self._link_table, name, self.links.describe)
        if self._turn_table is not None:
            own = _attribute(self._turn_table, name, self._listed_turn)
            if own is not None:
                return own[self._turn_rows], nothing if of_links is None else of_links
        if of_links is not None:
            return of_links[turns.target], of_links
        is_back = self.head[turns.target] == self.tail[turns.source]
        if name == "constant":
            return np.ones(len(turns)), nothing + 1
        if name == "u_turn":
            return is_back.astype(float), nothing
        if name == "left_turn":
            if self.coordinates is None:
                raise InputError("'left_turn' needs coordinates: give nodes, with node, x and y.")
            heading = (self.coordinates[self.head] - self.coordinates[self.tail]) @ [1, 1j]
            angle = np.angle(heading[turns.target] * heading[turns.source].conj(), deg=True)
            is_left = (angle > _LEFT_TURN[0]) & (angle < _LEFT_TURN[1]) & ~is_back
            return is_left.astype(float), nothing
        tables = filter(None, (self._link_table, self._turn_table))
        offered = [column.name for table in tables for column in table.others]
        offered += ["constant", "u_turn", *["left_turn"] * (self.coordinates is not None)]
        shown = listing(list(map(repr, offered)), 30)
        raise InputError(f"The network has no attribute {name!r}. It has {shown}.")


def _refuse_repeats(table: Table, keys: Indices, describe: Callable[[int], str]) -> None:
    earlier = first_alike(keys)
    table.refuse(
        earlier != np.arange(len(table)),
        lambda row: f"{describe(row)} is already on {table.place(earlier[row])}. List it once.",
    )


def _column(table: Table, name: str) -> Column | None:
    alike = [column for column in table.others if column_key(column.name) == column_key(name)]
    found = [column for column in alike if column.name == name] or alike
    if len(found) > 1:
        raise InputError(f"{table.name} has more than one column {name!r}. Rename or remove one.")
    return found[0] if found else None


def _attribute(table: Table, name: str, describe: Callable[[int], str]) -> Floats | None:
    """A column's numbers, or for ``column=value`` whether each row has that value."""
    column = _column(table, name)
    if column is None:
        return _indicator(table, name)
    values = table.values(column, truth=True)
    lacking = ~np.isfinite(values)

    def cause(row: int) -> str:
        text = column.text(row)
        found = f"the {name!r} {text!r}, which is not one finite number" if text else f"no {name!r}"
        return (
            f"{describe(row)} has {found}. Rows like it: {lacking.sum():,}. Give each a number, "
            f"or if these are classes, name one as a feature: '{name}={text or 'value'}'."
        )

    table.refuse(lacking, cause)
    table.require_numbers(column, values)
    return values


def _indicator(table: Table, name: str) -> Floats | None:
    title, equals, value = map(str.strip, name.partition("="))
    column = _column(table, title) if equals else None
    if column is None:
        return None
    # OpenStreetMap joins several values with semicolons.
    holds = (";" + column.texts + ";").str.contains(f";{value};", regex=False)
    if not holds.any():
        raise InputError(
            f"{table.name} has no row whose {title!r} is {value!r}. Its values are "
            f"{listing(column.texts.map(repr).tolist())}."
        )
    return np.asarray(column.per_row(holds), dtype=float)
