"""Abbeel and Ng's projection method."""

from dataclasses import dataclass

import numpy as np

from irl_cvx import Model
from irl_cvx.methods import FeatureMatching
from irl_cvx.plugin import Floats, Piece
from irl_cvx_objectives.max_margin import Matching, widest_lead


def nearest_on_segment(m: Floats, mu: Floats, mu_expert: Floats) -> float:
    """How far along the segment from m to mu its point nearest ``mu_E`` lies."""
    return float(np.clip((mu - m) @ (mu_expert - m) / ((mu - m) @ (mu - m) or 1.0), 0, 1))


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Matching):
    """``w = mu_E - m``: a policy with the expert's feature expectations, by projections.

    Each round plans on w, and moves m to the point of the segment from m to that policy's feature
    expectations that is nearest ``mu_E``. The separation is ``|w|_2``. The paper uses the whole
    line; the segment keeps m reachable when ``mu_E`` is not.

    Near the end m zigzags. So every 50 rounds, if the best mixture of the policies found is
    already good enough to stop, m moves there instead.

    It takes the parameters of `MaxMargin` and gives the same results, from cheaper rounds but
    more of them. Alone it needs no QP. With other terms or constraints, each round is the
    max-margin step against the two ends of the segment.
    """

    formula = "w = mu_E - m, with m moved to the point of [m, mu_j] nearest mu_E"
    latex = r"w = \mu_E - \bar\mu,\quad \bar\mu \gets \Pi_{[\bar\mu,\, \mu_j]}(\mu_E)"

    def formulate(self, model: Model) -> Piece:
        return FeatureMatching(
            model,
            widest_lead,
            step=nearest_on_segment,
            epsilon=self.epsilon,
            max_rounds=self.max_rounds,
            planning=self,
        )
