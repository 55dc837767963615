"""The rounds that Abbeel and Ng's two methods share: when to stop, and what is learned."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import ConvergenceWarning, IRLError, SolverError
from irl_cvx.evidence.continuation import continued
from irl_cvx.mdp.arrays import Floats
from irl_cvx.methods.policy_pool import Planning, PolicyPool
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary

# Shares of the first distance.
_EPSILON_WITH_TABLE = 1e-3
_EPSILON_WITH_ROLLOUTS = 5e-3
_ROUNDING = 1e-7

_ROUNDS_TO_TRUST_A_PLANNER = 3
_ROUNDS_BETWEEN_SHORTCUTS = 50
_NOISE_IN_WEIGHTS = 1e-3

POLICY_ONLY = (
    "This method promises a policy, not a reward: the weights above are a by-product, and planning "
    "on them may do badly. Use result.policy, or Likelihood() for a reward."
)

Separation = Callable[[cp.Variable, Floats], tuple[cp.Expression, cp.Constraint]]


def length(vector: Floats) -> float:
    return float(np.linalg.norm(vector))


class FeatureMatching(Method):
    """Find w that separates the expert from the policies so far, add its best policy, and repeat.

    The *separation* is the expert's least lead over those policies for a unit w. With nothing else
    in the problem it is the distance from ``mu_E`` to their nearest mixture, which is the
    result's policy.

    Parameters
    ----------
    model : Model
    separate : callable
        ``separate(w, leads)`` gives a value and the one constraint whose duals mix the policies.
        The rows of `leads` are ``mu_E - mu_j``, in units of the last separation.
    step : callable, optional
        ``step(m, mu, mu_E)`` gives how far, from 0 to 1, the mixture m moves towards the newest
        policy's mu. By default m becomes the nearest mixture of all the policies.
    epsilon, max_rounds
        As for `MaxMargin`.
    planning : Planning, optional
    """

    def __init__(
        self,
        model: Vocabulary,
        separate: Separation,
        *,
        step: Callable[[Floats, Floats, Floats], float] | None = None,
        epsilon: float | None = None,
        max_rounds: int = 500,
        planning: Planning | None = None,
    ) -> None:
        self.model, self.separate, self.step = model, separate, step
        self.wanted, self.max_rounds, self.planning = epsilon, max_rounds, planning or Planning()

    def start(self) -> None:
        self.pool = pool = PolicyPool(self.model, self.planning)
        self.is_alone, self.mixture = self.loop.is_only(self.term), np.ones(1)
        first = length(pool.leads[0])
        share = _EPSILON_WITH_TABLE if self.model.mdp.has_table else _EPSILON_WITH_ROLLOUTS
        rounding = max(_ROUNDING * first, 1e-12 * length(pool.expert_mu))
        # Near a discount of 1 a random walk can be far longer than anything the expert does.
        default = share * min(first, length(pool.expert_mu) or first)
        self.epsilon = max(default if self.wanted is None else self.wanted, rounding)
        self.scale = first if first > rounding else 1.0
        self.floor, self.n_stalls, self.is_dual, self.failed_at = 0.0, 0, False, 0
        self.kept: Floats | None = None

    def _corners(self) -> Floats:
        """The mixtures that this round's w must separate the expert from, one in each row."""
        if self.step is None:
            return np.eye(len(self.pool))
        ends = np.zeros((2, len(self.pool)))
        ends[0, : len(self.mixture)], ends[1, -1] = self.mixture, 1.0
        return ends

    def build(self) -> Piece:
        w, self.leads = self.model.weights, self._corners() @ self.pool.leads
        if self.is_alone and self.step:
            return cp.Constant(0.0), [w == self.mixture @ self.pool.leads / self.scale]
        self.loop.objective_scale = self.scale
        if self.is_dual:
            mixture = cp.Variable(len(self.leads), name="mixture")
            rows = [w == (self.leads / self.scale).T @ mixture, mixture >= 0, cp.sum(mixture) == 1]
            return -self.scale * cp.sum_squares(w) / 2, rows
        value, self.rows = self.separate(w, self.leads / self.scale)
        return self.scale * value, [self.rows]

    def recover(self, error: IRLError) -> bool:
        """Some solvers fail on the QP and others on its dual, so try the other, once per round."""
        if not self.is_alone or self.step:
            return False
        if self.failed_at == len(self.pool):
            if isinstance(error, SolverError):
                return False
            raise SolverError(
                f"The solver gave a wrong verdict on {self}, which always has an answer. Try "
                "another solver, or a larger epsilon."
            ) from error
        self.is_dual, self.failed_at = not self.is_dual, len(self.pool)
        return True

    def refine(self, answer: Answer) -> bool:
        pool, w = self.pool, answer.weights
        direction = w / (length(w) or 1.0)
        self._measure_separation(answer, direction)
        self.loop.record(w=direction, mu=pool.members[-1].mu, margin=self.separation)
        is_done = self.separation <= self.epsilon and not self.is_forced
        if not is_done or (self.kept is None and length(w) > _NOISE_IN_WEIGHTS):
            self.kept = w
        self.is_cut_short = not is_done and len(pool) >= self.max_rounds
        if is_done or self.is_cut_short:
            return False
        response = pool.best_response(direction)
        if self._is_stalled(float(direction @ (pool.expert_mu - response.mu))):
            return False
        pool.add(response)
        separation = self.separation
        if self.is_alone:
            self.mixture = self._moved()
            separation = length(self.mixture @ pool.leads)
        if separation > self.epsilon:
            self.scale = separation
        return True

    def _moved(self) -> Floats:
        pool = self.pool
        if self.step is None or len(pool) % _ROUNDS_BETWEEN_SHORTCUTS == 0:
            nearest = pool.nearest_mixture()
            if self.step is None or length(nearest @ pool.leads) - self.floor <= self.epsilon:
                return nearest
        ends = self._corners()
        m, newest = pool.expert_mu - ends @ pool.leads
        share = self.step(m, newest, pool.expert_mu)
        return np.asarray((1 - share) * ends[0] + share * ends[1])

    def _measure_separation(self, answer: Answer, direction: Floats) -> None:
        self.is_forced = False
        if self.is_alone:
            self.separation = length(self.mixture @ self.pool.leads)
            return
        self.separation = float(np.min(self.leads @ direction))
        # Left to itself w has length separation / scale. A longer one is held there by a
        # constraint, so a small separation no longer means that the search is over.
        size = length(answer.weights)
        self.is_forced = size > _NOISE_IN_WEIGHTS and self.separation < 0.9 * self.scale * size
        duals = answer.dual(self.rows)
        if duals is None or not duals.max() > 0:
            self.mixture = self.pool.nearest_mixture()
        else:
            self.mixture = duals.clip(0) / duals.clip(0).sum() @ self._corners()

    def _is_stalled(self, lead: float) -> bool:
        """Whether the separation can fall no further, given the lead over the newest policy."""
        pool, separation = self.pool, self.separation
        if self.is_alone and pool.is_exact:
            lead = self.floor = max(self.floor, lead)  # no policy is nearer to mu_E than this
        elif self.is_alone and pool.rollouts is not None:
            # Each round runs the simulator for thousands of steps, so stop as soon as the best
            # mixture is close enough. A projection's own point would get there much later.
            separation, lead = length(pool.nearest_mixture() @ pool.leads), max(lead, 0.0)
        self.n_stalls = self.n_stalls + 1 if separation - lead <= self.epsilon else 0
        return self.n_stalls >= (1 if pool.is_exact else _ROUNDS_TO_TRUST_A_PLANNER)

    def report(self, answer: Answer) -> Report:
        pool, mixture = self.pool, self._final_mixture()
        policy, distance = pool.stationary(mixture), length(mixture @ pool.leads)
        floor = max(self.floor - (self.planning.planner_tolerance or 0.0), 0.0)
        is_converged = not self.is_cut_short or distance - floor <= self.epsilon
        notes = self._why_not_closer(distance, floor) if is_converged else []
        promise = "The policy's and the expert's returns differ by at most this, if |w|_2 <= 1."
        if pool.rollouts is not None:
            fresh = continued(pool.rollouts.run(policy), self.model.features).mu
            distance = length(pool.expert_mu - fresh)
            promise += f" This is an estimate, from {self.planning.rollouts:,} fresh rollouts."
        figures: dict[str, Any] = {"distance": distance, "value_loss_bound": distance}
        if pool.is_exact and self.is_alone:
            figures["distance_lower_bound"] = floor
        warning = ConvergenceWarning(
            f"{self} stopped after {self.max_rounds:,} rounds at a distance of {distance:.4g}, "
            f"short of epsilon = {self.epsilon:.3g}. Raise max_rounds or epsilon."
        )
        kept, cut_offs = self.kept, self.model.cut_offs
        return Report(
            value=self.separation,
            weights=[] if kept is None else [kept / (length(kept) or 1.0), kept],
            policy=policy,
            matches_features=True,
            figures=figures | {"converged": is_converged},
            details={"mixture": mixture, "epsilon": self.epsilon, **pool.details()},
            headline=[promise],
            notes=[POLICY_ONLY, *notes, *cut_offs.notes],
            warnings=[*cut_offs.warnings, *([] if is_converged else [warning])],
        )

    def _final_mixture(self) -> Floats:
        """The nearest one, unless constraints rule out the rewards for which that matters."""
        nearest = self.pool.nearest_mixture()
        is_far = length(nearest @ self.pool.leads) > self.epsilon
        is_narrowed = self.loop.restrictions and not self.is_forced
        return self.mixture if is_far and is_narrowed else nearest

    def _why_not_closer(self, distance: float, floor: float) -> list[str]:
        if distance <= self.epsilon:
            return []
        if not self.is_alone:
            return ["Other terms restrict w, so the value is not the distance."]
        if not floor:
            return ["The planner found no policy that comes closer."]
        note = f"No policy comes closer than {floor:.4g}."
        if self.model.expert.trajectories:
            note += " The trajectories are few, or they start elsewhere than the MDP does."
        return [note]
