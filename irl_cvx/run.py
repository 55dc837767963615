"""One solve, step by step, for tools that need more than its result."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from irl_cvx.evidence.expert import Default
from irl_cvx.modeling import conclusion
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.dispatcher import Dispatcher
from irl_cvx.modeling.loop import Loop, Session
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.program import Node, Program
from irl_cvx.modeling.registry import get_objective
from irl_cvx.modeling.terms import Running
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.result import Result

AnyMethod = TypeVar("AnyMethod", bound=Method)


def default_objective(model: Vocabulary) -> Default:
    """The objective that all the parts agree on, or else the likelihood, which each can give."""
    first, *others = (part.default() for part in model.parts)
    if all(other.name == first.name != "likelihood" for other in others):
        return first
    return Default("likelihood", {"penalty": "auto"}, "it weighs all of the evidence together")


class Posed(Loop):
    """A problem posed to a model of any kind. `solve` is ``run.result(run.run())``.

    Parameters
    ----------
    model : Model
    objective, constraints, solver, time_limit, tolerance, solver_options
        As for `Model.solve`.
    whole : bool
        Whether methods state all their rows at once.
    relaxed : bool
        Whether the states where the expert was not seen stay relaxed, for an outer bound.
    dry : bool
        Whether side problems are listed in `skipped`, and answered by placeholders.

    Attributes
    ----------
    dispatcher : Dispatcher
        Has the ``attempts`` of solvers so far, and the seconds ``elapsed``.
    notes : list of str
        Says which objective was chosen, if none was given.
    """

    def __init__(
        self,
        model: Any,
        objective: Any = None,
        constraints: Any = (),
        *,
        solver: Any = None,
        time_limit: float | None = None,
        tolerance: float | None = None,
        solver_options: Mapping[str, Any] | None = None,
        whole: bool = False,
        relaxed: bool = False,
        dry: bool = False,
    ) -> None:
        self.model, self.notes, self.skipped = model, [], list[Loop]()
        self.dispatcher = Dispatcher.configured(solver, tolerance, time_limit, solver_options)
        if objective is None:
            name, parameters, reason = self._default()
            objective = get_objective(name, **parameters)
            self.notes.append(f"Chose {name}, because {reason}.")
        objective = get_objective(objective) if isinstance(objective, str) else objective
        skipped = self.skipped if dry else None
        session = Session(self.dispatcher, whole=whole, relaxed=relaxed, skipped=skipped)
        super().__init__(model, objective, constraints, session)

    def _default(self) -> Default:
        raise NotImplementedError

    def on_round(self, listener: Callable[[Loop], None]) -> None:
        """Have a function called after each round, those of side problems included."""
        self._session.on_round = listener

    def expand(self) -> Node:
        """Build the objective alone, into `program`, without checking its curvature."""
        self.program = Program(self.model, self._state_of)
        self.program.root = self.program.expand(self.objective)
        return self.program.root

    def first_round(self, seconds: float | None = None) -> Answer:
        """Solve the first round only, which leaves relaxed whatever is not convex."""
        return self.dispatcher.solve(self.build(), seconds=seconds)

    def methods(self, kind: type[AnyMethod]) -> list[AnyMethod]:
        """The running methods of a class, in what has been built."""
        nodes = (node for node in self.program.nodes.values() if isinstance(node.term, Running))
        return [node.state.method for node in nodes if isinstance(node.state.method, kind)]

    def is_best(self, answer: Answer) -> bool:
        """Whether no choice that is not convex may have kept the answer from being the best."""
        committed = (node for node in self.program.nodes.values() if node.term.commits)
        return not any(conclusion.report_of(self.program, n, answer).is_local for n in committed)

    def result(self, answer: Answer) -> Any:
        """Gather the reports, and certify the answer."""
        raise NotImplementedError

    def _outcome(
        self, findings: conclusion.Findings, answer: Answer, doubts: list[Warning], began: float
    ) -> dict[str, Any]:
        """The fields that all results share, but for the policy and its check, which `began`."""
        clock, mdp = self.dispatcher, self.model.mdp
        return {
            "value": findings.value,
            "terms": findings.terms,
            "objective": str(self.objective),
            "constraints": tuple(str(constraint) for constraint in self.constraints),
            "solver": answer.solver,
            "optimality": "local" if any(each.is_local for each in findings.reports) else "global",
            "history": tuple(self.history),
            "attempts": tuple(clock.attempts),
            "details": findings.merged("details"),
            "timings": {
                "compile": sum(attempt.compile_seconds for attempt in clock.attempts),
                "solve": sum(attempt.solve_seconds for attempt in clock.attempts),
                "certificate": clock.elapsed - began,
                "total": clock.elapsed,
            },
            "headline": tuple(findings.lines("headline")),
            "notes": (*self.notes, *findings.lines("notes"), *mdp.notes, *map(str, doubts)),
            "available": mdp.available,
            "state_labels": mdp.state_labels,
            "action_labels": mdp.action_labels,
            "grid": mdp.grid,
        }


class Run(Posed):
    """A problem posed to a `Model`, whose `solve` is ``run.result(run.run())``.

    It takes the model, and what `Model.solve` does but for ``progress``. With ``whole``, methods
    state all their rows at once. With ``relaxed``, the states where the expert was not seen stay
    relaxed, for an outer bound. With ``dry``, side problems are only listed, in ``skipped``.
    """

    model: Vocabulary

    def _default(self) -> Default:
        return default_objective(self.model)

    def result(self, answer: Answer, *, due: list[Warning] | None = None) -> Result:
        """Gather the reports and certify the reward. Warnings are given, or added to `due`."""
        model, clock, mdp = self.model, self.dispatcher, self.model.mdp
        findings, began_check = conclusion.gather(self.program, answer), clock.elapsed
        weights = answer.evaluate(model.weights)
        policy, certificate = conclusion.certify(model, weights, findings, self.tolerance)
        doubts = findings.lines("warnings")
        if certificate.degenerate:
            doubts.append(conclusion.degenerate_warning(model, weights, findings))
        for warning in doubts:
            if due is None:
                warnings.warn(warning, stacklevel=3)
            else:
                due.append(warning)
        return Result(
            reward=model.features.reward(weights),
            weights=weights,
            policy=policy,
            certificate=certificate,
            expert_counts=mdp.spread(model.counts),
            _feature_names=None if model.features.is_free else model.features.names,
            fingerprint=model.fingerprint,
            **self._outcome(findings, answer, doubts, began_check),
        )
