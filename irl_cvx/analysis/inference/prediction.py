"""How well a fit predicts choices that it has not seen."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from irl_cvx.analysis.inference.tabular import Tabular
from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats, Seed, require_number
from irl_cvx.mdp.policies import normalise
from irl_cvx.mdp.soft_planning import soft_plan
from irl_cvx.model import Model
from irl_cvx.result import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HeldOut(Tabular):
    """Mean ``log2 pi(a | s)`` over held-out choices: bits a choice, and nearer 0 is better.

    Attributes
    ----------
    fitted, uniform, counting : float
        For the result's policy, for choosing at random, and for the training frequencies.
    n_choices : float
    """

    fitted: float
    uniform: float
    counting: float
    n_choices: float

    @property
    def caption(self) -> str:  # type: ignore[override]
        return f"Log-likelihood of {self.n_choices:,.0f} held-out choices; nearer 0 is better."

    def _columns(self) -> dict[str, Any]:
        scores = [self.fitted, self.uniform, self.counting]
        return {"policy": ["fitted", "uniform", "counting"], "bits_per_choice": scores}


def held_out(model: Model, result: Result, expert: Expert, *, smoothing: float = 1.0) -> HeldOut:
    """Score a result's policy on other choices, beside two policies that need no reward.

    A policy that rules out one of those choices scores minus infinity.

    Parameters
    ----------
    model : Model
        The one that was solved, with the training choices.
    result : Result
    expert : Expert
        The held-out choices.
    smoothing : float
        What the counting policy adds to every training count.
    """
    require_number("smoothing", smoothing, strict=True)
    if not isinstance(expert, Expert) or not expert.has_actions:
        raise InputError("The held-out choices must be an Expert whose actions were recorded.")
    require_own(model, result)
    mdp = model.mdp
    counts = expert.on(mdp).counts

    def bits(policy: Floats) -> float:
        return float(xlogy(counts, policy).sum() / counts.sum() / np.log(2))

    # A fit that takes the expert to be optimal returns a plan, but predicts by its soft policy.
    is_planned = "agreement" in result.certificate.figures
    policy = soft_plan(mdp, result.reward).policy if is_planned else result.policy
    return HeldOut(
        fitted=bits(policy[mdp.pair_state, mdp.pair_action]),
        uniform=bits(normalise(mdp, np.ones(mdp.n_pairs))),
        counting=bits(normalise(mdp, model.expert.counts + smoothing)),
        n_choices=float(counts.sum()),
    )


def split_trajectories(
    expert: Expert, *, share: float = 0.2, seed: Seed = None
) -> tuple[Expert, Expert]:
    """Set a random share of whole trajectories aside; return the rest, and then that share."""
    require_number("share", share, most=1, strict=True)
    n_units = units_of(expert, "A split")
    n_aside = int(np.clip(round(share * n_units), 1, n_units - 1))
    aside, rest = np.split(np.random.default_rng(seed).permutation(n_units), [n_aside])
    return expert.take(np.sort(rest)), expert.take(np.sort(aside))


def units_of(expert: Expert, who: str) -> int:
    if getattr(expert, "n_units", 0) < 2:
        raise InputError(f"{who} needs an Expert with two or more trajectories, not {expert}.")
    return expert.n_units


def require_own(model: Model, result: Result) -> None:
    """Raise `InputError` unless the result is of this model's expert and features."""
    is_own = (
        model.features.names == result.feature_names
        and np.array_equal(result.expert_counts, model.mdp.spread(model.counts))
        and np.array_equal(result.available, model.mdp.available)
    )
    theirs = result.fingerprint or {}  # a result in format 1 has none
    others = [key for key in theirs if not math.isclose(theirs[key], model.fingerprint[key])]
    if others or not is_own:
        how = f", which differs in its {' and '.join(others)}" if others else ""
        raise InputError(
            f"This result belongs to another model{how}. Pass the one that was solved."
        )
