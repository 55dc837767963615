"""Margins as a function of the weights: for each rival, how far what was chosen leads it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, picking
from irl_cvx.modeling.oracles import Oracle, computed
from irl_cvx.modeling.rivals import Rivals
from irl_cvx.modeling.statement import by_runs
from irl_cvx.modeling.terms import Term


class Margins(ABC):
    """The capability of evidence that says what was chosen over what.

    Attributes
    ----------
    model : Vocabulary
        Whose weights they are a function of.
    is_linear : bool
    is_concave : bool
        Whether they are minima of linear functions, and have tangents but no whole statement.
        Margins that are neither rest on unseen actions, and their statement is a relaxation.
    is_cheap : bool
        Whether they are linear, and cheaper in the weights alone than through further variables.
    policy : Evaluation or None
        The policy under whose values they are taken, if they come from one.
    """

    is_linear, is_concave, is_cheap = True, False, True
    policy: Any = None
    name = "margins"

    def __init__(self, model: Any) -> None:
        self.model = model

    def __len__(self) -> int:
        return len(self.rivals)

    @property
    @abstractmethod
    def rivals(self) -> Rivals:
        """What each margin is a lead over."""

    @abstractmethod
    def at(self, weights: Floats) -> Floats:
        """The true margins. Linear ones also take a column for each of several weights."""

    @abstractmethod
    def slopes(self, shares: Sparse, near: Floats | None = None) -> Any:
        """``shares @ Jacobian``, dense or sparse, with 0 for what is mere rounding.

        For concave margins these are tangents at the weights `near`, which bound them from above.
        """

    @abstractmethod
    def scale(self, weights: Floats) -> float:
        """The size that a margin at these weights is judged against."""

    def rows(self, which: Any = slice(None), near: Floats | None = None) -> Sparse:
        """Some rows of the Jacobian."""
        return sp.csr_array(self.slopes(picking(self.rivals.positions[which], len(self)), near))

    def expression(self) -> cp.Expression:
        """All of them in plain cvxpy."""
        return self.rows() @ self.model.weights

    @cached_property
    def stated(self) -> cp.Expression:
        """All of them, as an expression to write objectives in."""
        if not self.has_slopes:
            return self.expression()
        form: Any = {"whole": self.expression}
        if self.is_concave:
            form = {"curvature": "concave", "outside": self.outside}
        oracle = Oracle(self.name, (len(self),), self.at, self.slopes, scale=self.scale, **form)
        return computed(self.model.weights, oracle)

    @cached_property
    def least(self) -> cp.Expression:
        """The smallest of each decision: concave."""
        blocks = self.rivals.blocks
        if self.is_concave or not len(self):
            return by_runs(cp.min, self.stated, blocks.sizes)

        def slopes(shares: Sparse, weights: Floats) -> Any:
            return self.slopes(shares @ picking(blocks.argmin(self.at(weights)), len(self)))

        cheap, shape = slopes if self.is_cheap else None, blocks.sizes.shape
        oracle = Oracle(
            "state_margins",
            shape,
            self._least,
            cheap,
            "concave",
            lambda: self.floors,
            n_rows=len(self),
            scale=self.scale,
        )
        return computed(self.model.weights, oracle)

    @cached_property
    def floors(self) -> cp.Variable:
        """A variable at most `least`, and equal to it in every answer."""
        floors = cp.Variable(len(self.rivals.blocks.sizes), name="margin_floors")
        below = _FloorsBelow(self, floors)
        return self.model.define(floors, below, value=self._least, is_exact=self.is_linear)

    def _least(self, weights: Floats) -> Floats:
        return self.rivals.blocks.minimum(self.at(weights))

    @property
    def has_slopes(self) -> bool:
        """Whether rows and tangents may stand in for them."""
        return self.is_cheap or self.is_concave

    def outside(self, weights: Floats) -> Floats | None:
        """If the weights have no margins, a row that cuts them off and no weights that have."""
        return None

    @property
    def ties(self) -> Margins:
        """What is 0 if the expert is optimal, since it made several choices in one place."""
        return NoMargins(self.model)

    @property
    def contests(self) -> Margins:
        """The lead of each choice over every other option, those chosen at other times too."""
        return self

    @property
    def n_choices(self) -> float:
        """How many choices were seen."""
        return float(self.rivals.count[self.rivals.blocks.starts].sum())

    def losses(self, weights: Floats) -> Floats:
        """How much each decision loses against its best rival, if the best is done afterwards."""
        return np.maximum(-self._least(weights), 0.0)

    def describe(self, rival: int) -> str:
        """A rival by its labels, for a message."""
        return f"margin {rival}"

    def contradictions(self) -> list[str]:
        """Sentences on margins that no reward can make positive together, if any are known."""
        return []


class _FloorsBelow(Term):
    """``margin_floors[s] <= Q(s, expert) - Q(s, a)``: no floor exceeds a margin of its state."""

    def __init__(self, margins: Margins, floors: cp.Variable) -> None:
        self.margins, self.floors = margins, floors

    def formulate(self, model: Any) -> list[cp.Constraint]:
        owner = self.margins.rivals.blocks.repeat(np.arange(self.floors.size))
        return [self.margins.stated >= self.floors[owner]]

    def __repr__(self) -> str:
        return "the margins' floors"


class NoMargins(Margins):
    """Every reward meets them."""

    @cached_property
    def rivals(self) -> Rivals:
        none: Any = np.zeros(0, np.intp)
        return Rivals(none, none, none, none, none > 0, 1.0 * none, none)

    def at(self, weights: Floats) -> Floats:
        return weights[:0]

    def slopes(self, shares: Sparse, near: Floats | None = None) -> Sparse:
        return sp.csr_array((shares.shape[0], self.model.features.n_features))

    def scale(self, weights: Floats) -> float:
        return float(np.abs(self.model.features.matrix @ weights).max())


class Stacked(Margins):
    """The margins of a model's parts, one after another, with rivals in the model's own MDP."""

    def __init__(self, model: Any, members: Sequence[Margins], name: str = "margins") -> None:
        super().__init__(model)
        self.members, self.name = tuple(members), name
        self.is_linear = all(member.is_linear for member in members)
        self.is_concave = any(member.is_concave for member in members)
        self.is_cheap = all(member.is_cheap for member in members)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def rivals(self) -> Rivals:
        pairs = zip(self.model.parts, self.members, strict=True)
        return Rivals.joined([part.placed_rivals(member.rivals) for part, member in pairs])

    @cached_property
    def starts(self) -> Indices:
        """Where each member's margins begin, and then where the last one's end."""
        return np.cumsum([0, *map(len, self.members)])

    def at(self, weights: Floats) -> Floats:
        return np.concatenate([member.at(weights) for member in self.members])

    def slopes(self, shares: Sparse, near: Floats | None = None) -> Any:
        spans = zip(self.members, self.starts, self.starts[1:], strict=False)
        first, *rest = (member.slopes(shares[:, begin:end], near) for member, begin, end in spans)
        return sum(rest, first)

    def scale(self, weights: Floats) -> float:
        return max(member.scale(weights) for member in self.members)

    def expression(self) -> cp.Expression:
        return side_by_side([member.expression() for member in self.members if len(member)])

    @cached_property
    def stated(self) -> cp.Expression:
        if self.has_slopes and len(self):  # as one, so that many small members count together
            return super().stated
        return side_by_side([member.stated for member in self.members if len(member)])

    @property
    def has_slopes(self) -> bool:
        return all(member.has_slopes for member in self.members)

    def outside(self, weights: Floats) -> Floats | None:
        rows = (member.outside(weights) for member in self.members)
        return next((row for row in rows if row is not None), None)

    @cached_property
    def ties(self) -> Stacked:
        return Stacked(self.model, [member.ties for member in self.members], "ties")

    @cached_property
    def contests(self) -> Stacked:
        return Stacked(self.model, [member.contests for member in self.members], "leads")

    @property
    def n_choices(self) -> float:
        return sum(member.n_choices for member in self.members)

    def losses(self, weights: Floats) -> Floats:
        return np.concatenate([member.losses(weights) for member in self.members])

    def describe(self, rival: int) -> str:
        at = int(np.searchsorted(self.starts, rival, side="right")) - 1
        part, text = self.model.parts[at], self.members[at].describe(rival - self.starts[at])
        return f"{text} of model {part.key!r}" if part.member else text

    def contradictions(self) -> list[str]:
        return [
            f"Model {part.key!r}: {line}" if part.member else line
            for part, member in zip(self.model.parts, self.members, strict=True)
            for line in member.contradictions()
        ]


def side_by_side(margins: list[cp.Expression]) -> cp.Expression:
    if not margins:
        raise InputError(
            "There are no margins: the expert uses every action of every state where it was "
            "seen. For an expert who chooses at random, use Likelihood()."
        )
    return margins[0] if len(margins) == 1 else cp.hstack(margins)
