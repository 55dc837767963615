"""Showing a small table as text, in a notebook and as a DataFrame."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from irl_cvx.display.results import MOST_ROWS, printable
from irl_cvx.tables.markup import number_text

if TYPE_CHECKING:
    import pandas as pd


class Tabular(ABC):
    """A column of labels, columns of numbers, and a caption."""

    caption: str
    _has_users_headings = False  # which are printed with their underscores

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """Each heading, with its cells."""

    def to_frame(self) -> pd.DataFrame:
        """The whole table, at full precision."""
        import pandas as pd

        return pd.DataFrame(
            {  # a gap would turn integers into floats
                name: pd.Series(cells, dtype=object) if any(c is None for c in cells) else cells
                for name, cells in self._columns().items()
            }
        )

    def _rows(self) -> list[list[str]]:
        columns = self._columns()
        rows = list(zip(*columns.values(), strict=True))
        shown = rows if len(rows) <= MOST_ROWS else rows[: MOST_ROWS // 3]
        body = [[printable(str(label)), *map(_cell, numbers)] for label, *numbers in shown]
        if hidden := len(rows) - len(shown):
            body.append([f"and {hidden:,} more", *["..."] * (len(columns) - 1)])
        head = (name if self._has_users_headings else name.replace("_", " ") for name in columns)
        return [list(map(printable, head)), *body]

    def __repr__(self) -> str:
        rows = self._rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = (
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
            for label, *cells in rows
        )
        return "\n".join([*lines, printable(self.caption)])

    def _repr_html_(self) -> str:
        import pandas as pd

        head, *body = self._rows()
        table = pd.DataFrame(body, columns=head).to_html(index=False, border=0)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{table}'
            f"<p>{html.escape(self.caption)}</p></div>"
        )


def _cell(value: Any) -> str:
    return value or "" if isinstance(value, str | None) else number_text(value)
