"""What row generation learned from one problem, for a similar one to start from."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.modeling.loop import Loop

_MOST_USED, _MOST_ROWS = 2, 80


class Precedent(NamedTuple):
    """An answer, and the rows that came nearest to deciding it. `kind` says what they count."""

    kind: str
    weights: Floats
    rows: Indices


class Precedents:
    """One method's view of the precedents that a solve shares with its side problems.

    Attributes
    ----------
    earlier : list of Precedent
        The latest of this kind, from before the method started.
    """

    def __init__(self, loop: Loop, kind: str) -> None:
        self._kind, self._shared = kind, _shared_by(loop)
        self.earlier = [each for each in self._shared.values() if each.kind == kind][-_MOST_USED:]

    @property
    def rows(self) -> Indices:
        return np.unique(np.concatenate([np.zeros(0, np.intp), *(p.rows for p in self.earlier)]))

    def keep(self, weights: Floats, slacks: Floats) -> None:
        """Make this the method's own precedent. A row that was not stated has infinite slack."""
        if weights.any():  # zero ties every row, which tells nothing
            stated = np.flatnonzero(np.isfinite(slacks))
            rows = stated[np.argsort(slacks[stated], kind="stable")[:_MOST_ROWS]]
            self._shared[self] = Precedent(self._kind, weights, rows)


def hand_to(loop: Loop, precedents: Iterable[Precedent]) -> None:
    """Give a solve, before it runs, precedents from others on the same model."""
    _shared_by(loop).update(enumerate(precedents))


def left_by(loop: Loop) -> list[Precedent]:
    """The precedents that a solve set itself."""
    return [each for key, each in _shared_by(loop).items() if isinstance(key, Precedents)]


def _shared_by(loop: Loop) -> dict[Hashable, Precedent]:
    shared: dict[Hashable, Precedent] = loop.memory.setdefault(Precedents, {})
    return shared
