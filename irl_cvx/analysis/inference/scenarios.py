"""What the fitted expert would do if things were different."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irl_cvx.analysis.inference.prediction import require_own
from irl_cvx.analysis.inference.table import Estimates, Summary
from irl_cvx.analysis.inference.tabular import Tabular
from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats
from irl_cvx.mdp.features import as_features
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.soft_planning import soft_plan
from irl_cvx.model import Model
from irl_cvx.result import Result

# Discounted visits tend to long-run shares as the discount tends to 1, even where the chain is
# periodic or falls into parts.
_NEARLY_ONE = 1 - 1e-11


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scenario(Tabular):
    """Behaviour under some weights and dynamics. It prints as a table with a row per feature.

    Attributes
    ----------
    policy : ndarray, shape (S, A)
    state_shares : ndarray, shape (S,)
        The long-run share of choices made in each state. An episode that ends starts again.
    feature_rates : ndarray, shape (k,)
        Each feature's long-run mean per choice.
    expected_features : ndarray, shape (k,)
        Each feature's expected discounted sum, from the start distribution.
    features : tuple
        Their names.
    intervals : mapping or None
        If `what_if` had a summary, `Estimates` under the keys ``"state_shares"``,
        ``"feature_rates"`` and ``"expected_features"``.
    """

    policy: Floats
    state_shares: Floats
    feature_rates: Floats
    expected_features: Floats
    features: tuple[Any, ...] = ()
    intervals: Mapping[str, Estimates] | None = None

    @property
    def caption(self) -> str:  # type: ignore[override]
        how = f" {self.intervals['feature_rates'].caption}" if self.intervals else ""
        return (
            "A rate is the long-run mean per choice, and a sum is discounted from the start."
            + how.replace("Standard errors and ", "")
        )

    def _columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"feature": list(self.features or range(len(self.feature_rates)))}
        for title, name in (("rate", "feature_rates"), ("sum", "expected_features")):
            columns[title] = getattr(self, name)
            if self.intervals:
                ends = self.intervals[name]
                columns |= {f"{title}_lower": ends.lower, f"{title}_upper": ends.upper}
        return columns


def what_if(
    model: Model,
    result: Result,
    *,
    weights: Any = None,
    mdp: MDP | None = None,
    features: Any = None,
    summary: Summary | None = None,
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
    summary : Summary, optional
        Of this result, from `summary` or `bootstrap`. The figures then get intervals, as by
        `Summary.derive`, in which the weights that you set count as known.
    """
    require_own(model, result)
    expert = model.parts[0].evidence
    if not isinstance(expert, Expert) or result.policy.shape != model.mdp.available.shape:
        raise InputError(
            "what_if plans one policy for all time in an MDP, which this model does not. With a "
            "horizon, use soft_plan; on a network, use its flows. Summary.derive gives intervals."
        )
    if summary is not None and not (
        isinstance(summary, Summary)
        and summary.features == tuple(result.feature_names)
        and np.allclose(summary.weights, result.weights)
    ):
        raise InputError("summary must be of this result, from analysis.summary or bootstrap.")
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
    start = world.start if world.has_start else expert.start
    patient = world.replace(discount=_NEARLY_ONE)
    per_choice, names = as_features(patient, basis).per_pair, tuple(result.feature_names)

    def scenario(fitted: Floats) -> Scenario:
        chosen = weights
        if weights is None or isinstance(weights, Mapping):
            changes = {basis.names.position(name): value for name, value in (weights or {}).items()}
            chosen = [changes.get(i, own) for i, own in enumerate(fitted)]
        reward = basis.reward(chosen)
        plan = soft_plan(world, reward) if "soft_values" in result.details else world.plan(reward)
        shares = patient.chain(plan.policy).occupancy(start)
        shares /= shares.sum()
        return Scenario(
            policy=plan.policy,
            state_shares=world.spread(shares).sum(axis=1),
            feature_rates=shares @ per_choice,
            expected_features=world.feature_expectations(plan.policy, basis, start=start),
            features=names,
        )

    if summary is None:
        return scenario(result.weights)
    if summary.samples is None and "soft_values" not in result.details:
        raise InputError("An optimal plan jumps as weights change, so give a bootstrap's summary.")
    labels = {
        "state_shares": world.state_labels,
        "feature_rates": names,
        "expected_features": names,
    }
    return replace(scenario(result.weights), intervals=_intervals(summary, scenario, labels))


def _intervals(
    summary: Summary, scenario: Callable[[Floats], Scenario], labels: Mapping[str, Sequence[Any]]
) -> dict[str, Estimates]:
    """Estimates of a scenario's figures, which share each plan."""

    def figures(weights: Floats) -> Floats:
        planned = scenario(weights)
        return np.concatenate([getattr(planned, name) for name in labels])

    joint, begin, found = summary.derive(figures), 0, {}
    for name, own in labels.items():
        rows, begin = slice(begin, begin + len(own)), begin + len(own)
        arrays = {k: v[rows] for k, v in vars(joint).items() if isinstance(v, np.ndarray)}
        cut: dict[str, Any] = {**arrays, "names": tuple(own)}
        found[name] = replace(joint, **cut)
    return found
