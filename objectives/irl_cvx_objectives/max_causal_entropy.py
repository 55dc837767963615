"""The most random policy that has the expert's feature expectations."""

import irl_cvx as irl
from irl_cvx.methods import SoftReturn
from irl_cvx.plugin import Piece


@irl.term(
    latex=r"w^\top \mu_E - p_0^\top v, \quad \log \sum_a e^{Q(s, a) - v(s)} \le 0",
    source="Ziebart (2010)",
    when_degenerate="Choosing at random matches the expert's features, or a penalty or constraint "
    "outweighs the difference.",
)
def MaxCausalEntropy(model: irl.Model) -> Piece:
    """``w . mu_E - start . v, log sum_a exp(Q - v) <= 0``: the most random policy with that mu.

    This is the dual of maximising a policy's causal entropy while it matches the expert's feature
    expectations, so the expert's actions are not needed. The result's policy is the soft-optimal
    one, and the value is minus its entropy if nothing else is in the problem.

    It is unbounded if no policy has those expectations. If only a policy that rules out some
    actions has them, the maximum is not attained, and there is a `ConvergenceWarning`.

    The certificate's figures are ``converged`` and, if actions were seen, ``log_likelihood``.
    The details hold v as ``soft_values``. With a horizon, v comes from backward sweeps and
    Newton's method finds the maximum.
    """
    if model.horizon_part is not None:
        return SoftReturn.lead_by_sweeps(model)
    return -SoftReturn(model) + model.expert_return, [model.cut_offs]
