"""Handing a model's programs to the solvers, with the check that their answers must pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp

from irl_cvx.errors import InfeasibleError, InputError, UnboundedError
from irl_cvx.mdp.arrays import require_number
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.program import Program
from irl_cvx.solving import registry
from irl_cvx.solving.backend import Structure
from irl_cvx.solving.dispatch import Claim, Runner

_DEFAULT_TOLERANCE = 1e-6
_DENSE_COLUMN = 20


@dataclass
class Dispatcher(Runner):
    """The solver, tolerance and clock that all rounds and side problems of one solve share."""

    tolerance: float = _DEFAULT_TOLERANCE
    # Who gave each round's weights, since a term may return an earlier round's.
    origins: dict[int, str] = field(default_factory=dict)

    @classmethod
    def configured(
        cls,
        solver: Any = None,
        tolerance: float | None = None,
        time_limit: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Dispatcher:
        """Check the options of `Model.solve`, and start the clock."""
        tolerance = _DEFAULT_TOLERANCE if tolerance is None else tolerance
        require_number("tolerance", tolerance, most=0.1, strict=True)
        if time_limit is not None:
            require_number("time_limit", time_limit, strict=True)
        if options and solver is None:
            raise InputError("solver_options belong to one solver: name it with solver=.")
        backend = None if solver is None else registry.find(solver)
        return cls(tolerance, backend, time_limit, options or {})

    def solve(
        self, program: Program, *, scale: float = 1.0, seconds: float | None = None
    ) -> Answer:
        """Maximise the program's objective, stated to the solver in units of `scale`."""

        def check(claim: Claim) -> Answer | str:
            answer = Answer(program, claim, scale, self.tolerance, self.origins)
            return answer.check() or answer

        problem, self.templates = program.problem(scale), program.model.templates
        try:
            answer: Answer = self.run(problem, _structure(program, problem), check, seconds)
        except UnboundedError:
            raise UnboundedError(
                f"{program.root.term} can grow without limit. {program.model.when_unbounded}"
            ) from None
        except InfeasibleError:
            raise InfeasibleError(program.model.when_infeasible) from None
        answer.record_origin()
        return answer


def _structure(program: Program, problem: cp.Problem) -> Structure:
    mdp, features = program.model.mdp, program.model.features
    sizes = [variable.size for variable in program.variables]
    # A variable with an entry per state puts the MDP's graph in the matrix.
    has_graph = mdp.has_table and max(sizes) >= mdp.n_states
    metrics = problem.size_metrics
    n_constraints = metrics.num_scalar_eq_constr + metrics.num_scalar_leq_constr
    return Structure(
        n_unknowns=sum(sizes),
        has_cones=not problem.is_qp(),
        has_graph=has_graph,
        fills_in=has_graph and mdp.fills_in,
        has_dense_columns=has_graph and features.matrix.nnz > _DENSE_COLUMN * features.n_features,
        n_rows=n_constraints + metrics.max_data_dimension,  # a hinge or a minimum brings rows too
    )
