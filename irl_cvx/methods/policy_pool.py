"""The policies that a method has found, one per round, and their mixtures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence.demonstration import Behaviour, Demonstration
from irl_cvx.evidence.episodes import Episodes
from irl_cvx.mdp.arrays import Floats, require_count, require_number
from irl_cvx.mdp.model_free.q_learning import QLearning
from irl_cvx.mdp.model_free.rollouts import Rollouts
from irl_cvx.mdp.planning import Plan
from irl_cvx.mdp.policies import complete_policy, normalise, read_policy, state_totals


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


class PolicyPool:
    """The policies found so far, as `members`. The first chooses uniformly at random.

    Attributes
    ----------
    demonstration : Demonstration
        What they are measured by. Without a table it is estimated from all the `rollouts` so far.
    is_exact : bool
        Whether the planner is known to find the best policy, up to its tolerance.
    """

    def __init__(self, demonstration: Demonstration, options: Planning) -> None:
        self.demonstration = self._given = demonstration
        self._options, mdp, parts = options, demonstration.mdp, demonstration.parts
        self._guesses: dict[Episodes, Floats] = {}
        self.members: list[Behaviour] = []
        self.is_exact = mdp.has_table and options.planner is None
        self.rollouts = None if mdp.has_table else Rollouts(mdp, options.rollouts, options.seed)
        for unmeasured in (part for part in parts if self.rollouts and part.mu is None):
            self._run(unmeasured.expert.probabilities)
        self.add(self._measure([_filled(part, 0.0) for part in parts]))

    def __len__(self) -> int:
        return len(self.members)

    @property
    def mus(self) -> Floats:
        """Each policy's feature expectations, of shape (n, k)."""
        return np.array([member.mu for member in self.members])

    @property
    def leads(self) -> Floats:
        """``mu_E - mu_j`` for each policy."""
        return np.asarray(self.demonstration.mu - self.mus)

    def add(self, member: Behaviour) -> None:
        """Keep a policy. Most are deterministic, and then take little memory."""
        compact = member.policy.astype(np.int8)
        policy = compact if np.array_equal(compact, member.policy) else member.policy
        self.members.append(Behaviour(policy, sp.csr_array(member.visits[None]), member.mu))

    def best_response(self, weights: Floats, loss: float | None = None) -> Behaviour:
        """The planner's policy for these weights. The built-in one may lose `loss` in return."""
        return self._measure([self._plan(part, weights, loss) for part in self._given.parts])

    def best_on_steps(self, weights: Floats) -> Behaviour:
        """The best policy if a simulator moves as it has in all the rollouts so far."""
        return self._measure([self.demonstration.best_response(weights).policy])

    def _plan(self, part: Episodes, weights: Floats, loss: float | None) -> Floats:
        mdp = part.features.mdp
        if not self.is_exact:
            planned = (self._options.planner or QLearning())(mdp, part.features.reward(weights))
            read = complete_policy if mdp.has_table else read_policy
            try:
                return read(mdp, planned.policy if isinstance(planned, Plan) else planned)
            except InputError as error:
                raise InputError(f"The planner gave no usable policy. {error}") from error
        tolerance = (loss or self._options.planner_tolerance or 0) / len(self._given.parts) or None
        try:
            plan = part.plan(weights, tolerance=tolerance, guess=self._guesses.get(part))
        except InputError as error:
            raise InputError(
                f"A round tried a reward that cannot be planned on. {error} The "
                "constraint `model.reward <= 0` does that."
            ) from error
        self._guesses[part] = plan.values
        return plan.probabilities

    def _measure(self, policies: list[Floats]) -> Behaviour:
        if self.rollouts:
            self._run(policies[0])
            policies = list(map(_filled, self._given.parts, policies))
        return self.demonstration.behaviour(policies)

    def _run(self, policy: Floats) -> None:
        """Run a policy on the simulator, which sharpens the figures of the others too."""
        assert self.rollouts
        self.demonstration = self._estimated(self.rollouts, policy)
        members, self.members = self.members, []
        for member in members:
            self.add(self.demonstration.measure(member.policy))

    def _estimated(self, rollouts: Rollouts, policy: Floats) -> Demonstration:
        def estimated(part: Episodes) -> Episodes:
            features = rollouts.estimate(part.features)
            part = replace(part, features=features, start=features.mdp.start)
            if part.mu is not None:
                return part
            chain = part.process.follow(_filled(part, part.expert.probabilities))
            return replace(part, mu=part.expectations(chain.occupancy(part.start)))

        rollouts.run(self._given.mdp.spread(policy))
        return self._given.of(map(estimated, self._given.parts))

    def checked(self, policy: Floats) -> Floats:
        """A policy's feature expectations, from the table or else from fresh rollouts."""
        if not self.rollouts:
            return self.demonstration.measure(policy).mu
        fresh = Rollouts(self._given.mdp, self._options.rollouts, self._options.seed + 1)
        return self._estimated(fresh, policy).measure(policy).mu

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

    def mixed(self, mixture: Floats) -> Behaviour:
        """The one policy that visits each pair as often as the mixture does."""
        visits = mixture @ sp.vstack([member.visits for member in self.members])
        elsewhere = self.members[int(np.argmax(mixture))].policy
        return Behaviour(self._given.policy_of(visits, elsewhere), visits, mixture @ self.mus)

    def details(self) -> dict[str, Any]:
        return {
            "policies": tuple(self._given.process.compact(x.policy).table for x in self.members),
            "feature_expectations": self.mus,
            "expert_features": self.demonstration.mu,
        }


def _filled(part: Episodes, policy: Any) -> Floats:
    """A policy that chooses at random where it had no action, as in a simulator's last states."""
    mdp = part.features.mdp
    is_empty = state_totals(mdp, np.broadcast_to(policy, mdp.n_pairs)) == 0
    return normalise(mdp, policy + is_empty[mdp.pair_state])
