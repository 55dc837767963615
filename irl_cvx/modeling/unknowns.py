"""What models of every kind share: their variables, the meaning of each, and how to solve."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import cvxpy as cp

from irl_cvx.display.explanation import Explanation
from irl_cvx.display.progress import progress_bar
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, picking
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.process import MDP
from irl_cvx.modeling.explaining import explain
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.terms import Term, as_term, brief

Found = TypeVar("Found")

_owned_by_some_model: weakref.WeakValueDictionary[int, cp.Variable] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class _Meaning:
    definition: tuple[Term, ...]
    value: Callable[[Floats], Floats] | None
    is_exact: bool


class Unknowns(Generic[Found]):
    """The weights, and the variables that are defined from them.

    A subclass gives its `default` objective, and the `result_of` a loop's last answer.
    """

    when_unused = "the reward. Write them in model.reward, model.weights or model.margins."
    when_unbounded = "Bound the weights, for example with Bounded(1), or subtract a larger penalty."
    when_infeasible = (
        "No reward meets the constraints. irl_cvx.analysis.find_conflict(model, constraints) "
        "lists a few decisions and constraints that contradict each other."
    )

    def __init__(self, features: Features) -> None:
        self.mdp: MDP = features.mdp
        self.features = features
        self._meanings: dict[int, _Meaning] = {}

    @cached_property
    def weights(self) -> cp.Variable:
        """The unknown: one weight per feature, of shape (k,)."""
        variable = cp.Variable(self.features.n_features, name="weights")
        return self.define(variable, value=lambda weights: weights)

    @property
    def unknown(self) -> cp.Variable:
        """The variable that every program must hold, and from which `implied` computes others."""
        return self.weights

    def define(
        self,
        variable: cp.Variable,
        *definition: Any,
        value: Callable[[Floats], Floats] | None = None,
        is_exact: bool = True,
    ) -> cp.Variable:
        """Make a variable this model's. Any program that uses it gets its defining constraints.

        `value` computes it from the weights. If the definition is no relaxation, so `is_exact`,
        that value replaces the solver's before every check.
        """
        _owned_by_some_model[variable.id] = variable
        self._meanings[variable.id] = _Meaning(tuple(map(as_term, definition)), value, is_exact)
        return variable

    def defines(self, variable: cp.Variable) -> bool:
        return variable.id in self._meanings

    def definition_of(self, variable: cp.Variable) -> tuple[Term, ...]:
        """The constraints that give a variable its meaning."""
        if variable.id in self._meanings:
            return self._meanings[variable.id].definition
        if variable.id in _owned_by_some_model and _owned_by_some_model[variable.id] is variable:
            raise InputError(
                f"The variable {variable.name()!r} belongs to another Model, so it would have no "
                "effect on this one. This happens when a notebook cell makes the model again: "
                "write the expression anew from this model."
            )
        return ()

    def implied(
        self, variable: cp.Variable, weights: Floats, *, exact_only: bool = False
    ) -> Floats | None:
        """The true value of a variable that the weights determine, or None for any other."""
        meaning = self._meanings.get(variable.id)
        if meaning is None or meaning.value is None or (exact_only and not meaning.is_exact):
            return None
        return meaning.value(weights)

    def _as_table(self, per_pair: Any, variable: cp.Variable) -> cp.Expression:
        """``per_pair @ variable`` in the shape (S, A), with 0 where an action is unavailable."""
        mdp = self.mdp
        cells = mdp.pair_state * mdp.n_actions + mdp.pair_action
        scatter = picking(cells, mdp.n_states * mdp.n_actions).T
        return cp.reshape(scatter @ per_pair @ variable, (mdp.n_states, mdp.n_actions), order="C")

    def solve(
        self,
        objective: Any = None,
        constraints: Any = (),
        *,
        solver: Any = None,
        time_limit: float | None = None,
        tolerance: float | None = None,
        solver_options: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Found:
        """Maximise an objective, and check the answer against the MDP.

        Parameters
        ----------
        objective : Term, str or cvxpy.Expression, optional
            A term, a registered name or an expression. By default, the one that suits the expert.
        constraints : sequence
            cvxpy constraints, restrictions such as ``MSet()`` or ``L1() <= 1``, and functions of
            the model that return those.
        solver : str, cvxpy Solver or Backend, optional
            Any solver that cvxpy has, in any letter case; no other will run. By default the
            library chooses, and tries another if the check fails.
        time_limit : float, optional
            Seconds for all rounds.
        tolerance : float, optional
            Of the check, relative to the scale of the values; 1e-6 by default.
        solver_options : mapping, optional
            Passed to the named solver, over the library's own settings.
        progress : bool, optional
            Whether to show progress. By default, on long runs in a terminal or a notebook.

        Raises
        ------
        InputError
            If the problem is malformed.
        InfeasibleError, UnboundedError
            If it has no answer.
        SolverError
            If no answer passed the check.
        """
        run = Loop(
            self,
            objective,
            constraints,
            solver=solver,
            time_limit=time_limit,
            tolerance=tolerance,
            solver_options=solver_options,
        )
        with run.runner.watching():
            with progress_bar(brief(run.objective, 40), progress) as advance:
                run.on_round(lambda loop: advance(_status(loop.history)))
                answer = run.run()
            run.check_clock()
            result: Found = run.result(answer)
        return result

    def problem(self, objective: Any = None, constraints: Any = ()) -> cp.Problem:
        """The plain cvxpy problem, with all its rows. Solving it yourself skips the check.

        For an objective that takes several rounds, it is the first round's. Side problems that
        set its constants, such as a default penalty, are solved.
        """
        return Loop(self, objective, constraints, whole=True).build().problem()

    def explain(self, objective: Any = None, constraints: Any = ()) -> Explanation:
        """Describe the program that `solve` would state, without solving anything.

        Print the explanation, or let a notebook typeset it.
        """
        whole = Loop(self, objective, constraints, whole=True, dry=True)
        return explain(whole, Loop(self, objective, constraints, dry=True))


def _status(history: list[dict[str, Any]]) -> str:
    if not history:
        return "rounds"
    record = history[-1]
    name = next(key for key in ("log_likelihood", "margin", "objective") if key in record)
    return f"rounds, {name} {record[name]:.4g}"
