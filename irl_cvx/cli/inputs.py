"""The options that name a problem's tables, shared by the commands."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from irl_cvx import InputError, Model, mask_unused_actions, read_expert, read_features, read_mdp
from irl_cvx.tables.logs import read_log
from irl_cvx.tables.table import STOP_ROLES

_TABLES = "How the tables are saved"

Transitions = Annotated[
    Path,
    typer.Argument(
        metavar="LOG|TRANSITIONS",
        help="A table of state, action, next_state: a row per step taken, or per possible move.",
    ),
]
ExpertTable = Annotated[
    Path | None,
    typer.Argument(
        metavar="EXPERT",
        help="A policy (state, action) or demonstrations (trajectory, state, action). A log "
        "needs none.",
    ),
]
Discount = Annotated[float, typer.Option(help="The discount, from 0 to 1.")]
FeaturesOption = Annotated[
    str,
    typer.Option(
        "--features",
        metavar="FILE|states|actions",
        help="A table of features, or a free reward per state, or per state and action.",
    ),
]
Start = Annotated[
    list[str] | None,
    typer.Option(metavar="STATE", help="A state where episodes begin. Repeat it for several."),
]
MaskUnused = Annotated[
    bool, typer.Option("--mask-unused", help="Treat actions that were never used as unavailable.")
]
Solver = Annotated[str | None, typer.Option(metavar="NAME", help="By default, one is chosen.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=HEADER",
        help="A column under another name, as in state=junction. Repeat it for several.",
        rich_help_panel=_TABLES,
    ),
]
Encoding = Annotated[str, typer.Option(help="Of text files.", rich_help_panel=_TABLES)]
Decimal = Annotated[
    str | None,
    typer.Option(help="The decimal mark, where it is ambiguous.", rich_help_panel=_TABLES),
]
Sheet = Annotated[
    str | None, typer.Option(help="The sheet of a workbook.", rich_help_panel=_TABLES)
]

_STEP_ROLES = {"state", "action", "next_state", "probability", "trajectory", "step", *STOP_ROLES}
_ROLES = {
    "transitions": _STEP_ROLES,
    "expert": {*_STEP_ROLES, "count"},
    "features": {"state", "action", "next_state"},
}


def load_model(
    transitions: Path,
    expert: Path | None,
    discount: float,
    *,
    features: str = "states",
    start: Sequence[str] | None = None,
    mask_unused: bool = False,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Model:
    """Read the tables into a model. Without `expert`, `transitions` is a log."""
    renamed = _renamed_columns(columns)

    def saved(table: str) -> dict[str, Any]:
        return {"columns": renamed[table], "encoding": encoding, "decimal": decimal, "sheet": sheet}

    if expert is None:
        renamed["log"] = renamed["transitions"] | renamed["expert"]
        mdp, behaviour = read_log(transitions, discount, start=start or None, **saved("log"))
    else:
        mdp = read_mdp(transitions, discount, start=start or None, **saved("transitions"))
        behaviour = read_expert(expert, mdp, **saved("expert"))
    is_free = features in ("states", "actions")
    basis = features if is_free else read_features(features, mdp, **saved("features"))
    if mask_unused:
        mdp = mask_unused_actions(mdp, behaviour)
    return Model(mdp, behaviour, basis)


def _renamed_columns(columns: Sequence[str] | None) -> dict[str, dict[str, str]]:
    """``ROLE=HEADER`` goes to every table that has the role, ``TABLE.ROLE=HEADER`` to one."""
    renamed: dict[str, dict[str, str]] = {table: {} for table in _ROLES}
    for key, header in assignments(columns, "--column").items():
        only, _, role = key.rpartition(".")
        if not only and role in ("done", "truncated"):  # a list of possible moves has no runs
            only = "expert"
        tables = [table for table, roles in _ROLES.items() if role in roles and only in ("", table)]
        if not tables:
            raise InputError(
                f"--column {key} names no column. The roles are "
                f"{', '.join(sorted(set.union(*_ROLES.values())))}, each optionally after "
                "'transitions.', 'expert.' or 'features.'."
            )
        for table in tables:
            renamed[table][role] = header
    return renamed


def assignments(items: Sequence[str] | None, option: str) -> dict[str, str]:
    """Split each ``KEY=VALUE``."""
    for item in items or ():
        if "=" not in item:
            raise InputError(f"{option} takes KEY=VALUE, not {item!r}.")
    return {key.strip(): value for key, value in (item.split("=", 1) for item in items or ())}


def parameters(items: Sequence[str] | None) -> dict[str, Any]:
    """The values of ``--set``: numbers, true, false and none, or else text."""
    return {
        key.replace("-", "_"): _value(text) for key, text in assignments(items, "--set").items()
    }


def _value(text: str) -> Any:
    for convert in (int, float, lambda word: json.loads(word.lower().replace("none", "null"))):
        try:
            return convert(text)
        except ValueError:
            continue
    return text
