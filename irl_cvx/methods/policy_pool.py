"""The policies that a method sets against the expert, found one per round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, require_count, require_number
from irl_cvx.mdp.model_free.q_learning import QLearning
from irl_cvx.mdp.model_free.rollouts import Rollouts
from irl_cvx.mdp.planning import Plan
from irl_cvx.mdp.policies import read_policy
from irl_cvx.mdp.process import MDP
from irl_cvx.modeling.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Planning:
    """How a method finds the best policy for a reward, and measures it.

    Parameters
    ----------
    planner : callable, optional
        ``planner(mdp, reward)`` gives a policy or a `Plan`. By default the exact planner, or
        `QLearning` on a `Simulator`.
    planner_tolerance : float, optional
        The value that the exact planner may lose for a unit w, which makes it faster.
    rollouts, seed : int
        On a `Simulator`: the episodes to run of each policy, and their seed. Feature expectations
        are estimated from the steps of all episodes together.
    """

    planner: Callable[[Any, Floats], Any] | None = None
    planner_tolerance: float | None = None
    rollouts: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("rollouts", self.rollouts)
        require_count("seed", self.seed, least=0)
        if self.planner is not None and (
            not callable(self.planner) or isinstance(self.planner, type)
        ):
            raise InputError(
                "planner must be a function of (mdp, reward) that gives a policy, such as "
                f"QLearning(), not {self.planner!r}."
            )
        if self.planner_tolerance is not None:
            require_number("planner_tolerance", self.planner_tolerance, strict=True)
            if self.planner is not None:
                raise InputError("planner_tolerance is the built-in planner's: drop it or planner.")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A policy (S, A), its discounted visits to each pair, and its feature expectations."""

    policy: Any
    occupancy: Any
    mu: Floats


class PolicyPool:
    """The policies found so far. The first chooses uniformly at random.

    With a `horizon`, they are measured over that many steps only, and so is the expert.

    Attributes
    ----------
    expert_mu : ndarray, shape (k,)
    rollouts : Rollouts or None
        The source of all figures where there is no table.
    is_exact : bool
        Whether the planner is known to find the best policy, up to its tolerance.
    """

    def __init__(self, model: Vocabulary, options: Planning, horizon: int | None = None) -> None:
        self._model, self._options, self._horizon = model, options, horizon
        mdp, expert = model.mdp, model.expert
        self._features, self._start = model.features, expert.start
        self.is_exact = mdp.has_table and options.planner is None
        self.rollouts = None if mdp.has_table else Rollouts(mdp, options.rollouts, options.seed)
        self.members: list[Candidate] = []
        self._is_expert_run = not mdp.has_table and expert.has_actions and not expert.trajectories
        if self._is_expert_run:
            self.expert_mu = self._measure(expert.policy).mu
        elif horizon is None:
            self.expert_mu = model.expert_features
        else:
            self.expert_mu = expert.feature_expectations(model.features)
        self.add(self._measure(policy_of(mdp, np.ones(mdp.n_pairs), 0.0)))

    def __len__(self) -> int:
        return len(self.members)

    @property
    def leads(self) -> Floats:
        """``mu_E - mu_j`` for each policy, of shape (n, k)."""
        return np.asarray(self.expert_mu - np.array([member.mu for member in self.members]))

    def add(self, member: Candidate) -> None:
        self.members.append(member)

    def best_response(self, weights: Floats) -> Candidate:
        """The planner's policy for the reward with these weights."""
        mdp, reward = self._model.mdp, self._model.features.reward(weights)
        if self.is_exact:
            return self._measure(self._plan(reward).policy)
        planned = (self._options.planner or QLearning())(mdp, reward)
        try:
            policy = planned.policy if isinstance(planned, Plan) else planned
            return self._measure(mdp.spread(read_policy(mdp, policy)))
        except InputError as error:
            raise InputError(f"The planner gave no usable policy. {error}") from error

    def _plan(self, reward: Floats) -> Plan:
        mdp = self._model.mdp
        try:
            return mdp.plan(reward, tolerance=self._options.planner_tolerance)
        except InputError as error:
            if mdp.discount < 1:
                raise
            raise InputError(
                f"A round tried a reward that cannot be planned on. {error} The "
                "constraint `model.reward <= 0` does that."
            ) from error

    def _measure(self, policy: Floats) -> Candidate:
        """Evaluate a new policy. Without a table, its rollouts sharpen the others' figures too."""
        if self.rollouts is not None:
            self.rollouts.run(policy)
            self._features = self.rollouts.estimate(self._model.features)
            self._start = self._features.mdp.start
            self.members = [self._evaluate(member.policy) for member in self.members]
            if self._is_expert_run:
                self.expert_mu = self._evaluate(self._model.expert.policy).mu
        return self._evaluate(policy)

    def _evaluate(self, policy: Floats) -> Candidate:
        mdp = self._features.mdp
        if self.rollouts is not None:  # a simulator's terminal states are unknown, so all need rows
            policy = np.where(policy.any(axis=1, keepdims=True), policy, np.eye(1, mdp.n_actions))
        chain = mdp.chain(policy)
        occupancy = chain.occupancy(self._start)
        if self._horizon is not None:
            later, forward = self._start, mdp.discount * chain.transitions.T
            for _ in range(self._horizon):
                later = forward @ later
            occupancy -= chain.occupancy(later)
        compact = policy.astype(np.int8)
        return Candidate(
            compact if np.array_equal(compact, policy) else policy,
            sp.csr_array(occupancy[None]),
            self._features.expectations(occupancy, self._start),
        )

    def nearest_mixture(self) -> Floats:
        """The ``lambda`` on the simplex that minimises ``|mu_E - sum_j lambda_j mu_j|_2``."""
        from scipy.optimize import nnls  # slow to import

        # A multiple of it solves min |leads' x|^2 + (sum x - 1)^2 over x >= 0.
        leads = self.leads
        size = np.linalg.norm(leads, axis=1).min() or 1.0
        system = np.vstack([leads.T / size, np.ones(len(self))])
        target = np.append(np.zeros(len(system) - 1), 1.0)
        shares: Floats = nnls(system, target, maxiter=100 * len(self))[0]
        return np.asarray(shares / shares.sum())

    def stationary(self, mixture: Floats) -> Floats:
        """The one policy that visits each pair as often as the mixture does."""
        occupancy = mixture @ sp.vstack([member.occupancy for member in self.members])
        elsewhere = self.members[int(np.argmax(mixture))].policy
        return policy_of(self._model.mdp, occupancy, elsewhere)

    def details(self) -> dict[str, Any]:
        return {
            "policies": tuple(member.policy for member in self.members),
            "feature_expectations": np.array([member.mu for member in self.members]),
            "expert_features": self.expert_mu,
        }


def policy_of(mdp: MDP, occupancy: Floats, elsewhere: Any) -> Floats:
    """The policy with these visits to each pair, which follows `elsewhere` where it never goes."""
    visits = mdp.spread(np.maximum(occupancy, 0.0))
    totals = visits.sum(axis=1, keepdims=True)
    return np.asarray(np.where(totals > 0, visits / np.where(totals > 0, totals, 1.0), elsewhere))
