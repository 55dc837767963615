"""How an expression of computed quantities reaches a solver: whole, or by rows and tangents.

This is the one place that decides, from the expression's form and size.
"""

from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Indices, largest
from irl_cvx.modeling.derivatives import Tape, is_euclidean, jacobians_of, obstacle_in
from irl_cvx.modeling.envelope import CUTS_PER_ROUND, Envelope
from irl_cvx.modeling.oracles import Computed, computed_in, methods_in, subexpressions
from irl_cvx.modeling.terms import brief
from irl_cvx.solving.internals import Equality, Inequality
from irl_cvx.tolerances import NOISE

_FEWEST_ROWS_WORTH_ROUNDS = 1500
_NO_SLOPES = "tangents need few features, and an expert who was seen in every state"


class _Made(NamedTuple):
    written: Any  # held, so that its id stays its own
    numbers: list[bytes]
    stated: Any
    notes: list[tuple[Any, str]]


def stated(program: Any, item: Any) -> Any:
    """An expression or a constraint in what a solver can take. A constraint keeps its id.

    What is made stays in the loop's memory, so that rounds and side problems share their cuts.
    """
    if not computed_in(item):
        return item
    if methods_in(item):  # their part changes from round to round
        if isinstance(item, Computed) and item.oracle.method is not None:
            return stated(program, program.expression(item.oracle.method))
        return _by_arguments(program, item)
    # Tangents and explicit rows hold the values that the Parameters had.
    numbers = [np.asarray(parameter.value).tobytes() for parameter in item.parameters()]
    made, key, n_notes = program.loop.memory, (id(item), program.lazy), len(program.notes)
    if key not in made or made[key].numbers != numbers:
        is_constraint = isinstance(item, cp.Constraint)
        form = _constraint(program, item) if is_constraint else _expression(program, item)
        made[key] = _Made(item, numbers, form, program.notes[n_notes:])
    program.notes[n_notes:] = made[key].notes
    return made[key].stated


def explained(program: Any) -> list[str]:
    """A program's notes as sentences, each once."""
    return list(dict.fromkeys(f"{brief(item)} {how}." for item, how in program.notes))


def _by_arguments(program: Any, item: Any) -> Any:
    return item.copy([stated(program, argument) for argument in item.args])


def _constraint(program: Any, constraint: Any) -> Any:
    known = program.loop.envelopes.get(constraint.id)
    if known is not None and known.bound is not None:  # one of `_epigraph`'s, in a side problem
        return constraint
    is_rows = isinstance(constraint, Inequality | Equality)
    if not (is_rows and _is_spread(program, constraint.expr) and _can_cut(program, constraint)):
        return _by_arguments(program, constraint)
    excess = constraint.expr
    if isinstance(constraint, Equality):
        excess = cp.hstack([excess.flatten("F"), -excess.flatten("F")])
    program.notes.append((constraint, "gets its rows as they are broken"))
    return _enveloped(program, constraint, excess, None).constraint


def _expression(program: Any, expression: Any) -> Any:
    if _is_explicit(program, expression):
        return _explicit(expression)
    is_reduction = expression.size == 1 and any(map(partial(_is_spread, program), expression.args))
    if is_reduction and _can_cut(program, expression):
        if (reduced := _reduced(program, expression)) is not None:
            program.notes.append((expression, "is stated by tangents, which are added as needed"))
            return reduced.reshape(expression.shape, "F") if expression.shape else reduced
        why = f"{type(expression).__name__} does not split into parts"
        program.notes.append((expression, f"is stated whole, since {why}"))
    if not isinstance(expression, Computed):
        return _by_arguments(program, expression)
    if expression.oracle.whole is None:
        program.notes.append((expression, "has each entry held by its own tangents"))
        return _epigraph(program, expression.flatten("F")).reshape(expression.shape, "F")
    if program.lazy is None and not _is_lazy(program, expression):
        why = "it has few rows" if expression.oracle.slopes else _NO_SLOPES
        program.notes.append((expression, f"is stated whole, since {why}"))
    return stated(program, expression.oracle.whole())


def _is_lazy(program: Any, atom: Computed) -> bool:
    if atom.oracle.slopes is None or atom.oracle.whole is None:
        return atom.oracle.slopes is not None
    n_rows = max(atom.size, atom.oracle.n_rows)
    is_large = n_rows >= max(_FEWEST_ROWS_WORTH_ROUNDS, 8 * atom.args[0].size)
    return is_large if program.lazy is None else program.lazy


def _is_explicit(program: Any, expression: Any) -> bool:
    """Whether it is a few linear rows in the weights."""
    if expression.size > (1 if program.lazy else CUTS_PER_ROUND) or not expression.is_affine():
        return False
    return all(map(partial(_is_lazy, program), computed_in(expression)))


def _is_spread(program: Any, expression: Any) -> bool:
    """Whether many lazy entries reach it, and not through a number or a few linear rows."""
    if expression.size == 1 or not computed_in(expression) or _is_explicit(program, expression):
        return False
    if isinstance(expression, Computed):
        return _is_lazy(program, expression)
    return any(map(partial(_is_spread, program), expression.args))


def _can_cut(program: Any, item: Any) -> bool:
    """Whether tangents can stand for it. If not, the notes say why."""
    atoms, obstacle = computed_in(item), ""
    most = max(CUTS_PER_ROUND, *(atom.args[0].size for atom in atoms))
    for node in subexpressions(getattr(item, "expr", item)):
        if isinstance(node, cp.Variable):
            obstacle = f"{node} is a variable for each row" if node.size > most else obstacle
        elif isinstance(node, Computed):
            obstacle = obstacle if node.oracle.slopes else _NO_SLOPES
        elif not node.is_atom_affine():
            obstacle = obstacle or obstacle_in(node)
    if obstacle:
        program.notes.append((item, f"is stated whole, since {obstacle}"))
    return not obstacle


def _explicit(expression: Any) -> cp.Expression:
    tape = Tape(expression)
    offsets = tape.at({variable.id: np.zeros(variable.shape) for variable in tape.variables})
    rows = tape.times(tape.slopes(np.arange(expression.size)))
    return (rows + offsets if offsets.any() else rows).reshape(expression.shape, "F")


def _reduced(program: Any, reduction: Any) -> Any:
    """One number from very many, as the same function of bundles of neighbouring entries.

    Each bundle stands under tangents. It is None for a function that does not split so.
    """
    inner, *others = (argument for argument in reduction.args if argument.variables())
    if others:
        return None
    entries = inner if inner.ndim == 1 else inner.flatten("F")
    if reduction.is_atom_affine():
        return cp.sum(_epigraph(program, _bundled_prices(reduction) @ entries))
    if isinstance(reduction, cp.max | cp.min):
        sign = 1 if isinstance(reduction, cp.max) else -1
        return sign * _epigraph(program, sign * entries, is_largest=True)
    if isinstance(reduction, cp.log_sum_exp) or is_euclidean(reduction):
        atom = cp.norm if is_euclidean(reduction) else cp.log_sum_exp
        sizes = np.bincount(_bundles(entries.size))
        return atom(_epigraph(program, by_runs(atom, entries, sizes)))
    if isinstance(reduction, cp.sum_largest):
        level = cp.Variable()
        return stated(program, reduction.k * level + cp.sum(cp.pos(entries - level)))
    if isinstance(reduction, cp.quad_over_lin):
        return stated(program, cp.sum(cp.square(entries))) / reduction.args[1]
    if isinstance(reduction, cp.norm1 | cp.norm_inf):
        total = cp.sum if isinstance(reduction, cp.norm1) else cp.max
        return stated(program, total(cp.abs(entries)))
    return None


def _epigraph(program: Any, function: Any, *, is_largest: bool = False) -> Any:
    """A variable that stands for a convex or a concave vector, or for its largest entry."""
    if not function.is_convex():
        return -_epigraph(program, -function)
    bound = cp.Variable(() if is_largest else function.size, nonneg=function.is_nonneg())
    program.loop.envelopes[bound.id] = _enveloped(program, function <= bound, function, bound)
    return bound


def _enveloped(program: Any, constraint: Any, function: Any, bound: cp.Variable | None) -> Envelope:
    """Its first cuts are taken at the last answer, or at 0, where every cone has its function."""
    loop, has_cone = program.loop, any(atom.oracle.outside for atom in computed_in(function))
    start = {} if has_cone else loop.memory.get(Envelope, {})
    envelope = Envelope(constraint, function, bound, start, loop.tolerance)
    loop.envelopes[constraint.id] = envelope
    return envelope


def by_runs(atom: Any, entries: cp.Expression, sizes: Indices) -> cp.Expression:
    """An atom such as `cvxpy.min` of each run of entries, with one for each distinct length."""
    starts, reduced = np.cumsum(sizes) - sizes, []
    for size in np.unique(sizes):
        rows = (starts[sizes == size, None] + np.arange(size)).ravel()
        chosen = entries if len(rows) == entries.size else entries[rows]
        reduced.append(atom(cp.reshape(chosen, (len(rows) // size, size), order="C"), axis=1))
    if len(reduced) == 1:
        return reduced[0]
    return cp.hstack(reduced)[np.argsort(np.argsort(sizes, kind="stable"))]


def _bundles(n_entries: int) -> Indices:
    """Entries with neighbouring numbers tend to be alike, which makes their tangents tight."""
    return np.arange(n_entries) * min(CUTS_PER_ROUND, n_entries) // max(n_entries, 1)


def _bundled_prices(linear: Any) -> Any:
    """The matrix that splits ``prices @ entries`` into a sum for each bundle."""
    zeros = [np.zeros(argument.shape) for argument in linear.args]
    (row,) = (each for each in jacobians_of(linear, zeros) if each is not None)
    prices = row.toarray()[0]
    used = np.flatnonzero(np.abs(prices) > NOISE * largest(prices))
    bundles = _bundles(len(used))
    return sp.csr_array((prices[used], (bundles, used)), (bundles.max(initial=0) + 1, len(prices)))
