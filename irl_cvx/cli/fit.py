"""``irl-cvx fit``: from tables to a checked reward."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from irl_cvx import Expert, InputError, Model, Result, analysis, get_objective
from irl_cvx.cli import inputs
from irl_cvx.cli.outputs import require_writable, strict_json, summary_of
from irl_cvx.mdp.arrays import Floats
from irl_cvx.run import default_objective
from irl_cvx.tables import write_table
from irl_cvx.tables.files import replacing

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_CHECKS_OF_OPTIMALITY = ("violation", "expert_is_optimal", "tied_states", "twin_states")


def fit(
    transitions: inputs.Transitions,
    expert: inputs.ExpertTable = None,
    *,
    discount: inputs.Discount,
    features: inputs.FeaturesOption = "states",
    objective: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, one that suits the expert.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A parameter of the objective."),
    ] = None,
    start: inputs.Start = None,
    mask_unused: inputs.MaskUnused = False,
    preferences: inputs.Preferences = None,
    with_choices: inputs.WithChoices = False,
    horizon: inputs.Horizon = None,
    memory: inputs.Memory = 0,
    held_out: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Fit without this share of the runs, and score on it."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For choosing the held-out runs.")] = 0,
    solver: inputs.Solver = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds for the whole solve.")] = None,
    output: Annotated[Path | None, typer.Option(help="Write the reward as .csv or .xlsx.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the reward as .png, .svg or .pdf.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    columns: inputs.Columns = None,
    encoding: inputs.Encoding = "utf-8",
    decimal: inputs.Decimal = None,
    sheet: inputs.Sheet = None,
) -> None:
    """Find the reward behind an expert's behaviour."""
    sources = (transitions, expert or transitions, Path(features), preferences or transitions)
    if held_out is not None and not 0 < held_out < 1:
        raise InputError(f"--held-out must be a share between 0 and 1, not {held_out:g}.")
    require_writable(output, "--output", (".csv", ".xlsx"), sources)
    require_writable(plot, "--plot", _PICTURES, sources)
    parameters = inputs.parameters(settings)
    goal = None if objective is None else get_objective(objective, **parameters)
    model = inputs.load_model(
        transitions,
        expert,
        discount,
        features=features,
        start=start,
        mask_unused=mask_unused,
        preferences=preferences,
        with_choices=with_choices,
        horizon=horizon,
        memory=memory,
        columns=columns,
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    aside = None
    if held_out is not None:
        model, aside = _set_aside(model, held_out, seed)
    if goal is None and parameters:
        name, defaults, _ = default_objective(model)
        # Released commands set max-margin's parameters on such an expert without naming it.
        if defaults.get("optimal") and not set(parameters) <= {"max_rounds", "penalty", "optimal"}:
            name, defaults = "max-margin", {}
        goal = get_objective(name, **defaults | parameters)
    with redirect_stdout(sys.stderr):  # SCS prints warnings, which would spoil the JSON
        result = model.solve(goal, solver=solver, time_limit=time_limit)

    summary = summary_of(model, result)
    score = None if aside is None else analysis.held_out(model, result, aside)
    if as_json:
        print(json.dumps(strict_json(_as_object(result, summary, score)), allow_nan=False))
    else:
        print(*(part for part in (result, summary, score) if part is not None), sep="\n\n")
    if output is not None:
        write_table(result.to_frame(), output)
    if plot is not None:
        _draw(result, plot)


def _set_aside(model: Model, share: float, seed: int) -> tuple[Model, Expert]:
    """The model of the remaining runs, and the expert of the held-out ones."""
    expert, *others = (part.evidence for part in model.parts)
    if expert.n_units < 2 or not (expert.has_actions or expert.comparisons):
        raise InputError(
            f"--held-out sets whole runs aside, so it needs two or more with their actions, but "
            f"the table gives {expert}."
        )
    training, aside = analysis.split_trajectories(expert, share=share, seed=seed)
    return Model(model.mdp, [training, *others], model.features), aside


def _by_label(result: Result, values: Floats) -> Any:
    """Values by state, then by available action if they have those; by time, a list of these."""
    if values.ndim == 3:
        return [_by_label(result, table) for table in values]
    by_state: dict[Any, Any] = dict(zip(result.state_labels, values.tolist(), strict=True))
    if values.ndim == 1:
        return by_state
    actions = result.action_labels
    return {
        state: {actions[action]: row[action] for action in np.flatnonzero(offered).tolist()}
        for (state, row), offered in zip(by_state.items(), result.available, strict=True)
    }


def _as_object(result: Result, summary: Any, score: Any) -> dict[str, Any]:
    states, certificate = result.state_labels, result.certificate
    checked = {name: value for name, value in vars(certificate).items() if name != "figures"}
    for name in ("tied_states", "twin_states"):
        checked[name] = [states[state] for state in checked[name]]
    if result.headline or certificate.distance is not None:  # it promises no optimal expert
        checked |= dict.fromkeys(_CHECKS_OF_OPTIMALITY)
    described = {
        "reward": _by_label(result, result.reward),
        "policy": _by_label(result, result.policy),
        "weights": dict(zip(result.feature_names, result.weights, strict=True)),
        "value": result.value,
        "solver": result.solver,
        "certificate": checked | dict(certificate.figures),
        "objective": result.objective,
        "optimality": result.optimality,
        "notes": result.notes,
    }
    if hasattr(summary, "to_frame"):
        errors = summary.to_frame()["standard_error"]
        described["standard_errors"] = dict(zip(result.feature_names, errors, strict=True))
    if score is not None:
        described["held_out"] = vars(score)
    return described


def _draw(result: Result, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    result.plot(ax=figure.add_subplot())
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)
