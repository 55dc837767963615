"""One piece of evidence, with the process and the features that it is about."""

from abc import ABC, abstractmethod
from typing import Any

import cvxpy as cp

from irl_cvx.evidence.expert import Default
from irl_cvx.evidence.likelihood import Fit, LogLikelihood
from irl_cvx.mdp.arrays import Floats, Indices, Sparse
from irl_cvx.mdp.features import Features
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.rivals import Rivals


class Part(ABC):
    """What one piece of evidence says about a model's weights. A model is the sum of its parts.

    A part supplies its own values, so terms and methods never ask what kind it is. It offers
    margins and a log-likelihood, and raises `InputError` for whichever it cannot.

    Attributes
    ----------
    model : Vocabulary
        The model whose weights it shares.
    evidence : object
    features : Features
    is_complete : bool
        Whether the expressions for its margins are exact, rather than relaxed.
    has_explicit_rows : bool
        Whether `margin_rows` is cheaper than stating margins through further variables.
    has_concave_margins : bool
        Whether `margin_rows` gives tangents, since the margins are not linear.
    """

    is_complete = True
    has_explicit_rows = True
    has_concave_margins = False

    def __init__(self, model: Any, evidence: Any, features: Features) -> None:
        self.model, self.evidence, self.features = model, evidence, features

    @property
    @abstractmethod
    def counts(self) -> Floats:
        """How often each pair of the features' MDP was chosen."""

    @abstractmethod
    def default(self) -> Default:
        """The objective that suits this evidence."""

    @abstractmethod
    def require_choices(self, who: str) -> None:
        """Raise `InputError` unless the evidence says what was chosen; `who` needs that."""

    @property
    @abstractmethod
    def likelihood(self) -> LogLikelihood:
        """The log-likelihood of the choices."""

    def condensed_likelihood(self) -> LogLikelihood:
        """The same function, in whichever outcomes make Newton's method cheapest."""
        return self.likelihood

    def predicted(self, fit: Fit) -> Floats | None:
        """The policy that a fit of its likelihood predicts, by the model's states and actions."""
        return fit.policy

    def planned(self, weights: Floats, tolerance: float) -> Floats | None:
        """Its own best policy for the weights, by the model's states and actions."""
        return self.check(weights, tolerance, needs_policy=True)[0]

    @property
    def discount(self) -> float:
        return float(self.features.mdp.discount)

    @property
    @abstractmethod
    def rivals(self) -> Rivals:
        """What was passed over."""

    def describe(self, rival: int) -> str:
        """One of its rivals by its labels, for a message."""
        return str(self.features.mdp.describe_pair(self.rivals.pair[rival]))

    def contradictions(self) -> list[str]:
        """Sentences on margins that no reward can make positive together, if it knows of any."""
        return []

    def region_row(self, weights: Floats) -> Floats | None:
        """If the weights have no margins, a row that cuts them off and no weights that have."""
        return None

    @abstractmethod
    def margins_for(self, weights: Floats) -> Floats:
        """Each rival's true margin at these weights."""

    @abstractmethod
    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        """The matrix that takes weights to these rivals' margins.

        Where a margin is concave rather than linear, its row is the tangent at the weights `near`,
        which bounds it from above.
        """

    @abstractmethod
    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        """``coefficients @ margin_rows(every rival)``, without forming those rows."""

    def margins_at(self, rows: Indices) -> cp.Expression:
        """These rivals' margins."""
        return self.margin_rows(rows) @ self.model.weights

    @property
    def margins(self) -> cp.Expression:
        """Every rival's margin, in whichever form is cheapest for all of them together."""
        return self.margins_at(self.rivals.positions)

    def combined_margins(self, coefficients: Floats) -> cp.Expression:
        """``coefficients @ margins``."""
        return self.combined_row(coefficients) @ self.model.weights

    @property
    def ties(self) -> list[cp.Expression]:
        """What must be 0 if the expert is optimal, since it made several choices in one place."""
        return []

    @abstractmethod
    def scale_of(self, weights: Floats) -> float:
        """The size that a margin at these weights is judged against."""

    @abstractmethod
    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        """The best policy for the weights, and what the evidence says of them.

        The policy may be None if there is none and it is not needed.
        """
