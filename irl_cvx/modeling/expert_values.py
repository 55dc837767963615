"""The constraints that make `Model.values` the expert's values."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InfeasibleError, IRLError, SolverError, UnboundedError
from irl_cvx.evidence import Expert
from irl_cvx.mdp import planning
from irl_cvx.mdp.arrays import Floats, Indices, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.process import MDP
from irl_cvx.modeling.answer import Answer, Report, State
from irl_cvx.modeling.terms import Piece, Term

if TYPE_CHECKING:
    from irl_cvx.modeling.model import Model

_PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MOST_ATTEMPTS = 5


class ExpertValues(Term):
    """``v = r + discount * P_expert v``: the expert's Bellman equation, which defines `values`.

    In a state where the expert was not seen, ``v = max_a Q`` is not convex, so it is relaxed to
    ``v >= Q``. If the answer leans on that slack, an action is fixed in each such state, which
    gives a true answer that may not be the best.
    """

    formula = "v = r + discount * P_expert v"
    latex = r"v = r + \gamma P_{\pi_E} v"
    commits = True
    is_one_program = True

    def __repr__(self) -> str:
        return "the expert's values"

    def start(self, model: Model, state: State) -> None:
        state.unseen = np.flatnonzero(~model.expert.observed[model.mdp.pair_state])
        state.completion, state.cap, state.attempts = None, None, 0

    def build(self, model: Model, state: State) -> Piece:
        mdp, features, values = model.mdp, model.features, model.values
        average = mdp.by_state(model.expert.probabilities)
        known = np.flatnonzero(model.expert.observed | mdp.is_terminal)
        system = sp.eye_array(mdp.n_states, format="csr") - mdp.discount * (
            average @ mdp.continuing
        )
        payoff = average @ features.per_pair + features.per_terminal
        constraints = [system[known] @ values == payoff[known] @ model.weights]
        if state.completion is not None:
            constraints.append(model.advantages[state.completion] == 0)
        elif state.cap is not None:
            constraints.append(values <= state.cap)
        others = np.setdiff1d(state.unseen, [] if state.completion is None else state.completion)
        state.relaxation = constraints[1:]
        if len(others):
            constraints.append(model.advantages[others] <= 0)
        return constraints

    def refine(self, model: Model, state: State, answer: Answer) -> bool:
        if not len(state.unseen) or state.loop.relaxed:
            return False
        if state.completion is not None or state.cap is None:
            flaw = answer.adopt(answer._following(answer.weights))
            if flaw is None:
                return False
            if state.completion is not None:
                raise SolverError(f"{answer.solver}'s answer failed the check by planning: {flaw}.")
        state.completion = self._best_candidate(model, state, answer)
        state.loop.memory.setdefault(ExpertValues, []).append(state.completion)
        return True

    def recover(self, model: Model, state: State, error: IRLError) -> bool:
        if not len(state.unseen):
            return False
        unbounded_by_slack = isinstance(error, UnboundedError) and state.completion is None
        is_own_doing = state.cap is not None or state.completion is not None
        if not (unbounded_by_slack or (isinstance(error, InfeasibleError) and is_own_doing)):
            return False
        if state.loop.relaxed:
            return False
        state.attempts += 1
        if state.attempts > _MOST_ATTEMPTS:
            raise error if unbounded_by_slack else _no_completion()
        if state.completion is not None:
            state.completion = None
        elif not unbounded_by_slack:
            state.cap *= 1000
        elif state.cap is None:  # it only guides the choice of actions, and is dropped afterwards
            horizon = 1 / (1 - model.mdp.discount) if model.mdp.discount < 1 else model.mdp.n_states
            state.cap = horizon * largest(abs(model.features.per_pair).sum(axis=1))
        else:
            return False
        return True

    def report(self, model: Model, state: State, answer: Answer) -> Report | None:
        if state.completion is None:
            return None
        note = "Actions were fixed in the states where the expert was not seen."
        return Report(is_local=True, notes=[note])

    def _best_candidate(self, model: Model, state: State, answer: Answer) -> Indices:
        free = [c for c in answer.constraints if not any(c is own for own in state.relaxation)]
        best, best_value = None, -np.inf
        for completion in self._candidates(model, state, answer):
            try:
                fixed = model.advantages[completion] == 0
                value = state.loop.solve_plain(answer.objective, [*free, fixed]).value
            except UnboundedError:
                return completion
            except (InfeasibleError, SolverError):
                continue
            if value > best_value:
                best, best_value = completion, value
        if best is None:
            raise _no_completion()
        return best

    def _candidates(self, model: Model, state: State, answer: Answer) -> list[Indices]:
        """Greedy actions along a path on which the slack costs more and more."""
        found = [
            *state.loop.memory.get(ExpertValues, []),
            best_completion(model.expert, answer.reward)[1],
        ]
        blocks = Blocks(model.mdp.pair_state[state.unseen])
        trial = answer
        with suppress(SolverError):
            for penalty in _PENALTIES:
                greedy = state.unseen[
                    blocks.argmin(-trial.evaluate(model.advantages)[state.unseen])
                ]
                slack = -cp.sum(model.advantages[greedy])
                trial = state.loop.solve_plain(
                    answer.objective - penalty * slack, answer.constraints
                )
                if not trial.weights.any():
                    break
                found.append(best_completion(model.expert, trial.reward)[1])
                if trial.evaluate(slack) <= state.loop.tolerance:
                    break
        return list(np.unique(found, axis=0))


def best_completion(expert: Expert, reward: Floats) -> tuple[Floats, Indices]:
    """The values of acting as the expert where it was seen and optimally elsewhere.

    Also returns the pair chosen in each unseen state.
    """
    mdp = expert.mdp
    seen = np.flatnonzero(expert.observed)
    unseen = np.flatnonzero(~expert.observed[mdp.pair_state])
    rows = sp.vstack(
        [mdp.by_state(expert.probabilities)[seen], sp.eye_array(mdp.n_pairs, format="csr")[unseen]],
        format="csr",
    )
    states = np.concatenate([seen, mdp.pair_state[unseen]])
    actions = np.concatenate([np.zeros_like(seen), mdp.pair_action[unseen]])
    narrowed = MDP.from_pairs(
        states,
        actions,
        rows @ mdp.continuing,
        mdp.discount,
        ending=rows @ mdp.ending,
        state_labels=mdp.state_labels,
    )
    per_pair, terminal_values = mdp.payoffs(reward)
    plan = planning.plan(
        narrowed, (rows @ per_pair)[np.lexsort((actions, states))], terminal_values
    )
    open_states = np.unique(mdp.pair_state[unseen])
    return plan.values, mdp.pair_index(open_states, plan.actions[open_states])


def _no_completion() -> SolverError:
    return SolverError(
        "No actions were found, for the states where the expert was not seen, that meet the "
        "constraints. That is no proof that none exist. Give the expert's action in more states, "
        "or loosen the constraints."
    )
