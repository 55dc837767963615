"""The published methods that set the expert against one more policy each round."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx.errors import ConvergenceWarning, IRLError, SolverError
from irl_cvx.evidence.episodes import episodes_of
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.methods.policy_pool import Planning, PolicyPool
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.tolerances import NOISE

# Shares of the first distance.
_EPSILON_WITH_TABLE = 1e-3
_EPSILON_WITH_ROLLOUTS = 5e-3

_ROUNDS_TO_TRUST_A_PLANNER = 3
_ROUNDS_BETWEEN_SHORTCUTS = 50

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
        self.pool = pool = PolicyPool(self.model.demonstration, self.planning)
        self.is_alone, self.mixture = self.loop.is_only(self.term), np.ones(1)
        first, size = length(pool.leads[0]), length(pool.demonstration.mu)
        share = _EPSILON_WITH_TABLE if self.model.mdp.has_table else _EPSILON_WITH_ROLLOUTS
        rounding = max(self.loop.tolerance / 10 * first, 10 * NOISE * size)
        # Near a discount of 1 a random walk can be far longer than anything the expert does.
        default = share * min(first, size or first)
        self.epsilon = max(default if self.wanted is None else self.wanted, rounding)
        self.scale = first if first > rounding else 1.0
        self.floor, self.n_stalls, self.is_dual, self.failed_at = 0.0, 0, False, 0
        self.kept: Floats | None = None
        self.noise = np.sqrt(self.loop.tolerance)  # in w, since the value goes as its square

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
            return cp.Constant(0.0), [w == self._projected]
        self.loop.objective_scale = self.scale
        if self.is_dual:
            mixture = cp.Variable(len(self.leads), name="mixture")
            rows = [w == (self.leads / self.scale).T @ mixture, mixture >= 0, cp.sum(mixture) == 1]
            return -self.scale * cp.sum_squares(w) / 2, rows
        value, self.rows = self.separate(w, self.leads / self.scale)
        return self.scale * value, [self.rows]

    @property
    def _projected(self) -> Floats:
        return np.asarray(self.mixture @ self.pool.leads / self.scale)

    def solution(self) -> dict[cp.Variable, Floats] | None:
        is_direct = self.is_alone and self.step and not self.loop.solver
        return {self.model.weights: self._projected} if is_direct else None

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
        if not is_done or (self.kept is None and length(w) > self.noise):
            self.kept = w
        self.is_cut_short = not is_done and len(pool) >= self.max_rounds
        if is_done or self.is_cut_short:
            return False
        # On a large MDP, a plan need only be good beside the distance that is left to go.
        is_rough = self.is_alone and pool.is_exact and pool.demonstration.is_large
        is_rough &= self.planning.planner_tolerance is None
        loss = is_rough * max(self.separation - self.floor, self.epsilon) / 4
        response = pool.best_response(direction, loss)
        if pool.rollouts and direction @ response.mu <= max(pool.mus @ direction) + self.epsilon:
            response = pool.best_on_steps(direction)  # the planner's own error may be that large
        if self._is_stalled(float(direction @ (pool.demonstration.mu - response.mu)) - loss):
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
        m, newest = ends @ pool.mus
        share = self.step(m, newest, pool.demonstration.mu)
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
        self.is_forced = size > self.noise and self.separation < 0.9 * self.scale * size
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
        policy, distance = pool.mixed(mixture).policy, length(mixture @ pool.leads)
        floor = max(self.floor - (self.planning.planner_tolerance or 0.0), 0.0)
        is_converged = not self.is_cut_short or distance - floor <= self.epsilon
        notes = self._why_not_closer(distance, floor) if is_converged else []
        promise = "The policy's and the expert's returns differ by at most this, if |w|_2 <= 1."
        distance = length(pool.demonstration.mu - pool.checked(policy))
        if pool.rollouts is not None:
            promise += f" This is an estimate, from {self.planning.rollouts:,} fresh rollouts."
        figures: dict[str, Any] = {"distance": distance, "value_loss_bound": distance}
        if pool.is_exact and self.is_alone:
            figures["distance_lower_bound"] = floor
        warning = ConvergenceWarning(
            f"{self} stopped after {self.max_rounds:,} rounds at a distance of {distance:.4g}, "
            f"short of epsilon = {self.epsilon:.3g}. Raise max_rounds or epsilon."
        )
        return Report(
            value=self.separation,
            weights=[] if (kept := self.kept) is None else [kept / (length(kept) or 1.0), kept],
            policy=pool.demonstration.process.compact(policy),
            figures=figures | {"converged": is_converged},
            details={"mixture": mixture, "epsilon": self.epsilon, **pool.details()},
            headline=[promise],
            notes=[*pool.demonstration.notes, *notes, POLICY_ONLY],
            warnings=[] if is_converged else [warning],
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
        if any(part.expert.trajectories for part in self.pool.demonstration.parts):
            note += " The trajectories are few, or they start elsewhere than the MDP does."
        return [note]


class PolicyGeneration(Method):
    """``program(leads)``, where row j of `leads` is ``mu_E - mu_j`` for the policies so far.

    Each round adds the best policy for the last weights, and the first chooses at random. It has
    no test of convergence, so the result is ``"local"``, and its policy is the plan for its
    reward. If the expert's trajectories were cut off, policies are measured over the same steps.

    Parameters
    ----------
    model : Model
    program : callable
        Takes an array of shape (n, k), and gives a value or ``(value, constraints)``.
    rounds : int
    planning : Planning, optional
    """

    def __init__(
        self,
        model: Vocabulary,
        program: Callable[[Floats], Piece],
        *,
        rounds: int = 30,
        planning: Planning | None = None,
    ) -> None:
        self.model, self.program, self.rounds = model, program, rounds
        self.planning = planning or Planning()

    def start(self) -> None:
        given = self.model.demonstration
        again = partial(episodes_of, may_continue=False)
        seen = (again(part.expert, part.features) if part.notes else part for part in given.parts)
        self.pool = PolicyPool(given.of(seen), self.planning)

    def build(self) -> Piece:
        return self.program(self.pool.leads)

    def refine(self, answer: Answer) -> bool:
        self.loop.record(w=answer.weights, mu=self.pool.members[-1].mu)
        if len(self.pool) >= self.rounds:
            return False
        self.pool.add(self.pool.best_response(answer.weights))
        return True

    def report(self, answer: Answer) -> Report:
        pool, weights = self.pool, answer.weights
        response, given = pool.best_response(weights), pool.demonstration
        figures = {"regret": float(weights @ (response.mu - given.mu))}
        source = f", as estimated from {self.planning.rollouts:,} rollouts" * bool(pool.rollouts)
        headline = [
            "Under this reward, the planned policy's return less the expert's is "
            f"{figures['regret']:.4g}{source}."
        ]
        if not pool.rollouts and (is_broken := self._broken_states(weights)).size:
            figures["held_out_broken"] = share = float(is_broken.mean())
            headline.append(
                f"An action beats the expert's in {share:.1%} of {is_broken.size:,} states."
            )
        return Report(
            policy=given.process.compact(response.policy),
            policy_kind="plan",
            figures=figures,
            details=pool.details(),
            headline=headline,
            notes=given.notes,
            is_local=True,
        )

    def _broken_states(self, weights: Floats) -> Any:
        """For each state where an expert was seen to choose, whether another action is better."""
        found = []
        for part in self.pool.demonstration.parts:
            plan, timed = part.plan(weights), part.expert.timed
            counts, states = timed.counts, timed.mdp.pair_state
            scale = max(largest(plan.values), largest(part.features.matrix @ weights))
            loses = plan.values[states] - plan.q > self.loop.tolerance * scale
            found.append(np.bincount(states, loses * counts)[np.bincount(states, counts) > 0] > 0)
        return np.concatenate(found)
