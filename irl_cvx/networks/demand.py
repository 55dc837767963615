"""Sending trips between nodes: their expected flows, and draws of their routes."""

from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Seed, as_floats, first
from irl_cvx.mdp.limits import STEP_BYTES, require_room, room_for
from irl_cvx.networks.reading import known
from irl_cvx.networks.routing import Block, Routing
from irl_cvx.networks.streets import Streets
from irl_cvx.networks.tntp import tntp_demand
from irl_cvx.networks.turns import Turns
from irl_cvx.result import Result
from irl_cvx.tables.sources import Source


class Demand:
    """Trips between nodes. Each origin is a further link, whose turns choose the first real one."""

    def __init__(
        self,
        streets: Streets,
        weights: Mapping[str, float] | Result,
        source: Source,
        closed: Iterable[Any],
        *,
        n_jobs: int | None,
        progress: bool | None,
    ) -> None:
        if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".tntp":
            source = tntp_demand(source)
        self._table = table = streets.reader.open(source, ("origin", "destination", "trips"))
        origin, destination = (known(table, r, streets.nodes) for r in ("origin", "destination"))
        self._listed = table.weights(table["trips"])
        travels = (self._listed > 0) & (origin != destination)
        if not travels.any():
            raise InputError(f"{table.name} has no trips between different nodes.")
        self._counts, self._n_links = self._listed[travels], len(streets.links)
        origins, starts = np.unique(origin[travels], return_inverse=True)
        starts, ends = starts + self._n_links, destination[travels]
        turns, rewards = _open_turns(streets, weights, origins, closed)
        is_cut_off = np.zeros(len(table), dtype=bool)
        is_cut_off[travels] = ~turns.connects(starts, ends)
        table.refuse(
            is_cut_off,
            lambda row: (
                f"no open route leads from {streets.nodes.describe(origin[row])} to "
                f"{streets.nodes.describe(destination[row])}. Rows like it: {is_cut_off.sum():,}."
            ),
        )
        usable = turns.usable(starts, ends)
        self._routing = Routing(
            turns.only(usable), rewards[usable], starts, ends, n_jobs=n_jobs, progress=progress
        )

    def flows(self) -> Floats:
        blocks = self._routing.run(partial(_block_flows, self._counts), "Flows")
        return np.asarray(sum(flows[: self._n_links] for _, flows in blocks))

    def simulate(self, seed: Seed) -> tuple[Indices, Indices]:
        """The trip and the link of each step, in order."""
        self._table.refuse(
            self._listed % 1 != 0,
            lambda row: f"{self._listed[row]:g} trips cannot be drawn. Round to whole numbers.",
        )
        n_steps = int(self.flows().sum())
        require_room("These trips", n_steps, "steps", room_for(2 * STEP_BYTES), "Draw fewer.")
        entropy = int(np.random.default_rng(seed).integers(2**63))
        task = partial(_block_routes, self._counts.astype(np.intp), entropy)
        trip, link = np.hstack([steps for _, steps in self._routing.run(task, "Trips")])
        order = np.argsort(trip, kind="stable")
        return trip[order], link[order]


def _open_turns(
    streets: Streets, weights: Mapping[str, float] | Result, origins: Indices, closed: Iterable[Any]
) -> tuple[Turns, Floats]:
    """The turns into open links, from links and from origins, and their rewards."""
    if isinstance(weights, Result):
        weights = dict(zip(weights.feature_names, weights.weights, strict=True))
    if not hasattr(weights, "keys"):
        raise InputError("weights must map feature names to numbers, as in {'time': -0.5}.")
    names = list(weights.keys())
    of_turns, of_links = streets.features_with_entry(names)
    numbers = as_floats([weights[name] for name in names], "weights")
    if not np.isfinite(numbers).all():
        raise InputError(f"The weight of {names[first(~np.isfinite(numbers))]!r} is not finite.")
    if isinstance(closed, str) or not isinstance(closed, Iterable):
        raise InputError(f"closed must be a list of links, such as [{closed!r}].")
    origin, link = streets.leaving(origins)
    turns = Turns(
        np.append(streets.head, np.full(len(origins), -1)),
        np.append(streets.turns.source, len(streets.links) + origin),
        np.append(streets.turns.target, link),
    )
    is_open = ~np.isin(turns.target, streets.links.positions(list(closed)))
    return turns.only(is_open), np.append(of_turns @ numbers, of_links[link] @ numbers)[is_open]


def _block_flows(counts: Floats, block: Block) -> Floats:
    return np.asarray(np.einsum("kd,kd->k", block.arrivals(counts[block.journeys]), block.values))


def _block_routes(counts: Indices, entropy: int, block: Block) -> Indices:
    """Move all of a block's trips a link at a time, until the last has stopped."""
    rng = np.random.default_rng([entropy, int(block.journeys[0])])
    system, turns, own = block.system, block.system.turns, counts[block.journeys]
    journey = np.repeat(np.arange(len(own)), own)
    trip = np.arange(len(journey)) + (np.cumsum(counts)[block.journeys] - np.cumsum(own))[journey]
    link, column, steps = block.starts[journey], block.columns[journey], []
    while len(trip):
        mover, turn = turns.leaving(link)
        odds = system.odds[turn] * block.values[turns.target[turn], column[mover]]
        # Options race with exponential clocks, and the fastest is a draw from their odds.
        speeds = odds / rng.standard_exponential(len(odds))
        stopping = system.stopping(link, block.destinations[column])
        fastest = stopping / rng.standard_exponential(len(link))
        np.maximum.at(fastest, mover, speeds)
        won = speeds == fastest[mover]
        trip, column, link = trip[mover[won]], column[mover[won]], turns.target[turn[won]]
        steps.append(np.array([trip, link]))
    return np.hstack(steps)
