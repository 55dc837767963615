"""How far each trip is from being a best route: the rows of inverse shortest paths."""

from collections.abc import Iterator

import numpy as np

from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.networks.best_routes import BestRoutes, GainfulLoopError
from irl_cvx.networks.streets import Streets
from irl_cvx.networks.trips import Trips


class Detours:
    """A row for each step of a trip and each other option there that leads to its destination.

    A row's lead is the reward of the rest of the trip, less that of the best route that takes the
    option. It is concave in the weights, and no lead is negative just when all trips are best.

    Attributes
    ----------
    step : ndarray, shape (n,)
        The row's position in ``trips.links``.
    option : ndarray, shape (n,)
        The link entered instead, or -1 for stopping.
    features : ndarray, shape (turns, k)
        Of the turns that a trip could use, which `GainfulLoopError.loop` counts.
    """

    def __init__(self, streets: Streets, trips: Trips, features: Floats) -> None:
        self._streets, self._trips = streets, trips
        per_step = trips.step_features(features)
        ahead = np.vstack([np.cumsum(per_step[::-1], axis=0)[::-1], np.zeros(features.shape[1])])
        self._remaining = ahead[:-1] - ahead[trips.offsets[trips.trip + 1]]
        usable = streets.turns.usable(trips.starts, trips.destinations)
        self._turns, self.features = streets.turns.only(usable), features[usable]

        turns, destination = self._turns, trips.destinations[trips.trip]
        step, turn = turns.leaving(trips.links)
        is_other = np.flatnonzero(usable)[turn] != trips.turns[step]
        is_other[is_other] = turns.connects(
            turns.target[turn[is_other]], destination[step[is_other]]
        )
        passing = np.flatnonzero((turns.head[trips.links] == destination) & (trips.turns >= 0))
        self.step = np.append(step[is_other], passing)
        self._turn = np.append(turn[is_other], np.full(len(passing), -1))
        self.option = np.append(turns.target, -1)[self._turn]
        self._destination = destination[self.step]

    def __len__(self) -> int:
        return len(self.step)

    def leads(self, weights: Floats) -> Floats:
        """Each row's lead. If a loop pays, `GainfulLoopError`, which `loop_row` turns to a row."""
        rewards, leads = self.features @ weights, (self._remaining @ weights)[self.step]
        turning = np.flatnonzero(self.option >= 0)
        for some, values, _ in self._by_destination(rewards, turning):
            rows = turning[some]
            leads[rows] -= rewards[self._turn[rows]] + values[self.option[rows]]
        return np.asarray(leads)

    def differences(self, weights: Floats, rows: Indices) -> Floats:
        """The features of the rest of the trip less those of the best other route, by row.

        Times these weights they give the leads, and times any others they bound them from above.
        """
        differences = self._remaining[self.step[rows]]
        turning = np.flatnonzero(self.option[rows] >= 0)
        for some, _, following in self._by_destination(self.features @ weights, rows[turning]):
            moving = turning[some]
            link, onward = self._trips.links[self.step[rows[moving]]], self.option[rows[moving]]
            differences[moving] -= self.features[self._turns.find(link, onward)]
            differences[moving] -= self._summed_along(following, onward)
        return np.asarray(differences)

    def loop_row(self, error: GainfulLoopError) -> Floats:
        """The r for which ``r @ weights >= 0`` keeps this loop from paying."""
        return np.asarray(-self.features[error.loop].sum(axis=0))

    def describe(self, row: int) -> str:
        links, option = self._streets.links, self.option[row]
        other = "stopping" if option < 0 else f"turning into {links.describe(option)}"
        return f"{self._trips.describe(int(self.step[row]))}, against {other}"

    def _summed_along(self, following: Indices, links: Indices) -> Floats:
        totals = np.zeros((len(links), self.features.shape[1]))
        moving = np.arange(len(links))
        while (goes_on := following[links] >= 0).any():
            moving, links = moving[goes_on], links[goes_on]
            totals[moving] += self.features[self._turns.find(links, following[links])]
            links = following[links]
        return totals

    def _by_destination(
        self, rewards: Floats, rows: Indices
    ) -> Iterator[tuple[Indices, Floats, Indices]]:
        best, order = BestRoutes(self._turns, rewards), np.argsort(self._destination[rows])
        nodes, begins = np.unique(self._destination[rows[order]], return_index=True)
        for node, some in zip(nodes, np.split(order, begins[1:]), strict=False):
            yield some, *best.to(int(node))
