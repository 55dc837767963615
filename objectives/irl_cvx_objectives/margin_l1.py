"""Ng and Russell's linear program."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from irl_cvx import InfeasibleError, Model, Term
from irl_cvx.plugin import Answer, Loop, Piece, Report, State, require_number
from irl_cvx_objectives.expert_optimal import feature_unit
from irl_cvx_objectives.margin import Margin
from irl_cvx_objectives.penalties import L1, OwnBound


def papers_margin(model: Model) -> Term:
    """`Margin` in the paper's units, which leave out a factor of the discount."""
    discount = model.mdp.discount
    return Margin() / discount if model.features.on_states and discount > 0 else Margin()


def threshold(model: Model, loop: Loop, constraints: Any = ()) -> float:
    """The penalty above which the reward vanishes: the largest margin with ``|w|_1 <= 1``."""
    best = loop.solve(papers_margin(model), [L1() <= 1, *constraints])
    return best.value if best.value > loop.tolerance * best.unit else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class MarginL1(Term):
    """``sum_s min_a (P_expert - P_a)(s) v - l1 |R|_1``: Ng and Russell's margin LP.

    It is subject to the expert being optimal, and to ``|R| <= r_max``. With features, the penalty
    and the bound act on the weights. For a reward on actions the margin is the difference in Q.

    Parameters
    ----------
    l1 : float, optional
        The penalty. By default, 0.99 of the threshold ``l1_max`` at which the reward vanishes.
        Both are then in the result's `details`.
    r_max : float
    """

    l1: float | None = None
    _: KW_ONLY
    r_max: float = 1.0

    formula = "sum_s min_a (P_expert - P_a)(s) v - l1 |R|_1"
    latex = r"\sum_s \min_{a \ne \pi_E(s)} (P_{\pi_E} - P_a)(s)\, v - \lambda \lVert R \rVert_1"
    source = "Ng and Russell (2000)"
    is_one_program = True

    def __post_init__(self) -> None:
        if self.l1 is not None:
            require_number("l1", self.l1)
        require_number("r_max", self.r_max, strict=True)

    def start(self, model: Model, state: State) -> None:
        # The threshold's reward cannot vanish, so it also suggests actions for unseen states.
        is_needed = self.l1 is None or not (model.expert.is_complete or state.loop.whole)
        state.l1_max = threshold(model, state.loop) if is_needed else None
        state.heeds_constraints = not state.loop.constraints

    def build(self, model: Model, state: State) -> Piece:
        return papers_margin(model) - self._penalty(model, state) * L1(), [OwnBound(self.r_max)]

    def refine(self, model: Model, state: State, answer: Answer) -> bool:
        """Constraints can lower the threshold, so that the default penalty is above it."""
        is_positive = answer.value > state.loop.tolerance * answer.unit
        if self.l1 is not None or state.heeds_constraints or is_positive:
            return False
        state.heeds_constraints = True
        if answer.weights.any():
            return False
        try:
            state.l1_max = threshold(model, state.loop, state.loop.constraints)
        except InfeasibleError:
            return False
        return True

    def report(self, model: Model, state: State, answer: Answer) -> Report:
        if self.l1 is None:
            details = {"l1": self._penalty(model, state), "l1_max": state.l1_max}
        else:
            details = {"l1": self.l1}
        cause = NO_MARGIN
        if self.l1 and model.expert.is_deterministic:
            cause = (
                f"The penalty l1={self.l1:g} is probably above the threshold at which the reward "
                "vanishes. Lower it, or leave it out to have it chosen."
            )
        return Report(details=details, degenerate_cause=cause)

    def _penalty(self, model: Model, state: State) -> float:
        # With a threshold of 0 any positive penalty gives the honest answer, a reward of zero.
        return self.l1 if self.l1 is not None else 0.99 * state.l1_max or feature_unit(model)


NO_MARGIN = (
    "No reward that these features and constraints allow gives the expert a lead. Use richer "
    "features, such as features='actions', or for a noisy expert Likelihood(). "
    "irl_cvx.analysis.find_conflict(model, constraints) lists decisions that conflict."
)
