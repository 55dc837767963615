"""Reading observed trips, by link or by node, and finding those that are broken."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Mask, first, warn
from irl_cvx.mdp.labels import Labels
from irl_cvx.networks.streets import Streets
from irl_cvx.networks.turns import search, spans
from irl_cvx.tables.sources import Source
from irl_cvx.tables.table import Table


@dataclass(frozen=True, eq=False)
class Trips:
    """Trip i travels ``links[offsets[i]:offsets[i + 1]]`` to the node ``destinations[i]``.

    `turns` holds the turn taken after each of those links, or -1 where the trip stops.
    """

    labels: list[Any]
    offsets: Indices
    links: Indices
    turns: Indices
    destinations: Indices
    n_dropped: int = 0

    def __len__(self) -> int:
        return len(self.destinations)

    @property
    def starts(self) -> Indices:
        return self.links[self.offsets[:-1]]

    @cached_property
    def trip(self) -> Indices:
        """The trip to which each entry of `links` belongs."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def take(self, trips: Indices) -> "Trips":
        steps = spans(self.offsets[trips], self.offsets[trips + 1])[1]
        offsets = np.append(0, np.cumsum(np.diff(self.offsets)[trips]))
        labels, ends = [self.labels[trip] for trip in trips], self.destinations[trips]
        return Trips(labels, offsets, self.links[steps], self.turns[steps], ends)

    def step_features(self, features: Floats) -> Floats:
        """The features of each choice, given those of each turn. Stopping has none."""
        return np.vstack([features, np.zeros(features.shape[1])])[self.turns]

    def describe(self, step: int) -> str:
        trip = self.trip[step]
        return f"trip {self.labels[trip]!r}, step {step - self.offsets[trip] + 1}"


def read_trips(source: Source, streets: Streets, *, drop_broken: bool = False) -> Trips:
    """Read ``trajectory, link`` or ``trajectory, node``, in order of ``step`` or else of rows."""
    table = streets.reader.open(source, ("trajectory",), ("link", "node", "step"))
    if "link" not in table and "node" not in table:
        raise InputError(
            f"{table.name} needs a 'link' or a 'node' column beside 'trajectory', with a row for "
            "each one passed. Add it, or name yours with the columns option."
        )
    rows = _Rows(table)
    if "link" in table:
        links, is_link = rows.look_up("link", streets.links), np.ones(len(table), dtype=bool)
    else:
        links, is_link = _links_between(rows, streets), rows.goes_on
    before = np.roll(links, 1)
    is_turn = rows.goes_on & (links >= 0) & (before >= 0)
    rows.fault(
        is_turn & (streets.head[before] != streets.tail[links]),
        lambda i: streets.gap(before[i], links[i]),
    )
    turns = np.where(is_turn, streets.turns.find(before, links), -1)
    rows.fault(
        is_turn & (turns < 0),
        lambda i: (
            f"the turn from {streets.links.describe(before[i])} to "
            f"{streets.links.describe(links[i])} is banned."
        ),
    )
    is_whole = rows.whole_trips(drop_broken)
    kept = is_link & is_whole[rows.trip]
    offsets = np.append(
        0, np.cumsum(np.bincount(rows.trip[kept], minlength=len(is_whole))[is_whole])
    )
    labels = list(Labels("trip", len(offsets) - 1, np.fromiter(rows.names, object)[is_whole]))
    links = links[kept]
    destinations = streets.head[links[offsets[1:] - 1]]
    n_dropped = int(np.sum(~is_whole))
    return Trips(labels, offsets, links, np.roll(turns[kept], -1), destinations, n_dropped)


class _Rows:
    """A table's rows in order of trip and step, and the faults found in them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.names, (trip,) = table.labels(table["trajectory"])
        step = table.numbers(table["step"]) if "step" in table else np.arange(len(table))
        self._order = np.lexsort((step, trip))
        self.trip = trip[self._order]
        self.goes_on: Mask = np.diff(self.trip, prepend=-1) == 0
        self._faults: list[tuple[Mask, Callable[[int], str]]] = []
        repeats = self.goes_on & (np.diff(step[self._order], prepend=0) == 0)
        self.fault(repeats, lambda _: "the trip has another row with this step.")

    def fault(self, broken: Mask, cause: Callable[[int], str]) -> None:
        self._faults.append((broken, cause))

    def look_up(self, role: str, labels: Labels) -> Indices:
        column = self._table[role]
        found = self._table.indices(column, labels, optional=True)[self._order]
        self.fault(column.blank[self._order], lambda _: f"the {column.name!r} cell is empty.")
        self.fault(
            found < 0, lambda i: f"the network has no {role} {column.text(self._order[i])!r}."
        )
        return found

    def whole_trips(self, drop_broken: bool) -> Mask:
        broken = np.any([mask for mask, _ in self._faults], axis=0)
        is_whole = np.bincount(self.trip[broken], minlength=len(self.names)) == 0
        if is_whole.all():
            return np.asarray(is_whole)
        i, table = first(broken), self._table
        row, trip = self._order[i], self.trip[i]
        step = table["step"].text(row) if "step" in table else i - first(self.trip == trip) + 1
        cause = next(cause(i) for mask, cause in self._faults if mask[i])
        problem = f"{table.where(row)}: trip {self.names[trip]!r}, step {step}: {cause}"
        share = f"{np.sum(~is_whole):,} of {len(is_whole):,}"
        if not is_whole.any():
            raise InputError(f"{problem} Every trip is broken.")
        if not drop_broken:
            raise InputError(
                f"{problem} Broken trips: {share}. Mend them, or leave them out with drop_broken."
            )
        warn(f"Dropped {share} trips as broken. The first: {problem}")
        return np.asarray(is_whole)


def _links_between(rows: _Rows, streets: Streets) -> Indices:
    """The link that leads to each row's node from that of the row before, or -1."""
    nodes, n = rows.look_up("node", streets.nodes), len(streets.nodes)
    before = np.roll(nodes, 1)
    keys = streets.tail * n + streets.head
    order = np.argsort(keys, kind="stable")
    is_move = rows.goes_on & (nodes >= 0) & (before >= 0)
    position = np.where(is_move, search(keys[order], before * n + nodes), -1)
    has_twin = np.append(np.diff(keys[order]) == 0, False)

    def move(i: int) -> str:
        return f"from {streets.nodes.describe(before[i])} to {streets.nodes.describe(nodes[i])}"

    def ambiguity(i: int) -> str:
        one, other = map(streets.links.describe, order[position[i] : position[i] + 2])
        return f"both {one} and {other} lead {move(i)}. Give the trips by link."

    rows.fault(is_move & (position < 0), lambda i: f"no link leads {move(i)}.")
    rows.fault(has_twin[position], ambiguity)
    is_alone = ~rows.goes_on & ~np.roll(rows.goes_on, -1)
    rows.fault(is_alone, lambda _: "the trip has one node only, so it travels no link.")
    return np.where(position >= 0, order[position], -1)
