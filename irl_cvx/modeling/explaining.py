"""Reading an explanation off a program that has been built and not solved."""

from __future__ import annotations

from typing import TYPE_CHECKING

from irl_cvx.display.explanation import Entry, Explanation
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.needs import refusal
from irl_cvx.modeling.program import Node
from irl_cvx.modeling.statement import explained
from irl_cvx.modeling.terms import Bare, Comparison, Function, Term, headline_of
from irl_cvx.solving import choice

if TYPE_CHECKING:
    import pandas as pd

_MOST_MATRIX_ROWS = 100
_MOST_MATRIX_COLUMNS = 30


def explain(run: Loop, solving: Loop) -> Explanation:
    """Describe the first round of a dry loop that is whole, and how another one states it."""
    program = run.build()
    problem, nodes = program.problem(), list(program.nodes.values())
    weights = dict.fromkeys(nodes, 0.0)
    for weight, node in program.root.descendants():
        weights[node] += weight
    terms = [_term_entry(node, weights[node]) for node in nodes if node.is_a_value]
    constraints = [_constraint_entry(node) for node in nodes if node.constraints]
    notes = [*run.notes, *explained(solving.build())]
    if skipped := run.skipped:
        sides = "; ".join(
            f"maximise {side.objective} subject to {', '.join(map(str, side.constraints))}"
            for side in skipped
        )
        notes.append(f"Solved first, to set numbers shown here as placeholders: {sides}.")
    if looping := {str(node.term): None for node in nodes if not node.term.is_one_program}:
        notes.append(
            f"This is the first round. {', '.join(looping)} may change it and solve again."
        )
    return Explanation(
        objective=str(run.objective),
        variables={variable.name(): variable.shape for variable in program.variables},
        terms=tuple(terms),
        constraints=tuple(constraints),
        problem_class=choice.problem_class(problem),
        solvers=tuple(choice.solvers_for(problem)),
        notes=tuple(notes),
        matrix=_matrix(run),
    )


def _term_entry(node: Node, weight: float) -> Entry:
    assert node.expression is not None
    curvature = node.expression.curvature.lower()
    return _entry(node.term, f"{curvature}, weight {weight:g}" if weight else curvature)


def _constraint_entry(node: Node) -> Entry:
    n_rows = sum(constraint.size for constraint in node.constraints)
    size = f"{n_rows:,} row{'s' * (n_rows != 1)}"
    if node.expression is not None:
        return Entry(str(node.term), size, "", "", "The rows of that term's formula.", "")
    return _entry(node.term, size)


def _entry(term: Term, size: str) -> Entry:
    """A docstring that opens with a formula in double backquotes and a colon supplies both."""
    if isinstance(term, Method) and term.owner is not None:
        term = term.owner
    documented = term.function if isinstance(term, Function) else type(term)
    docstring = "" if isinstance(term, Bare | Comparison) else documented.__doc__ or ""
    formula, meaning = headline_of(docstring)
    return Entry(str(term), size, term.formula or formula, term.latex, meaning, term.source)


def _matrix(run: Loop) -> pd.DataFrame | None:
    """The margins' dense rows, if they are few and the problem speaks of margins or values."""
    model, mdp = run.model, run.model.mdp
    if refusal(model, "linear margins", "") is not None:
        return None
    rivals = model.rivals
    if not 0 < len(rivals) <= _MOST_MATRIX_ROWS or model.features.n_features > _MOST_MATRIX_COLUMNS:
        return None
    if not (run.uses(model.margins) or any(v.name() == "values" for v in run.program.variables)):
        return None
    import pandas as pd

    unit = mdp.discount if model.features.on_states and mdp.discount else 1.0
    states = [mdp.state_labels[state] for state in rivals.state]
    actions = [mdp.action_labels[action] if action >= 0 else None for action in rivals.action]
    index = pd.MultiIndex.from_arrays([states, actions], names=["state", "rival"])
    columns = pd.Index(list(model.features.names), tupleize_cols=False)
    return pd.DataFrame(model.margin_matrix() / unit, index=index, columns=columns)
