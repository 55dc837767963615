"""A part whose margins are another's, seen from a different MDP."""

from abc import abstractmethod

import cvxpy as cp

from irl_cvx.mdp.arrays import Floats, Indices, Sparse
from irl_cvx.modeling.part import Part


class Delegating(Part):
    """Its margins are those of `inner`, in the same order."""

    @property
    @abstractmethod
    def inner(self) -> Part: ...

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
