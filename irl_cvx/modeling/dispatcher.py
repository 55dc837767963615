"""Solving one program: by one call of the solvers, or by as many as its envelopes need."""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, SolverError, UnboundedError
from irl_cvx.mdp.arrays import largest
from irl_cvx.mdp.limits import FEW_ENTRIES, FEW_WEIGHTS
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.envelope import Envelope
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.terms import Bare
from irl_cvx.solving.backend import Structure
from irl_cvx.solving.dispatch import Claim, Runner

_WIDTHS = (1.0, 1e3, 1e6, 1e9)
_GAP_IN_A_BOX = 0.01  # the box is only there to find the cuts that bound the program


def solve(
    program: Program,
    runner: Runner,
    *,
    scale: float = 1.0,
    seconds: float | None = None,
    gap: float = 0.0,
    on_cut: Callable[[], None] = lambda: None,
) -> Answer:
    """A checked answer to the true program, whose objective solvers get in units of `scale`.

    Cuts are added until an answer breaks no constraint, and its true value meets the relaxation's
    to within the tolerance, or within `gap` if that is more. A relaxation may be unbounded only
    for want of cuts, so it is then solved in ever wider boxes, which show the missing ones. The
    last program never has a box.
    """
    envelopes, box = list(program.envelopes.values()), list[cp.Constraint]()
    widths, search, is_box_empty = list(_WIDTHS), _Search(program), False
    far = _box(program, _WIDTHS[2])
    while True:
        try:
            answer = _solve_relaxed(program, runner, box, scale, seconds)
            was_boxed = len(widths) < len(_WIDTHS)
            if not was_boxed and any(answer.evaluate(side.expr).max() > 0 for side in far):
                raise UnboundedError  # or as good as: cuts from so far out would swamp the others
        except UnboundedError as error:
            if is_box_empty and not widths:
                raise SolverError("The constraints need huge weights. Rescale them.") from error
            if box or not (envelopes and widths):
                raise
            box, search = _box(program, widths.pop(0)), _Search(program)
            continue
        except InfeasibleError:
            if not box:
                raise
            box, is_box_empty = [], True
            continue
        except SolverError:
            runner.check_clock()
            if any([envelope.loosen() for envelope in envelopes]):  # noqa: C419 (each is asked)
                continue
            if len(widths) >= len(_WIDTHS) - 1 or not box:
                raise
            box, widths = [], []
            continue
        if not envelopes:
            return answer
        bound, is_box_empty = answer.value, False
        if search.settles(answer, max(gap, _GAP_IN_A_BOX * bool(box))):
            if not box:
                program.loop.memory[Envelope] = answer.point
                return answer
            box, search = [], _Search(program)
        runner.progress = f"Its cuts had bounded the objective by {bound:.6g}."
        on_cut()


class _Search:
    """The lowest bound that the relaxations have given, and the best true answer so far."""

    def __init__(self, program: Program) -> None:
        self.program, self.lowest = program, np.inf
        self.best: list[Answer] = []
        self.can_mix = not any(
            v.attributes["boolean"] or v.attributes["integer"] for v in program.variables
        )

    def settles(self, answer: Answer, gap: float) -> bool:
        """Whether an answer has become one of the true program. If not, cuts now exclude it."""
        if not self._is_inside(answer):
            return False
        point, bound, envelopes = answer.point, answer.value, self.program.envelopes.values()
        # Dropping idle cuts could cycle, unless one of the two values has moved since.
        has_fallen = bound < self.lowest - answer.tolerance * max(abs(bound), answer.unit) / 100
        may_drop, self.lowest, via = has_fallen, min(self.lowest, bound), None
        broken = [e.tighten(point, may_drop=may_drop) for e in envelopes if e.bound is None]
        if not any(broken):
            if answer.restore(point, gap) is None:
                return True
            tried = [answer.true_at(point)]
            if self.best and self.can_mix and not has_fallen:
                # On a flat bound the answers jump between far corners, which teach little.
                via = {key: (x + self.best[0].point[key]) / 2 for key, x in point.items()}
                tried.append(answer.true_at(via))
            best = max(self.best + tried, key=lambda each: each.value)
            may_drop, self.best = may_drop or best in tried, [best]
            if best is not tried[0] and answer.restore(best.point, gap) is None:
                return True
        loose = [
            e.tighten(point, may_drop=may_drop, via=via) for e in envelopes if e.bound is not None
        ]
        if any(broken + loose):
            return False
        if flaw := answer.restore(point, None):
            raise SolverError(f"On the true expressions, {answer.solver}'s answer fails: {flaw}.")
        return True

    def _is_inside(self, answer: Answer) -> bool:
        """Whether every oracle exists at an answer. If not, a row now cuts it off."""
        for atom, rows in self.program.region.items():
            assert atom.oracle.outside is not None
            if (row := atom.oracle.outside(answer.evaluate(atom.args[0]))) is not None:
                row = row / largest(row)
                if any(np.allclose(row, other, rtol=1e-12, atol=0) for other in rows):
                    raise SolverError(
                        f"{answer.solver}'s answer lies just outside the region where {atom} "
                        "exists. Try another solver."
                    )
                self.program.loop.memory[atom] = [*rows, row]
                return False
        return True


def _box(program: Program, width: float) -> list[cp.Constraint]:
    model, box = program.model, []
    held = {v.id: v for each in program.envelopes.values() for v in each.tape.variables}
    for variable in held.values():
        # In their features' units, or the box's largest side would set the unit of every row.
        sizes = model.features.sizes if variable is model.unknown else 0.01
        box += [cp.multiply(side * sizes, variable) <= width for side in (1, -1)]
    return box


def _solve_relaxed(
    program: Program,
    runner: Runner,
    box: Sequence[cp.Constraint],
    scale: float,
    seconds: float | None,
) -> Answer:
    owned = program.relaxed() + [(Bare(each), each) for each in box]
    objective = program.objective if scale == 1 else program.objective / scale
    problem = cp.Problem(cp.Maximize(objective), [each for _, each in owned])

    def check(claim: Claim) -> Answer | str:
        answer = Answer.claimed(program, owned, claim, scale, runner.tolerance)
        return answer.check() or answer

    try:
        return runner.run(problem, _structure(program), check, seconds, scale)
    except UnboundedError:
        raise UnboundedError(
            f"{program.root.term} can grow without limit. {program.model.when_unbounded}"
        ) from None
    except InfeasibleError:
        raise InfeasibleError(program.model.when_infeasible) from None


def _structure(program: Program) -> Structure:
    mdp, features = program.model.mdp, program.model.features
    # A variable with an entry per state puts the MDP's graph in the matrix.
    own = (v.size for v in program.variables if v.id not in program.loop.envelopes)
    has_graph = mdp.has_table and max(own) >= mdp.n_states
    return Structure(
        has_graph=has_graph,
        fills_in=mdp.fills_in if has_graph else features.n_features > FEW_WEIGHTS,
        has_dense_columns=has_graph and features.matrix.nnz > FEW_ENTRIES * features.n_features,
    )
