"""Trips on a road network, as a part of a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError
from irl_cvx.evidence.expert import Default
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, largest
from irl_cvx.mdp.features import Features
from irl_cvx.methods.tangents import concave_margins
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.rivals import Rivals
from irl_cvx.networks.best_routes import GainfulLoopError
from irl_cvx.networks.detours import Detours
from irl_cvx.networks.process import actions_of, pairs_of, turning_shares
from irl_cvx.networks.recursive_logit import RecursiveLogit
from irl_cvx.networks.streets import Streets
from irl_cvx.networks.trips import Trips


@dataclass(frozen=True, eq=False, repr=False)
class ObservedTrips:
    """What `Network.read_trips` returns: evidence whose independent units are the trips."""

    streets: Streets
    trips: Trips
    n_jobs: int | None = None
    progress: bool | None = None

    is_sample = True

    def __repr__(self) -> str:
        dropped = f", {self.n_dropped:,} dropped as broken" * bool(self.n_dropped)
        return f"Trips({self.n_units:,}{dropped})"

    @property
    def n_units(self) -> int:
        """The number of trips."""
        return len(self.trips)

    @property
    def n_dropped(self) -> int:
        """The number of broken trips that were left out."""
        return self.trips.n_dropped

    def take(self, units: ArrayLike) -> Self:
        """The trips at these positions, which may repeat."""
        return replace(self, trips=self.trips.take(np.arange(self.n_units)[np.asarray(units)]))


class RoutePart(Part):
    """A margin is the lead of the rest of a trip over the best route that leaves it at some step.

    That is a minimum over routes, so it is concave, and exists only while no loop pays.
    """

    is_complete = False
    has_concave_margins = True

    def __init__(self, model: Any, evidence: ObservedTrips, features: Features) -> None:
        super().__init__(model, evidence, features)
        if not isinstance(evidence, ObservedTrips):
            raise InputError("A network's model needs trips, as from network.read_trips(table).")
        self._streets, self._trips = evidence.streets, evidence.trips
        if self._streets.links != features.mdp.state_labels:
            raise InputError("These trips were read for a network with other links.")
        self._latest: tuple[bytes, Floats] | None = None

    @property
    def counts(self) -> Floats:
        pairs = pairs_of(self._streets.turns, self._trips.links, self._trips.turns)
        return np.bincount(pairs, minlength=self.features.mdp.n_pairs).astype(float)

    def default(self) -> Default:
        return Default("likelihood", {"penalty": "auto"}, "travellers do not all take best routes")

    def require_choices(self, who: str) -> None:
        """Trips always say what was chosen."""

    @cached_property
    def likelihood(self) -> RecursiveLogit:
        options = {"n_jobs": self.evidence.n_jobs, "progress": self.evidence.progress}
        return RecursiveLogit(self._streets, self._trips, self.features.names, **options)

    @cached_property
    def _detours(self) -> Detours:
        return Detours(self._streets, self._trips, self._streets.features(self.features.names))

    @cached_property
    def rivals(self) -> Rivals:
        turns, step, option = self._streets.turns, self._detours.step, self._detours.option
        link = self._trips.links[step]
        turn = np.where(option >= 0, turns.find(link, option), -1)
        twin = np.zeros(len(step), dtype=bool)
        return Rivals(link, actions_of(turns, turn), pairs_of(turns, link, turn), step, twin)

    def describe(self, rival: int) -> str:
        return self._detours.describe(rival)

    def margins_for(self, weights: Floats) -> Floats:
        # Several methods, and then the check, ask about each answer.
        if self._latest is None or self._latest[0] != weights.tobytes():
            self._latest = weights.tobytes(), self._detours.leads(weights)
        return self._latest[1]

    def region_row(self, weights: Floats) -> Floats | None:
        try:
            self.margins_for(weights)
        except GainfulLoopError as error:
            return self._detours.loop_row(error)
        return None

    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        return sp.csr_array(self._detours.differences(near, rows))

    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        rows = np.flatnonzero(coefficients)
        return np.asarray(coefficients[rows] @ self._detours.differences(near, rows))

    @cached_property
    def margins(self) -> cp.Expression:
        return concave_margins(self)

    def margins_at(self, rows: Indices) -> cp.Expression:
        return self.margins[rows]

    def combined_margins(self, coefficients: Floats) -> cp.Expression:
        return coefficients @ self.margins

    def scale_of(self, weights: Floats) -> float:
        """The largest reward of the rest of a trip, or of a turn."""
        return max(
            largest(self._detours.remaining @ weights), largest(self._detours.features @ weights)
        )

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        leads, negligible = self.margins_for(weights), tolerance * self.scale_of(weights)
        violation, is_tied = float(np.max(-leads, initial=0.0)) + 0.0, np.abs(leads) <= negligible
        policy = None
        if needs_policy:
            flows = self._detours.best_flows(weights)
            policy = turning_shares(self._streets.turns, self._trips, flows)
        return policy, Certificate(
            violation=violation,
            expert_is_optimal=violation <= negligible,
            tied_states=np.unique(self._trips.links[self._detours.step[is_tied]]),
            degenerate=bool(is_tied.all()),
        )
