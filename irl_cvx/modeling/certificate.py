"""What the MDP itself says about a reward, whatever the solver claimed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from irl_cvx.mdp.arrays import Floats, Indices, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.planning import Plan
from irl_cvx.modeling.vocabulary import Vocabulary


def _no_states() -> Indices:
    return np.zeros(0, dtype=np.intp)


@dataclass(frozen=True, eq=False, kw_only=True)
class Certificate:
    """The check of a returned reward and policy, computed from the MDP.

    A figure is None where it has no meaning, such as `violation` for an expert without actions.

    Attributes
    ----------
    violation : float or None
        The most that any action beats one of the expert's by; 0 if none does.
    expert_is_optimal : bool or None
        Whether `violation` is within the tolerance, relative to the largest reward or the
        spread of the values.
    tied_states : ndarray of int
        The states where an action that the expert did not take, and that is no twin, is as good.
    twin_states : ndarray of int
        The states where such an action is a twin: no reward can tell it from the expert's.
    degenerate : bool
        Whether every policy is optimal.
    distance : float or None
        ``|mu_E - mu(policy)|_2``, for objectives that match feature expectations.
    figures : mapping
        What the objective adds, such as ``log_likelihood`` and ``converged``.
    """

    violation: float | None = None
    expert_is_optimal: bool | None = None
    tied_states: Indices = field(default_factory=_no_states)
    twin_states: Indices = field(default_factory=_no_states)
    degenerate: bool
    distance: float | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


def certify(model: Vocabulary, weights: Floats, plan: Plan | None, tolerance: float) -> Certificate:
    """Judge weights by the expert's own values if it is complete, or else by their `plan`."""
    mdp, expert = model.mdp, model.expert
    reward = model.features.reward(weights)
    if plan is None:
        return Certificate(degenerate=not reward.any())
    q = plan.q_values[mdp.pair_state, mdp.pair_action]
    blocks = Blocks(mdp.pair_state)
    # Near a discount of 1 all values share a large constant, which must not hide differences.
    negligible = tolerance * max(largest(reward), float(np.ptp(q)))
    degenerate = bool(np.all(blocks.maximum(q) - blocks.minimum(q) <= negligible))
    if not expert.has_actions:
        return Certificate(degenerate=degenerate)
    if expert.is_complete and (mdp.discount < 1 or expert.kind == "policy"):
        q = mdp.payoffs(reward)[0] + mdp.discount * (mdp.continuing @ model.values_for(weights))
    shortfall = blocks.repeat(blocks.maximum(q)) - q
    violation = float(shortfall[expert.counts > 0].max())
    rivals = model.rivals
    tied = (np.abs(rivals.gaps(q)) <= negligible) & ~rivals.twin
    return Certificate(
        violation=violation,
        expert_is_optimal=violation <= negligible,
        tied_states=np.unique(rivals.state[tied]),
        twin_states=np.unique(rivals.state[rivals.twin]),
        degenerate=degenerate,
    )
