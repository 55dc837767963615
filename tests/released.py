"""Describes the public names, signatures and flags of whichever release is imported."""

import importlib
import inspect

import typer

MODULES = [
    "analysis",
    "cli",
    "compare",
    "objectives",
    "plot",
    "plugin",
    "tables",
    "testing",
    "worlds",
]


def parameters(thing):
    """Each parameter as [name, kind, whether it is optional], or None if it is not called."""
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, each.default is not each.empty] for each in found]


def names():
    found = {}
    for module in map(importlib.import_module, ["irl_cvx", *(f"irl_cvx.{m}" for m in MODULES)]):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(thing)
            if inspect.isclass(thing) and thing.__module__.startswith("irl_cvx"):
                members = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
                for member in (member for member in members if not member.startswith("_")):
                    found[f"{path}.{member}"] = parameters(getattr(thing, member, None))
    return found


def flags():
    from irl_cvx.cli import app

    commands = typer.main.get_command(app).commands
    return {
        name: sorted(flag for each in command.params for flag in each.opts if flag.startswith("-"))
        for name, command in commands.items()
    }
