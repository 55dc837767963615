"""Objectives by name, from the entry-point group ``irl_cvx.objectives``."""

from __future__ import annotations

import inspect
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from irl_cvx.errors import InputError
from irl_cvx.modeling.terms import Term

_GROUP = "irl_cvx.objectives"


def available_objectives() -> list[str]:
    """The names of the installed objectives, built in and from plugins. None is imported."""
    return sorted(entry_points(group=_GROUP).names)


@cache
def _entry(name: str, *path: str) -> EntryPoint:
    """The search reads every installed package, so what it finds on a path is kept."""
    found = entry_points(group=_GROUP, name=name)
    if not found:
        raise InputError(
            f"There is no objective {name!r}. The known ones are "
            f"{', '.join(available_objectives())}."
        )
    targets = sorted({entry.value for entry in found})
    if len(targets) > 1:
        raise InputError(f"{' and '.join(targets)} both register {name!r}. Uninstall one.")
    return found[name]


def load_factory(name: str) -> Any:
    """The class or function that is registered under a name."""
    entry = _entry(name, *sys.path)
    try:
        factory = entry.load()
        inspect.signature(factory)  # raises unless it can be called
    except (Exception, SystemExit) as error:  # a plugin's code may do anything
        raise InputError(
            f"The plugin {name!r} ({entry.value}) failed to import: {type(error).__name__}: {error}"
        ) from error
    return factory


def get_objective(name: str, /, **parameters: Any) -> Term:
    """Make the objective that is registered under a name, with its parameters."""
    factory = load_factory(name)
    try:
        inspect.signature(factory).bind(**parameters)
    except TypeError as error:
        known = ", ".join(inspect.signature(factory).parameters) or "none"
        raise InputError(f"{name}: {error}. Its parameters are: {known}.") from error
    objective = factory(**parameters)
    if not isinstance(objective, Term):
        raise InputError(f"The plugin {name!r} made {objective!r}, which is not a term.")
    return objective
