"""The options that name a problem's tables, shared by the commands."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from irl_cvx import InputError, Model, mask_unused_actions, read_expert, read_features, read_mdp
from irl_cvx.tables import read_preferences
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
Preferences = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A table of better, worse that names trajectories. It replaces their choices as the "
        "evidence.",
    ),
]
WithChoices = Annotated[
    bool, typer.Option("--with-choices", help="Beside --preferences, use the choices too.")
]
Horizon = Annotated[
    int | None, typer.Option(metavar="T", help="The number of choices that the expert knew it had.")
]
Memory = Annotated[
    int, typer.Option(metavar="0|1", help="With 1, a state remembers the one before.")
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
    "preferences": {"better", "worse", "count"},
}


def load_model(
    transitions: Path,
    expert: Path | None,
    discount: float,
    *,
    features: str = "states",
    start: Sequence[str] | None = None,
    mask_unused: bool = False,
    preferences: Path | None = None,
    with_choices: bool = False,
    horizon: int | None = None,
    memory: int = 0,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Model:
    """Read the tables into a model. Without `expert`, `transitions` is a log."""
    renamed = renamed_columns(columns)
    if with_choices and preferences is None:
        raise InputError("--with-choices goes with --preferences.")
    if preferences is not None:  # the table that it names trajectories of has no counts
        renamed["expert"].pop("count", None)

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
    evidence = [behaviour] if preferences is None or with_choices else []
    if preferences is not None:
        renamed["preferences"] |= renamed["log" if expert is None else "expert"]
        evidence.append(
            read_preferences(preferences, expert or transitions, mdp, **saved("preferences"))
        )
    if mask_unused:
        mdp = mask_unused_actions(mdp, behaviour)
    return Model(mdp, evidence, basis, horizon=horizon, memory=memory)


def renamed_columns(columns: Sequence[str] | None) -> dict[str, dict[str, str]]:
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
                "'transitions.', 'expert.', 'features.' or 'preferences.'."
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
