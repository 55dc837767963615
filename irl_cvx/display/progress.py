"""Showing that long work is under way."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 2.0


@contextmanager
def progress_bar(
    title: str, wanted: bool | None, total: int | None = None
) -> Iterator[Callable[[str], None]]:
    """Give a function to call after each step, with a few words on how things stand.

    With `wanted` None, the bar appears in a terminal or a notebook once the work has lasted.
    """
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    enabled = (is_watched or _is_notebook()) if wanted is None else wanted
    if not enabled:
        yield lambda status: None
        return
    bar, done = _new_bar(transient=not wanted), 0
    task = bar.add_task(title, total=total, status="")

    def advance(status: str) -> None:
        nonlocal done
        done += 1
        count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
        bar.update(task, completed=done, status=f"{count} {status}")

    # A timer shows it, so that it appears even during one long step.
    timer = threading.Timer(_PATIENCE, bar.start)
    if wanted:
        bar.start()
    else:
        timer.start()
    try:
        yield advance
    finally:
        timer.cancel()
        if not wanted:
            timer.join()
        if bar.live.is_started:
            bar.stop()


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules


def _new_bar(*, transient: bool) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[status]}", markup=False),
        TimeElapsedColumn(),
        # Rich's own notebook display needs ipywidgets, and a notebook redraws a line as well.
        console=Console(stderr=True, force_jupyter=False, force_terminal=_is_notebook() or None),
        transient=transient,
        redirect_stdout=False,
    )
