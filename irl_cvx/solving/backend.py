"""The record that says what a solver takes, and how it is configured."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

LP, QP, SOCP, EXPONENTIAL = "LP", "QP", "second-order cone", "exponential cone"
OTHER_CONE, MILP, OTHER_INTEGER = "other cone", "mixed-integer LP", "mixed-integer convex"

FEW_UNKNOWNS = 1024  # even a dense factor of so many costs next to nothing


@dataclass(frozen=True)
class Structure:
    """What is known about the cost of factorising a program. The caller tells of its graph.

    Attributes
    ----------
    n_unknowns : int
    has_cones : bool
        Whether it is beyond a QP.
    has_graph : bool
        Whether a large sparse graph is in the matrix.
    fills_in : bool
        Whether that graph makes the factor close to dense.
    has_dense_columns : bool
        Whether some unknowns each meet many of the graph's rows.
    n_rows : int
        How many constraints the solver will see.
    has_integers : bool
    """

    n_unknowns: int = 0
    has_cones: bool = False
    has_graph: bool = False
    fills_in: bool = False
    has_dense_columns: bool = False
    n_rows: int = 0
    has_integers: bool = False


@dataclass(frozen=True, eq=False)
class Backend:
    """How to run one solver. Register it in the entry-point group ``irl_cvx.solvers``.

    Only `solver` is required. Its answers get the same checks whatever the record says.

    Parameters
    ----------
    solver : str or cvxpy Solver
        The name that cvxpy knows it by, or an instance of a custom solver.
    takes : tuple of str, optional
        The classes of problem, as in `available_solvers`. By default, cvxpy is asked.
    tolerances, gap_tolerances : tuple of str
        The options that are set to a hundredth of the check's tolerance. Those for the duality
        gap are first tried a hundred times finer on a small problem.
    finest : float
        The smallest value that those options accept.
    time_limit : str, optional
        The option that takes seconds. Without one, a small program is solved to its end.
    attempts : sequence of (float, mapping)
        Settings to try in turn: a factor on the tolerances, and other options.
    tune : callable, optional
        ``tune(structure, attempt)`` gives further options, from the program's structure.
    nest : str, optional
        The keyword under which cvxpy wants all of this solver's options.
    ranks : mapping of str to float
        Its place, lowest first, when no solver is named, for each shape of program that it is to
        be tried on: ``"lp"`` and ``"qp"`` without a graph, ``"sparse"`` and ``"dense"`` with one,
        ``"cones"``, ``"sparse cones"`` and ``"integer"``.
    fails_fast : bool
        Whether, when ranked first, it gets all its attempts before another solver gets one.
    fails_slowly : bool
        Whether it waits until the others have had all theirs, as a first-order method should.
    was_interrupted : callable, optional
        For a solver that takes over Ctrl-C while it runs: tells from its raw output if one came.
    misses_interrupts : bool
        Whether it may also forget one, as while it sets up.
    install_hint : str
        What to tell a user who names it when it is not installed.
    """

    solver: Any
    _: KW_ONLY
    takes: tuple[str, ...] | None = None
    tolerances: tuple[str, ...] = ()
    gap_tolerances: tuple[str, ...] = ()
    finest: float = 1e-13
    time_limit: str | None = None
    attempts: Sequence[tuple[float, Mapping[str, Any]]] = ((1, {}),)
    tune: Callable[[Structure, int], Mapping[str, Any]] | None = None
    nest: str | None = None
    ranks: Mapping[str, float] = field(default_factory=dict)
    fails_fast: bool = False
    fails_slowly: bool = False
    was_interrupted: Callable[[Any], bool] | None = None
    misses_interrupts: bool = False
    install_hint: str = ""

    @property
    def name(self) -> str:
        """The solver's name, in capitals."""
        return str(self.solver if isinstance(self.solver, str) else self.solver.name()).upper()

    def options(
        self,
        attempt: int,
        tolerance: float,
        seconds: float | None,
        structure: Structure,
        overrides: Mapping[str, Any],
    ) -> dict[str, Any]:
        """The solver's options, as cvxpy takes them. The user's `overrides` win."""
        factor, extra = self.attempts[attempt]
        asked = tolerance * factor / 100
        # One more step costs nothing on a small problem, and clears the dust from zero entries.
        gap = asked / 100 if attempt == 0 and structure.n_unknowns <= FEW_UNKNOWNS else asked
        chosen: dict[str, Any] = {
            **dict.fromkeys(self.tolerances, max(asked, self.finest)),
            **dict.fromkeys(self.gap_tolerances, max(gap, self.finest)),
            **extra,
            **({self.time_limit: float(seconds)} if self.time_limit and seconds else {}),
            **(self.tune(structure, attempt) if self.tune else {}),
            **overrides,
        }
        if self.nest is None:
            return chosen
        chosen.update(chosen.pop(self.nest, {}))
        return {self.nest: chosen}
