"""The objective that suits each kind of evidence."""

from typing import Any, NamedTuple

import numpy as np

from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.expert import Expert
from irl_cvx.mdp.policies import state_totals

# An expert who slips one time in ten repeats itself so often with a chance below 1%.
_TELLING_REPEATS = 50


class Default(NamedTuple):
    """An objective's registered name, its parameters, and why it was chosen."""

    name: str
    parameters: dict[str, Any]
    reason: str


def default_objective(expert: Expert) -> Default:
    mdp = expert.mdp
    if not expert.has_actions:
        return Default("max-margin", {}, "the expert's actions are unknown")
    if not mdp.has_table:
        return Default("max-margin", {}, "there is no transition table")
    if expert.kind == "policy":
        best = Blocks(mdp.pair_state).maximum(expert.counts)
        lag = Blocks(mdp.pair_state).repeat(best) - expert.counts
        if lag[expert.counts > 0].max() <= 2e-3:  # a third may be written 0.333 or 0.334
            return Default("strict-margin", {}, "the expert is given as a policy")
        reason = "the policy gives a state's actions unequal chances, as a noisy expert does"
        return Default("likelihood", {"penalty": "auto"}, reason)
    n_open = np.count_nonzero(~mdp.is_terminal)
    seen = (
        "" if expert.is_complete else f" (it was seen in {expert.observed.sum():,} of {n_open:,})"
    )
    if not expert.is_deterministic:
        reason = f"the expert's actions disagree within states{seen}, so it is taken to be noisy"
        return Default("likelihood", {"penalty": "auto"}, reason)
    if expert.kind == "counts":
        return Default("strict-margin", {}, "the counts show one action in each state")
    has_choice = (state_totals(mdp, np.ones(mdp.n_pairs)) > 1)[mdp.pair_state]
    repeats = np.maximum(expert.counts - 1, 0) @ has_choice
    if repeats >= _TELLING_REPEATS:
        reason = f"the expert's actions agree within states{seen}, on all {repeats:,.0f} returns"
        return Default("likelihood", {"penalty": 0.01, "optimal": True}, reason)
    reason = (
        f"the expert was seen too little to tell if it is noisy: its actions agree within "
        f"states{seen}, but it returned to one only {repeats:,.0f} times"
    )
    return Default("likelihood", {"penalty": "auto", "optimal": True}, reason)
