"""The margin LP, with as few ties as the expert allows."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from irl_cvx import Model, Term
from irl_cvx.plugin import Answer, Piece, Report, State, require_number
from irl_cvx_objectives.expert_optimal import ExpertOptimal, feature_unit
from irl_cvx_objectives.margin_l1 import NO_MARGIN, MarginL1, threshold
from irl_cvx_objectives.penalties import OwnBound


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StrictMargin(Term):
    """``MarginL1(0.95 l1_max), margins >= floors``: a sparse reward without needless ties.

    The summed margin can leave ties in many states, so that planning on its reward strays from
    the expert. A first LP therefore maximises ``sum min(margin, cap)``, and each margin is then
    held to half of its capped value there.

    Parameters
    ----------
    cap : float
        The lead that counts as strict, as a share of `r_max` times the largest feature.
    r_max : float
    """

    cap: float = 1e-3
    r_max: float = 1.0

    formula = "MarginL1(0.95 l1_max), with margins >= floors from max sum min(margins, cap)"
    latex = r"\text{MarginL1}(0.95\,\lambda_{\max}),\quad m \ge \tfrac12 \min(m^{(1)}, \text{cap})"

    def __post_init__(self) -> None:
        require_number("cap", self.cap, strict=True)
        require_number("r_max", self.r_max, strict=True)

    def start(self, model: Model, state: State) -> None:
        model.require_actions(str(self))
        loop, rows = state.loop, np.flatnonzero(~model.rivals.twin)
        state.rows, state.floors = rows, np.zeros(0)
        if len(rows):
            cap = self.cap * self.r_max * feature_unit(model)
            capped = cp.minimum(model.margins[rows], cap)
            first = loop.solve(
                cp.sum(capped) / cap, [ExpertOptimal(), OwnBound(self.r_max), *loop.constraints]
            )
            floors = first.evaluate(capped) / 2
            noise = loop.tolerance * np.abs(first.reward).max()
            is_real = floors > noise  # the rest are ties
            state.rows, state.floors = rows[is_real], floors[is_real]
        state.l1_max = threshold(model, loop)

    def build(self, model: Model, state: State) -> Piece:
        floors = [model.margins[state.rows] >= state.floors] if len(state.rows) else []
        return MarginL1(0.95 * state.l1_max or feature_unit(model), r_max=self.r_max), floors

    def report(self, model: Model, state: State, answer: Answer) -> Report:
        return Report(details={"l1_max": state.l1_max}, degenerate_cause=NO_MARGIN)
