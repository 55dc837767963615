"""Working through many destinations in blocks, in a scale at which their values fit a float."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from irl_cvx.batches import run_batch
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.networks.best_routes import BestRoutes, GainfulLoopError
from irl_cvx.networks.system import System, no_values
from irl_cvx.networks.turns import Turns

_BLOCK_ENTRIES = 3_000_000
_WIDEST_BLOCK = 64
_SMALLEST, _LARGEST = 1e-230, 1e230
_MOST_GROWTH = 1e40  # so that what underflows cannot grow back to `_SMALLEST`
_NEARBY = 200.0  # in reward: destinations as close as this share a potential

Plan = tuple[Callable[[], System], Indices]


@dataclass(frozen=True, eq=False)
class Block:
    """Some journeys, and the values of their destinations.

    Journey ``journeys[i]`` starts on the link ``starts[i]``, and its destination is that of the
    column ``columns[i]`` of `values`.
    """

    system: System
    journeys: Indices
    starts: Indices
    columns: Indices
    destinations: Indices
    values: Floats

    @property
    def at_starts(self) -> Floats:
        return self.values[self.starts, self.columns]

    def log_values(self) -> Floats:
        """V at the start of each journey."""
        return np.asarray(np.log(self.at_starts) + self.system.potential[self.starts])

    def arrivals(self, counts: Floats) -> Floats:
        """The y for which ``y * z`` is the expected flow by link and destination."""
        sources = np.zeros(self.values.shape)
        np.add.at(sources, (self.starts, self.columns), counts / self.at_starts)
        return self.system.solve(sources, transposed=True)


class Routing:
    """Journeys from links to nodes that they lead to, under one reward for each turn.

    One factorisation serves all destinations. Those whose values leave the range of a float are
    solved again, in groups of neighbours, with best routes as a potential.
    """

    def __init__(
        self,
        turns: Turns,
        rewards: Floats,
        starts: Indices,
        destinations: Indices,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._turns, self._rewards = turns, rewards
        self._starts, self._destinations = starts, destinations
        self._n_jobs, self._progress = n_jobs, progress
        self._settled: list[Plan] = []

    def run(self, task: Callable[[Block], Any], title: str) -> Iterator[tuple[Indices, Any]]:
        """Yield each block's journeys and ``task(block)``; `InputError` if values do not exist."""
        stages: list[Callable[[Indices], list[Plan]]] = [self._shared]
        stages += [partial(self._grouped, radius) for radius in (_NEARBY, None)]
        if self._settled:
            settled = self._settled
            stages.insert(0, lambda _: settled)
        done: list[Plan] = []
        is_pending = np.ones(len(self._starts), dtype=bool)
        for stage in stages:
            plans = stage(np.unique(self._destinations[is_pending]))
            jobs = [
                (task, system, journeys, self._starts[journeys], self._destinations[journeys])
                for system, journeys in plans
            ]
            outcomes = run_batch(
                _work, jobs, title=title, n_jobs=self._n_jobs, progress=self._progress
            )
            for (system, _), (journeys, outcome) in zip(plans, outcomes, strict=True):
                if len(journeys):
                    is_pending[journeys] = False
                    done.append((system, journeys))
                    yield journeys, outcome
            if not is_pending.any():
                self._settled = done
                return
        raise InputError("At these weights there are more good routes than a float can count.")

    def _in_blocks(self, system: Callable[[], System], nodes: Indices) -> list[Plan]:
        width = int(np.clip(_BLOCK_ENTRIES // self._turns.n_links, 1, _WIDEST_BLOCK))
        blocks = np.array_split(nodes, -(-len(nodes) // width))
        return [(system, np.flatnonzero(np.isin(self._destinations, some))) for some in blocks]

    def _shared(self, nodes: Indices) -> list[Plan]:
        system = System(self._turns, self._rewards)
        if system.growth() > _MOST_GROWTH:
            return []
        return self._in_blocks(partial(_same, system), nodes)

    @cached_property
    def _best(self) -> BestRoutes:
        try:
            return BestRoutes(self._turns, self._rewards)
        except GainfulLoopError as error:
            raise no_values() from error

    def _grouped(self, radius: float | None, nodes: Indices) -> list[Plan]:
        plans = []
        while len(nodes):
            centre, is_near = int(nodes[0]), nodes == nodes[0]
            if radius is not None:
                is_far = np.abs(self._best.to(centre)[0]) > radius
                is_near |= ~np.isin(nodes, self._turns.head[is_far])
            system = partial(_rescaled, self._turns, self._rewards, self._best, centre)
            plans += self._in_blocks(system, nodes[is_near])
            nodes = nodes[~is_near]
        return plans


def _same(system: System) -> System:
    return system


def _rescaled(turns: Turns, rewards: Floats, best: BestRoutes, centre: int) -> System:
    system = System(turns, rewards, best.to(centre)[0])
    system.growth()  # refuses weights without values
    return system


def _work(
    task: Callable[[Block], Any],
    build: Callable[[], System],
    journeys: Indices,
    starts: Indices,
    destinations: Indices,
) -> tuple[Indices, Any]:
    """Do the task for the destinations whose values are in range, and say which journeys."""
    system = build()
    nodes, columns = np.unique(destinations, return_inverse=True)
    values = system.values(nodes)
    is_sound = values.max(axis=0) < _LARGEST
    is_sound[columns[~(values[starts, columns] > _SMALLEST)]] = False
    kept = is_sound[columns]
    if not kept.any():
        return journeys[kept], None
    if not kept.all():
        nodes, values = nodes[is_sound], np.ascontiguousarray(values[:, is_sound])
    columns = np.searchsorted(nodes, destinations[kept])
    return journeys[kept], task(Block(system, journeys[kept], starts[kept], columns, nodes, values))
