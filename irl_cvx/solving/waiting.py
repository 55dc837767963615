"""Waiting for a solver in a way that a time limit and Ctrl-C can end."""

import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

_GRACE = 0.2  # seconds, in which a solver with a time limit of its own returns
_WAIT_AT_EXIT = 1.0
_NAME = "irl_cvx solver"
_NAP = 0.1  # on Windows, Ctrl-C is seen only between waits


def watched(call: Callable[[], Any], deadline: float) -> Any:
    """Run a call on another thread, and raise `TimeoutError` if it outlasts the deadline.

    Python cannot stop compiled code. A call that is given up on runs to its end, unheeded.
    """
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # the waiting thread raises it
            outcome.set_exception(error)

    threading.Thread(target=work, name=_NAME, daemon=True).start()
    try:
        while not wait([outcome], _NAP).done:
            if time.perf_counter() > deadline + _GRACE:
                raise TimeoutError("it ran past the time limit")
    finally:
        if not outcome.done():
            atexit.unregister(_wait_for_solvers)
            atexit.register(_wait_for_solvers)
    return outcome.result()


def _wait_for_solvers() -> None:
    """A solver that returns while Python shuts down aborts the process."""
    deadline = time.perf_counter() + _WAIT_AT_EXIT
    for thread in threading.enumerate():
        if thread.name == _NAME:
            thread.join(max(deadline - time.perf_counter(), 0.0))
