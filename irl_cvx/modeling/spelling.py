"""What a problem says, however it is spelt.

``T``, ``1 * T``, ``T + 0 * L1()`` and ``lambda model: T`` have the same parts, and so have a bare
constraint and a function that returns it.
"""

from collections.abc import Hashable, Iterator
from typing import Any

from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import (
    Bare,
    Comparison,
    Piece,
    Running,
    Sum,
    Term,
    as_term,
    identity,
    split,
)


class Formulations:
    """What each term of one solve states. A term is asked once, so its variables stay the same."""

    def __init__(self) -> None:
        self._stated: dict[Hashable, tuple[Term, Piece]] = {}

    def of(self, term: Term, model: Any) -> Piece:
        key = identity(term)
        if key not in self._stated:
            piece = term.formulate(model)
            self._stated[key] = term, piece  # holding the term keeps the ids in its key alive
            value, constraints = split(piece)
            for method in _methods([value, *constraints]):
                method.owner = term if method.owner is None else method.owner
        return self._stated[key][1]

    def parts(self, term: Term, model: Any, weight: float = 1.0) -> Iterator[tuple[float, Term]]:
        """The plain expressions, constraints and methods behind a term, with their weights."""
        if isinstance(term, Sum):
            for factor, part in term.parts:
                yield from self.parts(part, model, weight * factor) if factor else ()
        elif _is_a_formula(term):
            value, constraints = split(self.of(term, model))
            for item in (value, *constraints):
                if not isinstance(item, Report | str | None):
                    yield from self.parts(as_term(item), model, weight)
        elif not (isinstance(term, Bare) and isinstance(term.content, float)):
            yield weight, term

    def involves(self, whole: Term, part: Term, model: Any) -> bool:
        """Whether a part stands in a term, or on a side of a comparison in it."""
        for _, term in self.parts(whole, model):
            sides = (term.left, term.right) if isinstance(term, Comparison) else ()
            if identity(term) == identity(part) or any(
                self.involves(side, part, model) for side in sides
            ):
                return True
        return False


def _is_a_formula(term: Term) -> bool:
    hooks = ("start", "build", "refine")
    return all(getattr(type(term), hook) is getattr(Term, hook) for hook in hooks)


def _methods(items: list[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, Sum):
            yield from _methods([part for _, part in item.parts])
        elif isinstance(item, Comparison):
            yield from _methods([item.left, item.right])
        elif isinstance(item, Running):
            yield item.method
        elif hasattr(item, "owner"):
            yield item
