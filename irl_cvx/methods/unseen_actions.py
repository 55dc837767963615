"""An expert's values, and the search for actions in the states where it was not seen."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InfeasibleError, IRLError, SolverError, UnboundedError
from irl_cvx.evidence.completion import best_completion
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Indices, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece

_PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MOST_ATTEMPTS = 5


class ExpertValues(Method):
    """``v = r + discount * P_expert v``: the expert's Bellman equation, which defines `values`.

    In a state where the expert was not seen, ``v = max_a Q`` is not convex, so it is relaxed to
    ``v >= Q``. If the answer leans on that slack, an action is fixed in each such state, which
    gives a true answer that may not be the best.
    """

    latex = r"v = r + \gamma P_{\pi_E} v"
    commits = True
    is_one_program = True

    def __init__(self, part: ExpertPart) -> None:
        self.part = part

    def __repr__(self) -> str:
        return "the expert's values"

    def start(self) -> None:
        self.unseen = np.flatnonzero(~self.part.expert.observed[self.part.mdp.pair_state])
        self.completion: Indices | None = None
        self.cap: float | None = None
        self.attempts = 0

    def build(self) -> Piece:
        mdp, features, values = self.part.mdp, self.part.features, self.part.values
        average = mdp.by_state(self.part.expert.probabilities)
        known = np.flatnonzero(self.part.expert.observed | mdp.is_terminal)
        system = -(average @ bellman.shaping(mdp)) + sp.diags_array(1.0 * mdp.is_terminal)
        payoff = average @ features.per_pair + features.per_terminal
        constraints = [system[known] @ values == payoff[known] @ self.part.model.weights]
        if self.completion is not None:
            constraints.append(self.part.advantages[self.completion] == 0)
        elif self.cap is not None:
            constraints.append(values <= self.cap)
        others = np.setdiff1d(self.unseen, [] if self.completion is None else self.completion)
        self.relaxation = constraints[1:]
        if len(others):
            constraints.append(self.part.advantages[others] <= 0)
        return constraints

    def refine(self, answer: Answer) -> bool:
        if not len(self.unseen) or self.loop.relaxed:
            return False
        if self.completion is not None or self.cap is None:
            # Another partly seen expert's values stay relaxed until its own turn comes.
            is_shared = sum(not part.is_complete for part in self.part.model.parts) > 1
            changes = answer.following(answer.weights, exact_only=is_shared)
            if is_shared:
                changes[self.part.values] = self.part.values_for(answer.weights)
            flaw = answer.adopt(changes)
            if flaw is None:
                return False
            if self.completion is not None:
                raise SolverError(f"{answer.solver}'s answer failed the check by planning: {flaw}.")
        self.completion = self._best_candidate(answer)
        self.loop.memory.setdefault(self.part, []).append(self.completion)
        return True

    def recover(self, error: IRLError) -> bool:
        if not len(self.unseen):
            return False
        unbounded_by_slack = isinstance(error, UnboundedError) and self.completion is None
        is_own_doing = self.cap is not None or self.completion is not None
        if not (unbounded_by_slack or (isinstance(error, InfeasibleError) and is_own_doing)):
            return False
        if self.loop.relaxed:
            return False
        self.attempts += 1
        if self.attempts > _MOST_ATTEMPTS:
            raise error if unbounded_by_slack else _no_completion()
        if self.completion is not None:
            self.completion = None
        elif not unbounded_by_slack:
            self.cap = 1000 * (self.cap or 1.0)
        elif self.cap is None:  # it only guides the choice of actions, and is dropped afterwards
            horizon = (
                1 / (1 - self.part.mdp.discount)
                if self.part.mdp.discount < 1
                else self.part.mdp.n_states
            )
            self.cap = horizon * largest(abs(self.part.features.per_pair).sum(axis=1))
        else:
            return False
        return True

    def report(self, answer: Answer) -> Report | None:
        if self.completion is None:
            return None
        note = "Actions were fixed in the states where the expert was not seen."
        return Report(is_local=True, notes=[note])

    def _best_candidate(self, answer: Answer) -> Indices:
        free = [c for c in answer.constraints if not any(c is own for own in self.relaxation)]
        best, best_value = None, -np.inf
        for completion in self._candidates(answer):
            try:
                fixed = self.part.advantages[completion] == 0
                value = self.loop.solve_plain(answer.objective, [*free, fixed]).value
            except UnboundedError:
                return completion
            except (InfeasibleError, SolverError):
                continue
            if value > best_value:
                best, best_value = completion, value
        if best is None:
            raise _no_completion()
        return best

    def _candidates(self, answer: Answer) -> list[Indices]:
        """Greedy actions along a path on which the slack costs more and more."""
        found = [
            *self.loop.memory.get(self.part, []),
            best_completion(self.part.expert, answer.reward)[1],
        ]
        blocks = Blocks(self.part.mdp.pair_state[self.unseen])
        trial = answer
        with suppress(SolverError):
            for penalty in _PENALTIES:
                greedy = self.unseen[
                    blocks.argmin(-trial.evaluate(self.part.advantages)[self.unseen])
                ]
                slack = -cp.sum(self.part.advantages[greedy])
                trial = self.loop.solve_plain(
                    answer.objective - penalty * slack, answer.constraints
                )
                if not trial.weights.any():
                    break
                found.append(best_completion(self.part.expert, trial.reward)[1])
                if trial.evaluate(slack) <= self.loop.tolerance:
                    break
        return list(np.unique(found, axis=0))


def _no_completion() -> SolverError:
    return SolverError(
        "No actions were found, for the states where the expert was not seen, that meet the "
        "constraints. That is no proof that none exist. Give the expert's action in more states, "
        "or loosen the constraints."
    )
