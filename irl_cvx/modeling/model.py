"""The model: an MDP, an expert and features, ready to be solved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import cvxpy as cp

from irl_cvx.errors import InputError, IRLError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.features import as_features
from irl_cvx.mdp.process import MDP
from irl_cvx.modeling.conclusion import conclude
from irl_cvx.modeling.dispatch import Dispatcher
from irl_cvx.modeling.loop import Loop, Session
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.progress import progress_bar
from irl_cvx.modeling.registry import get_objective
from irl_cvx.modeling.result import Result
from irl_cvx.modeling.terms import Bare, Term, as_term, brief
from irl_cvx.modeling.vocabulary import Vocabulary

if TYPE_CHECKING:
    from irl_cvx.modeling.explanation import Explanation


class Model(Vocabulary):
    """The question of which ``reward = features @ weights`` explains an expert.

    Its attributes are cvxpy expressions, in which objectives and constraints are written. It can
    be solved any number of times, and no solve affects another.

    Parameters
    ----------
    mdp : MDP
    expert : Expert or array_like
        An array is a policy, as for `Expert.from_policy`.
    features : {"states", "actions"}, array_like, mapping, DataFrame or Features
        ``"states"`` is a free reward per state, and ``"actions"`` one per state and action. An
        array has shape (S, k), which may be sparse, (S, A, k) or (S, A, S, k). A mapping names
        its features, each of shape (S,), (S, A) or (S, A, S), or a vectorised function of
        (state, action, next state) indices.
    """

    def __init__(self, mdp: MDP, expert: Any, features: Any = "states") -> None:
        if not isinstance(mdp, MDP):
            raise InputError(f"mdp must be an MDP, not {type(mdp).__name__}: use MDP(P, discount).")
        if "state" in getattr(features, "columns", ()):
            from irl_cvx.tables import read_features

            features = read_features(features, mdp)
        expert = expert.on(mdp) if isinstance(expert, Expert) else Expert.from_policy(mdp, expert)
        super().__init__(expert, as_features(mdp, features))
        expert.require_fits(self.features)

    def __reduce__(self) -> Any:
        return type(self), (self.mdp, self.expert, self.features)

    def __repr__(self) -> str:
        return f"Model({self.mdp}, {self.expert}, {self.features})"

    def solve(
        self,
        objective: Any = None,
        constraints: Any = (),
        *,
        solver: str | None = None,
        time_limit: float | None = None,
        tolerance: float | None = None,
        solver_options: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Maximise an objective, and check the answer against the MDP.

        Parameters
        ----------
        objective : Term, str or cvxpy.Expression, optional
            A term, a registered name or an expression. By default, the one that suits the expert.
        constraints : sequence
            cvxpy constraints, restrictions such as ``MSet()`` or ``L1() <= 1``, and functions of
            the model that return those.
        solver : str, optional
            Any solver that cvxpy has, in any letter case; no other will run. By default the
            library chooses, and tries another if the check fails.
        time_limit : float, optional
            Seconds for all rounds. ECOS and PIQP cannot be interrupted within a round.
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
        dispatcher = Dispatcher.configured(solver, tolerance, time_limit, solver_options)
        goal, notes = self._objective(objective)
        try:
            with progress_bar(brief(goal, 40), progress) as advance:
                session = Session(dispatcher, lambda loop: advance(_status(loop.history[-1])))
                loop = Loop(self, goal, constraints, session)
                answer = loop._run()
            dispatcher.check_clock()
            return conclude(self, loop, answer, notes)
        except IRLError as error:
            error.attempts = tuple(dispatcher.attempts)
            raise

    def problem(self, objective: Any = None, constraints: Any = ()) -> cp.Problem:
        """The plain cvxpy problem, with all its rows. Solving it yourself skips the check.

        For an objective that takes several rounds, it is the first round's. Side problems that
        set its constants, such as a default penalty, are solved.
        """
        session = Session(whole=True)
        return Loop(self, self._objective(objective)[0], constraints, session)._build().problem()

    def explain(self, objective: Any = None, constraints: Any = ()) -> Explanation:
        """Describe the program that `solve` would state, without solving anything.

        Print the explanation, or let a notebook typeset it.
        """
        from irl_cvx.modeling.explanation import explain

        goal, notes = self._objective(objective)
        return explain(self, Loop(self, goal, constraints, Session(whole=True, skipped=[])), notes)

    def expression(self, term: Any) -> cp.Expression:
        """A term's value as a cvxpy expression of this model.

        Constraints on the term's own variables come along into any problem that uses it. Other
        restrictions that the term would bring, such as ``ExpertOptimal()``, do not.
        """
        loop = Loop(self, self._objective(term)[0], (), Session(whole=True))
        program = loop._program = Program(self, loop._state_of)
        root = program.expand(loop.objective)
        for _, node in root.leaves():
            if not node.term.is_one_program:
                raise InputError(
                    f"{node.term} takes several rounds, so it is no single expression."
                )
        if root.expression is None:
            raise InputError(f"{loop.objective} is a constraint, and has no value.")
        own = [
            constraint
            for node in program.nodes.values()
            for constraint in node.constraints
            if any(v is not self.weights and not self._is_values(v) for v in constraint.variables())
        ]
        if not own:
            return root.expression
        # A variable held at 0 carries the constraints into the problems that use the expression.
        is_nonneg = root.expression.is_nonneg()
        carrier = cp.Variable(
            nonneg=is_nonneg, nonpos=root.expression.is_nonpos() and not is_nonneg
        )
        self._own(carrier, Bare(carrier == 0), *map(Bare, own))
        return root.expression + carrier

    def _objective(self, objective: Any) -> tuple[Term, list[str]]:
        """The objective as a term, and a note if it was chosen here."""
        if objective is not None:
            return get_objective(objective) if isinstance(objective, str) else as_term(
                objective
            ), []
        name, parameters, reason = self.expert.default()
        return get_objective(name, **parameters), [f"Chose {name}, because {reason}."]


def _status(record: Mapping[str, Any]) -> str:
    name = next(key for key in ("log_likelihood", "margin", "objective") if key in record)
    return f"rounds, {name} {record[name]:.4g}"
