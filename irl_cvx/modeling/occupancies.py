"""The cvxpy expressions in which objectives and constraints on a policy are written."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats, Indices, as_floats, listing
from irl_cvx.modeling.unknowns import Unknowns

_NO_REWARD = (
    "A PolicyModel has no weights: it chooses a policy. Terms on the reward, such as Bounded(1), "
    "belong in analysis.RewardSet(model, constraints)."
)


class Behaviour(NamedTuple):
    """A policy (S, A), with its discounted visits to each pair and its feature expectations."""

    policy: Floats
    visits: Floats
    mu: Floats


class Occupancies(Unknowns):
    """A policy as its discounted visits, in which every return is linear."""

    when_unused = "the policy. Write them in model.occupancy or model.feature_expectations."
    when_unbounded = "Bound its own variables; at a discount of 1, keep loops from paying."
    when_infeasible = "No policy meets the constraints."

    @cached_property
    def flows(self) -> Any:
        """The constraint that the visits are a policy's. It takes rounds, so the model gives it."""
        raise NotImplementedError

    @cached_property
    def weights(self) -> cp.Variable:
        raise InputError(_NO_REWARD)

    def require_actions(self, who: str) -> None:
        """Refuse a term on margins, which asks this first."""
        raise InputError(f"{who} does not apply. {_NO_REWARD}")

    @property
    def unknown(self) -> cp.Variable:
        return self.feature_expectations

    @cached_property
    def feature_expectations(self) -> cp.Variable:
        """``mu = E sum_t discount^t phi_t``, of shape (k,). A return is ``weights @ mu``."""
        mu = cp.Variable(self.features.n_features, name="feature_expectations")
        return self.define(mu, self.flows)

    @cached_property
    def visits(self) -> cp.Variable:
        """The entries of `occupancy` that are pairs of the MDP, of shape (n_pairs,)."""
        return self.define(cp.Variable(self.mdp.n_pairs, name="visits"), self.flows)

    @cached_property
    def occupancy(self) -> cp.Expression:
        """``sum_t discount^t Pr(s_t, a_t)``, of shape (S, A); 0 where an action is unavailable."""
        mdp = self.mdp
        cells = mdp.pair_state * mdp.n_actions + mdp.pair_action
        flat = sp.eye_array(mdp.n_states * mdp.n_actions, format="csc")[:, cells] @ self.visits
        return cp.reshape(flat, (mdp.n_states, mdp.n_actions), order="C")

    def gain_over(self, baseline: Expert | None) -> cp.Expression:
        """``mu - mu_E``, or mu itself without a baseline.

        An expert from an MDP with other transitions makes the same choices in this one.
        """
        if baseline is None:
            return self.feature_expectations
        if not isinstance(baseline, Expert):
            raise InputError(
                f"baseline must be an Expert, not {type(baseline).__name__}: use "
                "Expert.from_policy(mdp, policy)."
            )
        if baseline.has_actions and baseline.mdp.continuing is not self.mdp.continuing:
            baseline = Expert.from_policy(baseline.mdp, baseline.policy)
        expert = baseline.on(self.mdp)
        expert.require_fits(self.features)
        if not np.allclose(expert.start, self.mdp.start):
            raise InputError(
                "The baseline's runs begin elsewhere than this MDP's, so their returns cannot be "
                "compared. Plan in mdp.replace(start=expert.start)."
            )
        return self.feature_expectations - expert.continued(self.features).mu

    def read_draws(self, draws: Any) -> Floats:
        """Weights of shape (n, k). A DataFrame's columns, or a Series' index, name the features."""
        if hasattr(draws, "lowest"):
            raise InputError("This takes draws, not a set of rewards: use sample_rewards.")
        table, k = np.atleast_2d(as_floats(draws, "draws")), self.features.n_features
        if hasattr(draws, "axes"):
            table = table[:, self.order_of(draws.axes[-1])]
        if table.ndim != 2 or table.shape[1] != k or not len(table):
            raise InputError(
                f"draws must have shape (n, {k}), with a column for each of the features "
                f"{listing(self.features.names)}, not {table.shape}."
            )
        if not np.isfinite(table).all():
            raise InputError("draws must hold finite numbers.")
        return table

    def order_of(self, names: Iterable[Any]) -> Indices:
        """Where each of this model's features stands among the names of some rewards' weights."""
        own, theirs = self.features.names, list(names)
        found = own.find(theirs)
        counts = np.bincount(found[found >= 0], minlength=len(own))
        faults = {
            "the policy model lacks": [theirs[at] for at in np.flatnonzero(found < 0)],
            "the rewards have no weight for": [own[at] for at in np.flatnonzero(counts == 0)],
            "the rewards repeat": [own[at] for at in np.flatnonzero(counts > 1)],
        }
        if told := [
            f"{what} {listing(list(map(repr, odd)))}" for what, odd in faults.items() if odd
        ]:
            raise InputError(f"Features are matched by name, but {', and '.join(told)}.")
        return np.argsort(found)

    def measure(self, policy: Floats) -> Behaviour:
        """What a policy does, computed from the MDP."""
        visits = self.mdp.chain(policy).occupancy(self.mdp.start)
        return Behaviour(policy, visits, self.features.expectations(visits, self.mdp.start))

    def best_for(self, weights: Floats) -> Behaviour:
        """The plan for the reward with these weights."""
        return self.measure(self.mdp.plan(self.features.reward(weights)).policy)

    def best_return(self, weights: Floats) -> float:
        """The most that any policy earns under these weights."""
        return float(self.mdp.start @ self.mdp.plan(self.features.reward(weights)).values)
