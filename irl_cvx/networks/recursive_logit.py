"""The likelihood of trips under the recursive logit, and its derivatives."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence.likelihood import Fit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, Mask, Sparse
from irl_cvx.networks.process import turning_shares
from irl_cvx.networks.routing import Block, Routing
from irl_cvx.networks.start import starting_weights
from irl_cvx.networks.streets import Streets
from irl_cvx.networks.system import System
from irl_cvx.networks.trips import Trips

_NO_VARIANCE = 1e-11  # as a share of the second moment, from which a variance is a difference
_FEWEST_DESTINATIONS_FOR_A_PILOT = 100
_PILOT_STRIDE = 12
_MOST_PILOT_TRIALS = 12


class RecursiveLogit(LogLikelihood):
    """``sum over trips of w . (the trip's summed features) - V(its first link)``.

    A row for each destination and turn would not fit in memory, so the outcomes are:

    - the trips, which carry the counts, and so the gradient;
    - k rows of a square root of the Hessian, which carry the flow;
    - two rows for each feature, with neither: the odds of a route with more of it, and with less.
      Where there is no maximum, only they keep moving as the others fade.
    """

    remedies = 'Use Likelihood(penalty="auto"), bound the weights, or leave that feature out.'
    when_infinite = "Add the feature 'constant', which makes each link cost something."

    def __init__(
        self,
        streets: Streets,
        trips: Trips,
        names: Sequence[str],
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        features = streets.features(names)
        self.streets, self.trips, self.names = streets, trips, list(names)
        self.n_jobs, self.progress = n_jobs, progress
        self.observed: Floats = np.add.reduceat(trips.step_features(features), trips.offsets[:-1])
        self.usable = usable = streets.turns.usable(trips.starts, trips.destinations)
        self.turns, self.features = streets.turns.only(usable), features[usable]
        largest = np.abs(self.features).max(axis=0, initial=0.0)
        self.sizes = np.where(largest > 0, largest, 1.0)
        self.counts = np.repeat([1.0, 0.0], [len(trips), 3 * len(self.names)])
        self.is_watched = self.is_relevant = np.ones(len(self.counts), dtype=bool)
        self._latest: RouteFit | None = None

    def at(self, weights: Floats, near: Any = None) -> "RouteFit":
        if self._latest is None or not np.array_equal(self._latest.weights, weights):
            self._latest = RouteFit(self, np.array(weights, dtype=float))
        return self._latest

    @property
    def n_choices(self) -> float:
        """Each link travelled ends in a choice: a turn, or stopping."""
        return float(len(self.trips.links))

    def baselines(self) -> tuple[float, float]:
        trips, turns = self.trips, self.streets.turns
        destination = trips.destinations[trips.trip]
        options = np.diff(turns.offsets)[trips.links] + (turns.head[trips.links] == destination)
        situation = np.unique(destination * turns.n_links + trips.links, return_inverse=True)[1]
        choice = np.unique(situation * (len(turns) + 1) + trips.turns + 1, return_inverse=True)[1]
        shares = np.bincount(choice)[choice] / np.bincount(situation)[situation]
        return -float(np.log(options).sum()), float(np.log(shares).sum())

    def by_unit(self) -> Sparse:
        return sp.eye_array(len(self.trips), len(self.counts), format="csr")

    def describe(self, outcome: int) -> str:
        if outcome < len(self.trips):
            return f"trip {self.trips.labels[outcome]!r}"
        kind, feature = divmod(outcome - len(self.trips), len(self.names))
        if not kind:
            return "a route that nobody took"
        return f"a route with {'more' if kind == 1 else 'less'} {self.names[feature]!r}"

    def finite_region(self) -> tuple[Sparse, Sparse, Floats] | None:
        """The multiples, from 1 up, of weights known to be inside: a row per turn is too many."""
        if self._start is None:
            return None
        sizes = np.diag(self.sizes)
        on_weights = np.vstack([sizes, -sizes, np.zeros(len(sizes))])
        on_multiple = np.concatenate([-self._start, self._start, [-1.0]])[:, None]
        limit = np.append(np.zeros(2 * len(sizes)), -1.0)
        return sp.csr_array(on_weights), sp.csr_array(on_multiple), limit

    @cached_property
    def _start(self) -> Floats | None:
        if not self.turns.on_loops().any():
            return None
        start = starting_weights(self.turns, self.features / self.sizes)
        with suppress(InputError):
            return self._piloted(start / self.sizes) * self.sizes
        return start

    def _piloted(self, weights: Floats) -> Floats:
        """Nearly the best weights for a few of the destinations, which spares rounds on all."""
        nodes = np.unique(self.trips.destinations)
        if len(nodes) < _FEWEST_DESTINATIONS_FOR_A_PILOT:
            return weights
        few = np.flatnonzero(np.isin(self.trips.destinations, nodes[::_PILOT_STRIDE]))
        pilot = RecursiveLogit(self.streets, self.trips.take(few), self.names, progress=False)
        fit, share = pilot.at(weights), 1.0
        for _ in range(_MOST_PILOT_TRIALS):
            variances, axes, units = fit.spectrum
            kept = variances > _NO_VARIANCE
            step = (
                axes[:, kept] @ ((fit.gradient / units) @ axes[:, kept] / variances[kept]) / units
            )
            if step @ fit.gradient < 1:  # within the pilot's own sampling error
                System(self.turns, self.features @ fit.weights).growth()  # or `InputError`
                return fit.weights
            trial = fit
            with suppress(InputError):
                trial = pilot.at(fit.weights + share * step)
            is_better = trial.log_likelihood > fit.log_likelihood
            fit, share = (trial, 1.0) if is_better else (fit, share / 3)
        return weights

    def invisible(self, fit: Fit, outcomes: Mask, *, threshold: float = 1e-9) -> Floats:
        """The combinations of features on which all the routes open to each trip agree."""
        assert isinstance(fit, RouteFit)
        variances, axes, units = fit.spectrum
        return np.asarray(np.linalg.qr(axes[:, variances < _NO_VARIANCE] / units[:, None])[0])


class RouteFit(Fit):
    """The value takes a solve for each destination; the derivatives, when asked for, k + 1 more."""

    def __init__(self, likelihood: RecursiveLogit, weights: Floats) -> None:
        if weights.shape != likelihood.sizes.shape or not np.isfinite(weights).all():
            raise InputError(f"The weights must be {len(likelihood.sizes)} finite numbers.")
        trips, k = likelihood.trips, len(weights)
        self.weights, self.surprise = weights, likelihood.counts
        self.expected_counts = np.repeat([0.0, len(trips), 0.0], [len(trips), k, 2 * k])
        self._observed, self._features = likelihood.observed, likelihood.features
        self._sizes, self._usable = likelihood.sizes, likelihood.usable
        self._shares = partial(turning_shares, likelihood.streets.turns, trips)
        self._routing = Routing(
            likelihood.turns,
            likelihood.features @ weights,
            trips.starts,
            trips.destinations,
            n_jobs=likelihood.n_jobs,
            progress=likelihood.progress,
        )
        self.trip_log_likelihoods: Floats = self._observed @ weights
        for journeys, values in self._routing.run(Block.log_values, "Values"):
            self.trip_log_likelihoods[journeys] -= values
        self.log_likelihood = float(self.trip_log_likelihoods.sum())

    @cached_property
    def _moments(self) -> tuple[Floats, Floats, Floats]:
        means, second = np.empty(self._observed.shape), np.zeros((len(self.weights),) * 2)
        task, flows = partial(_block_moments, self._features), np.zeros(len(self._usable))
        for journeys, (own_means, own_second, own_flows) in self._routing.run(task, "Derivatives"):
            means[journeys] = own_means
            second += own_second
            flows[self._usable] += own_flows
        del self._routing  # frees the factors
        return means, second, flows

    @property
    def policy(self) -> Floats:
        if "_moments" in vars(self):
            return self._shares(self._moments[2])
        flows = np.zeros(len(self._usable))
        flows[self._usable] = sum(own for _, own in self._routing.run(_block_flows, "Flows"))
        return self._shares(flows)

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats, Floats]:
        """(s, U, d) with minus the Hessian equal to ``diag(d) U diag(s) U' diag(d)``."""
        means, second, _ = self._moments
        squares = np.diag(second)
        # A feature whose sum along every route is 0 leaves only rounding to be scaled up.
        units = np.sqrt(np.maximum(squares, 1e-3 * self._sizes**2))
        variances, axes = np.linalg.eigh((second - means.T @ means) / np.outer(units, units))
        return np.maximum(variances, 0.0), axes, units

    @cached_property
    def scores(self) -> Floats:
        variances, axes, units = self.spectrum
        root = np.sqrt(variances / len(self._observed))[:, None] * axes.T * units
        sizes = np.diag(self._sizes)
        return np.vstack([self._observed - self._moments[0], root, sizes, -sizes])


def _block_flows(block: Block, leaving: Floats | None = None) -> Floats:
    """The flow on each turn. `leaving` holds y at each turn's source, if that is known."""
    turns = block.system.turns
    if leaving is None:
        leaving = block.arrivals(np.ones(len(block.starts)))[turns.source]
    return np.asarray(
        block.system.odds * np.einsum("td,td->t", leaving, block.values[turns.target])
    )


def _block_moments(features: Floats, block: Block) -> tuple[Floats, Floats, Floats]:
    """Each trip's expected features, their second moment over all trips, and each turn's flow.

    With ``M_i = dM / dw_i`` and ``z_i = (I - M)^-1 M_i z``, the moments are ``z_i / z`` at the
    trip's start, and ``y' (M_ij z + M_i z_j + M_j z_i)``.
    """
    system, values, turns = block.system, block.values, block.system.turns
    leaving = block.arrivals(np.ones(len(block.starts)))[turns.source]
    flows = _block_flows(block, leaving)
    means, onward = np.empty((len(block.starts), features.shape[1])), np.empty(features.shape)
    for i, feature in enumerate(features.T):
        slopes = system.solve(turns.matrix(system.odds * feature) @ values)
        means[:, i] = slopes[block.starts, block.columns] / block.at_starts
        onward[:, i] = system.odds * np.einsum("td,td->t", leaving, slopes[turns.target])
    cross = features.T @ onward
    return means, (features.T * flows) @ features + cross + cross.T, flows
