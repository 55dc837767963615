"""What the fitted expert would do if things were different."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from irl_cvx.analysis.inference.prediction import require_own
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.mdp.features import as_features
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.soft_planning import soft_plan
from irl_cvx.model import Model
from irl_cvx.result import Result

# Discounted visits tend to long-run shares as the discount tends to 1, even where the chain is
# periodic or falls into parts.
_NEARLY_ONE = 1 - 1e-11


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenario:
    """Behaviour under some weights and dynamics.

    Attributes
    ----------
    policy : ndarray, shape (S, A)
    state_shares : ndarray, shape (S,)
        The long-run share of choices made in each state. An episode that ends starts again.
    feature_rates : ndarray, shape (k,)
        Each feature's long-run mean per choice.
    expected_features : ndarray, shape (k,)
        Each feature's expected discounted sum, from the start distribution.
    """

    policy: Floats
    state_shares: Floats
    feature_rates: Floats
    expected_features: Floats


def what_if(
    model: Model,
    result: Result,
    *,
    weights: Any = None,
    mdp: MDP | None = None,
    features: Any = None,
) -> Scenario:
    """Plan again with other weights or dynamics: softly if the fit was soft, else optimally.

    Parameters
    ----------
    model : Model
    result : Result
    weights : mapping or array_like, optional
        New values for some weights by name, or for all. By default, the fitted ones.
    mdp : MDP, optional
        Other transitions, discount or start, on the same states and actions.
    features : optional
        As for `Model`. Features of the next state were averaged under the old transitions, so
        give them again with new ones.
    """
    require_own(model, result)
    world = model.mdp if mdp is None else mdp
    is_alike = isinstance(world, MDP) and (
        world.state_labels == model.mdp.state_labels
        and world.action_labels == model.mdp.action_labels
    )
    if not is_alike:
        raise InputError("mdp must be an MDP with the model's states and actions, in its order.")
    basis = as_features(world, model.features if features is None else features)
    if basis.names != model.features.names:
        raise InputError(f"The features must be {model.features.names}, not {basis.names}.")
    if weights is None or isinstance(weights, Mapping):
        changes = {basis.names.position(name): value for name, value in (weights or {}).items()}
        weights = [changes.get(i, fitted) for i, fitted in enumerate(result.weights)]
    reward = basis.reward(weights)
    plan = soft_plan(world, reward) if "soft_values" in result.details else world.plan(reward)
    start = world.start if world.has_start else model.expert.start
    patient = world.replace(discount=_NEARLY_ONE)
    shares = patient.chain(plan.policy).occupancy(start)
    shares /= shares.sum()
    return Scenario(
        policy=plan.policy,
        state_shares=world.spread(shares).sum(axis=1),
        feature_rates=shares @ as_features(patient, basis).per_pair,
        expected_features=world.feature_expectations(plan.policy, basis, start=start),
    )
