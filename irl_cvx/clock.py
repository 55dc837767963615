"""Letting long numerical work notice that a solve's time has run out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def watching(check: Callable[[], None]) -> Iterator[None]:
    """Within the block, and in this thread only, `tick` calls a function that may raise."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def tick() -> None:
    """Call this between steps of work that can take seconds."""
    _check.get()()
