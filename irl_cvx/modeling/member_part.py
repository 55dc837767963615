"""A part of one model in a pool, seen from the MDP in which the pool's models lie side by side."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np

from irl_cvx.evidence.expert import Default
from irl_cvx.evidence.joint import overlaid
from irl_cvx.evidence.likelihood import Fit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, Indices, Sparse
from irl_cvx.mdp.features import Features
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.rivals import Rivals


@dataclass(frozen=True, eq=False, repr=False)
class Membership:
    """What a part is made of, with its model's key and where its states and actions go."""

    kind: type[Part]
    evidence: Any
    features: Features
    key: Hashable
    offset: int
    actions: Indices

    def __repr__(self) -> str:
        return f"{self.key!r}: {self.evidence}"

    @property
    def is_sample(self) -> bool:
        return bool(self.evidence.is_sample)

    @property
    def n_units(self) -> int:
        return int(self.evidence.n_units)

    def take(self, units: Indices) -> Self:
        return replace(self, evidence=self.evidence.take(units))


class MemberPart(Part):
    """It keeps its own MDP and discount, and gives states and actions by the pool's indices."""

    evidence: Membership

    def __init__(self, model: Any, evidence: Membership, features: Features) -> None:
        super().__init__(model, evidence, features)
        self.is_complete = self.inner.is_complete
        self.has_explicit_rows = self.inner.has_explicit_rows

    @cached_property
    def inner(self) -> Part:
        return self.evidence.kind(self.model, self.evidence.evidence, self.evidence.features)

    @property
    def discount(self) -> float:
        return self.inner.discount

    def _placed(self, table: Floats) -> Floats:
        """An array that ends in the member's states and actions, among zeros for the others'."""
        pool, offset = self.features.mdp, self.evidence.offset
        placed = np.zeros((*table.shape[:-2], pool.n_states, pool.n_actions))
        placed[..., offset : offset + table.shape[-2], self.evidence.actions] = table
        return placed

    @property
    def counts(self) -> Floats:
        pool, table = self.features.mdp, self.inner.features.mdp.spread(self.inner.counts)
        return np.asarray(self._placed(table)[pool.pair_state, pool.pair_action])

    def default(self) -> Default:
        return self.inner.default()

    def require_choices(self, who: str) -> None:
        self.inner.require_choices(f"For model {self.evidence.key!r}, {who}")

    @property
    def likelihood(self) -> LogLikelihood:
        return self.inner.likelihood

    def condensed_likelihood(self) -> LogLikelihood:
        return self.inner.condensed_likelihood()

    def predicted(self, fit: Fit) -> Floats | None:
        policy = self.inner.predicted(fit)
        return None if policy is None else self._placed(policy)

    def planned(self, weights: Floats, tolerance: float) -> Floats | None:
        policy = self.inner.planned(weights, tolerance)
        return None if policy is None else self._placed(policy)

    @cached_property
    def rivals(self) -> Rivals:
        own = self.inner.rivals
        state = own.state + self.evidence.offset
        action = np.append(self.evidence.actions, -1)[own.action]  # no action is -1
        pair = self.features.mdp.pair_index(state, action)
        return replace(own, state=state, action=action, pair=pair)

    def margins_for(self, weights: Floats) -> Floats:
        return self.inner.margins_for(weights)

    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        return self.inner.margin_rows(rows, near)

    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        return self.inner.combined_row(coefficients, near)

    def margins_at(self, rows: Indices) -> cp.Expression:
        return self.inner.margins_at(rows)

    @property
    def margins(self) -> cp.Expression:
        return self.inner.margins

    def combined_margins(self, coefficients: Floats) -> cp.Expression:
        return self.inner.combined_margins(coefficients)

    @property
    def ties(self) -> list[cp.Expression]:
        return self.inner.ties

    def scale_of(self, weights: Floats) -> float:
        return self.inner.scale_of(weights)

    def describe(self, rival: int) -> str:
        return f"{self.inner.describe(rival)} of model {self.evidence.key!r}"

    def contradictions(self) -> list[str]:
        return [f"Model {self.evidence.key!r}: {line}" for line in self.inner.contradictions()]

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        """The policy, which a model asks of one part only, is that of the whole pool."""
        own, offset = (
            self.inner.check(weights, tolerance, needs_policy=False)[1],
            self.evidence.offset,
        )
        plans = (part.planned(weights, tolerance) for part in self.model.parts if needs_policy)
        return overlaid(list(plans)), replace(
            own, tied_states=own.tied_states + offset, twin_states=own.twin_states + offset
        )
