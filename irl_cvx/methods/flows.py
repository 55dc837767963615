"""Stating that visits are some policy's: by the flow equations, or by mixing a few policies."""

from contextlib import suppress

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InputError, IRLError, SolverError
from irl_cvx.mdp import bellman, planning
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.methods.policy_pool import policy_of
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.occupancies import Behaviour, Occupancies
from irl_cvx.modeling.terms import Piece

_FEWEST_PAIRS_WORTH_ROUNDS = 4000
_STATES_PER_FEATURE = 8
_MOST_POLICIES = 300
_ROUGHEST_PLAN = 1e-2


class Flows(Method):
    """``(E - discount P)' u = start, u >= 0, mu = Phi' u``: the visits u are those of a policy.

    A large problem that speaks only of a few feature expectations is solved by policy generation.
    There mu is a mixture of the policies so far. The dual of that equation is a reward, whose plan
    is the next policy, and what that plan gains bounds the distance from the optimum.
    """

    latex = r"(E - \gamma P)^\top u = p_0,\quad u \ge 0,\quad \mu = \Phi^\top u"
    is_one_program = True

    def __init__(self, model: Occupancies) -> None:
        self.model = model

    def __repr__(self) -> str:
        return "the flow of visits"

    def start(self) -> None:
        mdp, k = self.model.mdp, self.model.features.n_features
        is_large = mdp.n_pairs >= _FEWEST_PAIRS_WORTH_ROUNDS
        is_worthwhile = is_large and _STATES_PER_FEATURE * k <= mdp.n_states and mdp.discount < 1
        self.is_mixing = is_worthwhile and not self.loop.whole
        self.pool: list[Behaviour] = []
        self.guess: Floats | None = None
        self.gap = np.inf

    def build(self) -> Piece:
        model, mdp = self.model, self.model.mdp
        self.is_mixing &= not self.loop.uses(model.visits)
        if self.is_mixing:
            self.pool = self.pool or [model.measure(self.uniform)]
            self.shares = cp.Variable(len(self.pool), name="shares")
            mixture = np.array([member.mu for member in self.pool]).T @ self.shares
            self.link = model.feature_expectations == mixture
            return [self.link, self.shares >= 0, cp.sum(self.shares) == 1]
        u, active = model.visits, np.flatnonzero(~mdp.is_terminal)
        collected = model.features.per_pair.T @ u + mdp.start @ model.features.per_terminal
        self.link = model.feature_expectations == collected
        return [self.link, -bellman.shaping(mdp)[:, active].T @ u == mdp.start[active], u >= 0]

    @property
    def uniform(self) -> Floats:
        return policy_of(self.model.mdp, np.ones(self.model.mdp.n_pairs), 0.0)

    def refine(self, answer: Answer) -> bool:
        if not self.is_mixing:
            return False
        price = answer.dual(self.link)
        if price is None or len(self.pool) >= _MOST_POLICIES:
            self.is_mixing = False
            return True
        model, mu = self.model, answer.evaluate(self.model.feature_expectations)
        size = max(answer.unit, float(np.abs(price) @ np.abs(mu)))
        enough, held = self.loop.tolerance * size, max(price @ each.mu for each in self.pool)
        payoffs = model.mdp.payoffs(model.features.reward(price))
        # A rough plan will do while it gains much. Only the last must be good enough for a proof.
        for loss in (max(min(self.gap / 10, _ROUGHEST_PLAN * size), enough / 4), enough / 4):
            plan = planning.plan(model.mdp, *payoffs, tolerance=loss, guess=self.guess)
            self.guess, best = plan.values, model.measure(plan.policy)
            gain = float(price @ best.mu - held)
            self.gap = max(gain + loss, 0.0)
            if self.gap <= enough or gain > enough / 2:
                break
        self.loop.record(gap=self.gap)
        if self.gap > enough:
            self.pool.append(best)
        return self.gap > enough

    def recover(self, error: IRLError) -> bool:
        """That no mixture of a few policies meets the constraints proves nothing."""
        was_mixing, self.is_mixing = self.is_mixing, False
        return was_mixing

    def behaviour(self, answer: Answer) -> Behaviour:
        """The answer's policy, once the MDP confirms that it makes the visits claimed."""
        model, mdp, tolerance = self.model, self.model.mdp, self.loop.tolerance
        if self.is_mixing:
            shares = answer.evaluate(self.shares)
            visits = shares @ np.array([member.visits for member in self.pool])
            elsewhere = self.pool[int(shares.argmax())].policy
        else:
            visits, elsewhere = answer.evaluate(model.visits), self._elsewhere(answer)
        # A solver leaves traces on every pair, which a reader of the policy is spared if possible.
        for trace, share in ((tolerance / 10, 0.1), (tolerance / 1000, 0.1), (0.0, 1.0)):
            kept = np.where(visits > trace * largest(visits), visits, 0.0)
            with suppress(InputError):  # at a discount of 1, the policy may never end
                found = model.measure(policy_of(mdp, kept, elsewhere))
                if np.abs(found.visits - visits).sum() <= share * tolerance * max(visits.sum(), 1):
                    return found
        loops = " At a discount of 1, keep loops from paying." * (mdp.discount == 1)
        raise SolverError(
            f"The policy from {answer.solver} does not make the visits that it claimed. Try "
            f"another solver.{loops}"
        )

    def _elsewhere(self, answer: Answer) -> Floats:
        """For states that are never visited: the plan for the reward that the duals imply."""
        price, mdp = answer.dual(self.link), self.model.mdp
        if price is None or mdp.discount == 1:
            return self.uniform
        return mdp.plan(self.model.features.reward(price)).policy
