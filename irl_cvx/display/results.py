"""A result as text, as HTML and as a table."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_cvx.mdp.arrays import Floats, largest

if TYPE_CHECKING:
    import pandas as pd

Rows = list[tuple[str, str]]

MOST_ROWS = 60  # of a printed table, as in pandas
_MOST_WEIGHTS = 12


def by_feature(title: str, names: Any, weights: Floats) -> tuple[str, Rows]:
    """A title, and the numbers worth showing: all of a few, or the largest of many."""
    shown = np.where(np.abs(weights) > 1e-7 * largest(weights), weights, 0.0)
    chosen = np.arange(len(weights))
    if len(weights) > _MOST_WEIGHTS:
        n_nonzero = int(np.count_nonzero(shown))
        chosen = np.argsort(-np.abs(shown), kind="stable")[: min(n_nonzero, 6)]
        title += f" ({n_nonzero:,} of {len(weights):,} are not zero"
        title += "; the largest)" if len(chosen) < n_nonzero else ")"
    return title, [(str(names[int(i)]), f"{shown[i]: .6g}") for i in chosen]


def as_text(
    verdict: list[str], facts: Rows, title: str, weights: Rows, notes: Sequence[str]
) -> str:
    width = max((len(name) for name, _ in weights), default=0)
    lines = verdict + [f"  {key:<11}{text}" for key, text in facts]
    lines += [f"  {title}", *(f"    {name:<{width}} {text}" for name, text in weights)]
    return "\n".join(printable(line) for line in (*lines, *notes))


def printable(line: str) -> str:
    """Labels come from users' files, and must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def as_html(
    verdict: list[str], facts: Rows, title: str, weights: Rows, notes: Sequence[str]
) -> str:
    def table(rows: Rows) -> str:
        cells = (f"<tr><th>{html.escape(a)}</th><td>{html.escape(b)}</td></tr>" for a, b in rows)
        return f"<table>{''.join(cells)}</table>"

    lead = html.escape(" ".join(verdict))
    closing = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    body = f"<p><strong>{lead}</strong></p>{table(facts)}<p>{title}</p>{table(weights)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}{closing}</div>'


def by_pair(states: Any, actions: Any, shown: Any, tables: dict[str, Floats]) -> pd.DataFrame:
    """A row for each non-zero entry of `shown`, of shape (S, A), or (T, S, A) under a horizon."""
    import pandas as pd

    where = np.nonzero(shown)
    columns = {"time": where[0]} if len(where) == 3 else {}
    for name, labels, positions in (("state", states, where[-2]), ("action", actions, where[-1])):
        columns[name] = pd.Index(list(labels), tupleize_cols=False)[positions]
    return pd.DataFrame(columns | {name: table[where] for name, table in tables.items()})
