"""How well a fit predicts choices that it has not seen."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.special import xlogy

from irl_cvx.analysis.inference.tabular import Tabular
from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats, Seed, require_number
from irl_cvx.mdp.policies import normalise
from irl_cvx.mdp.soft_planning import soft_plan
from irl_cvx.model import Model
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.part import Part
from irl_cvx.result import Result

Evidence = TypeVar("Evidence")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HeldOut(Tabular):
    """Mean ``log2 pi(a | s)`` over held-out choices: bits a choice, and nearer 0 is better.

    Attributes
    ----------
    fitted, uniform, counting : float
        For the result's policy, for choosing at random, and for the training frequencies. Where
        choices are not those of one policy in the model's MDP, as with preferences or trips,
        `counting` uses the held-out frequencies themselves, which no fit can beat.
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


class _HeldOutOfItsKind(HeldOut):
    @property
    def caption(self) -> str:  # type: ignore[override]
        return f"{super().caption} Counting uses their own frequencies, so no fit can beat it."


def held_out(model: Model, result: Result, expert: Any, *, smoothing: float = 1.0) -> HeldOut:
    """Score a result's policy on other choices, beside two policies that need no reward.

    A policy that rules out one of those choices scores minus infinity.

    Parameters
    ----------
    model : Model
        The one that was solved, with the training choices.
    result : Result
    expert : Expert, or other evidence of a kind that the model has
        The held-out choices, as from `split_trajectories`.
    smoothing : float
        What the counting policy adds to every training count.
    """
    require_number("smoothing", smoothing, strict=True)
    require_own(model, result)
    mdp, part = model.mdp, _part_like(model, expert)
    is_plain = part is None or (type(part) is ExpertPart and part.features.mdp is mdp)
    if part is not None and not (is_plain and result.policy.shape == mdp.available.shape):
        return _by_likelihood(part, result, expert)
    if not isinstance(expert, Expert) or not expert.has_actions:
        raise InputError("The held-out choices must be an Expert whose actions were recorded.")
    if result.policy.shape != mdp.available.shape:
        raise InputError(f"The held-out choices must be of the model's own kind, not {expert}.")
    counts = expert.on(mdp).counts

    def bits(policy: Floats) -> float:
        return float(xlogy(counts, policy).sum() / counts.sum() / np.log(2))

    # A fit that takes the expert to be optimal returns a plan, but predicts by its soft policy.
    is_planned = "agreement" in result.certificate.figures
    policy = soft_plan(mdp, result.reward).policy if is_planned else result.policy
    return HeldOut(
        fitted=bits(policy[mdp.pair_state, mdp.pair_action]),
        uniform=bits(normalise(mdp, np.ones(mdp.n_pairs))),
        counting=bits(normalise(mdp, model.counts + smoothing)),
        n_choices=float(counts.sum()),
    )


def _part_like(model: Model, evidence: Any) -> Part | None:
    """The part whose evidence is of this kind, and about the same MDP if several are."""
    alike = [part for part in model.parts if type(part.evidence) is type(evidence)]
    if len({id(part.features.mdp) for part in alike}) > 1:
        alike = [part for part in alike if part.features.mdp is getattr(evidence, "mdp", None)]
        if not alike:
            raise InputError(
                "This model has several MDPs. Make the held-out evidence on one of those objects."
            )
    return alike[0] if alike else None


def _by_likelihood(part: Part, result: Result, evidence: Any) -> HeldOut:
    if isinstance(evidence, Expert):
        evidence = evidence.on(part.features.mdp)
    other = Model.from_parts([(type(part), evidence, part.features)])
    other.require_actions("A held-out score")
    likelihood = other.likelihood
    totals = [likelihood.at(result.weights).log_likelihood, *likelihood.baselines()]
    fitted, uniform, counting = (total / likelihood.n_choices / math.log(2) for total in totals)
    return _HeldOutOfItsKind(
        fitted=fitted, uniform=uniform, counting=counting, n_choices=likelihood.n_choices
    )


def split_trajectories(
    expert: Evidence, *, share: float = 0.2, seed: Seed = None
) -> tuple[Evidence, Evidence]:
    """Set a random share of whole trajectories aside; return the rest, and then that share.

    It takes any evidence that comes in independent units, such as a part's trips or preferences.
    """
    require_number("share", share, most=1, strict=True)
    n_units = units_of(expert, "A split")
    n_aside = int(np.clip(round(share * n_units), 1, n_units - 1))
    aside, rest = np.split(np.random.default_rng(seed).permutation(n_units), [n_aside])
    take = expert.take  # type: ignore[attr-defined]
    return take(np.sort(rest)), take(np.sort(aside))


def units_of(expert: Any, who: str) -> int:
    if getattr(expert, "n_units", 0) < 2:
        raise InputError(f"{who} needs an Expert with two or more trajectories, not {expert}.")
    return int(expert.n_units)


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
