"""Ratliff, Bagnell and Zinkevich's maximum margin planning."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx import InputError, Model, Term
from irl_cvx.plugin import Floats, Piece, Report, require_number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MaxMarginPlanning(Term):
    """``-|w|^2 / 2 - C slack^q``: a short w under which the expert beats every policy by its loss.

    That is, ``w @ mu_E + slack >= max_pi (w @ mu_pi + loss_pi)``, which is one QP. The value and
    ``certificate.figures["slack"]`` are recomputed by planning.

    Parameters
    ----------
    C : float
        The price of slack.
    q : {1, 2}
    loss : float or array_like, shape (S,) or (S, A)
        What a policy is charged per step. A number is charged on each pair that the expert does
        not use, or if its actions are unknown, in each state that it does not visit.
    """

    C: float = 1.0
    q: int = 1
    loss: Any = 1.0

    needs = "demonstration, table"
    formula = "-|w|^2 / 2 - C slack^q, with slack = (max_pi (w.mu_pi + loss_pi) - w.mu_E)_+"
    latex = (
        r"-\tfrac12 \lVert w \rVert^2 - C \bigl(\max_\pi (w^\top \mu_\pi + \ell_\pi)"
        r" - w^\top \mu_E\bigr)_+^q"
    )
    source = "Ratliff, Bagnell and Zinkevich (2006)"
    when_infeasible = (
        "At a discount of 1, MaxMarginPlanning needs a reward that outweighs the loss on every "
        "loop: add a feature that is 1 at every step."
    )
    when_degenerate = (
        "No w lowers the slack by enough to pay for its length. Raise C, or use features that "
        "tell the expert's path from others."
    )

    def __post_init__(self) -> None:
        require_number("C", self.C, strict=True)
        if self.q not in (1, 2):
            raise InputError(f"q must be 1 or 2, not {self.q!r}.")
        if not np.iterable(self.loss):
            require_number("loss", self.loss, strict=True)

    def formulate(self, model: Model) -> Piece:
        loss = np.concatenate([self._loss(model, part) for part in model.parts])
        slack = cp.pos(model.optimal_return(loss) - model.expert_return)
        cost = cp.sum_squares(model.weights) / 2 + self.C * (slack if self.q == 1 else slack**2)
        given: list[Any] = [Report(policy_kind="plan", figures={"slack": slack})]
        if model.mdp.discount == 1 and model.demonstration.is_cut_off:
            # A few steps would let a loop pay, and the reward would then have no plan.
            given.append(model.advantages_of(cp.Variable(model.sum_by_state(loss).size)) <= 0)
        return -cost, given

    def _loss(self, model: Model, part: Any) -> Any:
        """One piece of evidence's share of the bonus."""
        (process, counts), expert = part.choices, part.evidence
        if np.iterable(self.loss):
            return process.tile(self._given_loss(model)[part.pairs])
        if expert.has_actions:
            return self.loss * (counts == 0)
        if expert.trajectories is None:
            raise InputError(
                f"{self} cannot tell from feature expectations where the expert goes. Give loss "
                "as an array."
            )
        return self.loss * process.tile(~np.isin(expert.mdp.pair_state, expert.trajectories.states))

    def _given_loss(self, model: Model) -> Floats:
        mdp = model.mdp
        try:
            table = np.asarray(mdp.in_order(self.loss, "loss"), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"loss must be a number or an array of numbers: {error}") from error
        shapes = (mdp.n_states,), (mdp.n_states, mdp.n_actions)
        if table.shape not in shapes:
            raise InputError(f"loss must have shape {shapes[0]} or {shapes[1]}, not {table.shape}.")
        loss: Floats = table[(mdp.pair_state, mdp.pair_action)[: table.ndim]]
        broken = np.flatnonzero(~np.isfinite(loss) | (loss < 0))
        if len(broken):
            where = mdp.describe_pair(broken[0])
            raise InputError(f"The loss of {where} must be finite and not negative.")
        return loss
