"""Showing that long work is under way."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE = 2.0


@contextmanager
def progress_bar(
    title: str, wanted: bool | None, total: int | None = None
) -> Iterator[Callable[[str], None]]:
    """Give a function to call after each step, with a few words on how things stand.

    With `wanted` None, the bar appears in a terminal or a notebook once the work has lasted.
    """
    began, done = time.perf_counter(), 0
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    delay = 0.0 if wanted else _PATIENCE
    enabled = (is_watched or "ipykernel" in sys.modules) if wanted is None else wanted
    bar: Any = None

    def advance(status: str) -> None:
        nonlocal bar, done
        done += 1
        if not enabled or time.perf_counter() - began < delay:
            return
        if bar is None:
            bar = stack.enter_context(_new_bar(transient=not wanted))
            bar.add_task(title, total=total, status="")
        count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
        bar.update(bar.task_ids[0], completed=done, status=f"{count} {status}")

    with ExitStack() as stack:
        yield advance


def _new_bar(*, transient: bool) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[status]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=transient,
        redirect_stdout=False,
    )
