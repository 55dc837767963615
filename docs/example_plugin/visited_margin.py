"""A margin objective that counts each state as often as the expert is in it."""

import irl_cvx as irl
from irl_cvx.methods import SumOfMargins
from irl_cvx.objectives import L1, Bounded, ExpertOptimal


@irl.term
def visited_margin(model, l1=0.1):
    """``sum_s visits(s) min_a margin(s, a) - l1 |w|_1``: the lead, where the expert goes most."""
    visits = model.expert.feature_expectations("states")[model.decision_states]
    lead = SumOfMargins(model, prices=visits / visits.mean())  # generates rows if there are many
    return lead - l1 * L1(), [ExpertOptimal(), Bounded(1)]
