"""``irl-cvx routes``: from a road network and trips to weights, and on to flows."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from irl_cvx import InputError, Model, Result, get_objective
from irl_cvx.cli import inputs
from irl_cvx.cli.outputs import require_writable, strict_json, summary_of
from irl_cvx.networks import Network
from irl_cvx.tables import write_table


def routes(
    links: Annotated[
        Path, typer.Argument(help="A table of link, from, to and attributes, or a .tntp file.")
    ],
    trips: Annotated[Path, typer.Argument(help="A table of trajectory, and link or node.")],
    *,
    features: Annotated[
        list[str],
        typer.Option("--feature", metavar="NAME", help="An attribute to weigh. Repeat for more."),
    ],
    turns: Annotated[
        Path | None, typer.Option(help="The turns that exist: link, next_link and attributes.")
    ] = None,
    nodes: Annotated[Path | None, typer.Option(help="node, x, y, for left_turn.")] = None,
    drop_broken: Annotated[
        bool, typer.Option("--drop-broken", help="Leave out broken trips, and count them.")
    ] = False,
    objective: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the likelihood.")
    ] = None,
    solver: inputs.Solver = None,
    demand: Annotated[
        Path | None, typer.Option(help="origin, destination, trips, to predict flows for.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write the flows as .csv or .xlsx.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Workers for blocks of destinations.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    columns: inputs.Columns = None,
    encoding: inputs.Encoding = "utf-8",
    decimal: inputs.Decimal = None,
) -> None:
    """Find what travellers on a road network value, and predict their flows."""
    if (demand is None) != (output is None):
        raise InputError("--demand and --output go together: the demand's flows are written there.")
    sources = tuple(path for path in (links, trips, turns, nodes, demand) if path is not None)
    require_writable(output, "--output", (".csv", ".xlsx"), sources)
    goal = None if objective is None else get_objective(objective)
    if links.suffix.lower() != ".tntp":
        renames = inputs.assignments(columns, "--column")
        network = Network(
            links, turns, nodes=nodes, columns=renames, encoding=encoding, decimal=decimal
        )
    elif turns or columns or decimal or encoding != "utf-8":
        raise InputError("A .tntp network takes no --turns, --column, --decimal or --encoding.")
    else:
        network = Network.from_tntp(links, nodes=nodes)
    model = network.model(trips, features, drop_broken=drop_broken, n_jobs=jobs)
    with redirect_stdout(sys.stderr):  # SCS prints warnings, which would spoil the JSON
        result = model.solve(goal, solver=solver)

    summary = summary_of(model, result)
    if as_json:
        print(json.dumps(strict_json(_as_object(model, result, summary)), allow_nan=False))
    else:
        print(*(part for part in (result, summary) if part is not None), sep="\n\n")
    if demand is not None and output is not None:
        write_table(network.flows(result, demand, n_jobs=jobs).to_frame(), output)


def _as_object(model: Model, result: Result, summary: Any) -> dict[str, Any]:
    trips, certificate, names = model.parts[0].evidence, result.certificate, result.feature_names
    checked = ("violation", "expert_is_optimal", "degenerate")
    described = {
        "weights": dict(zip(names, result.weights, strict=True)),
        "value": result.value,
        "solver": result.solver,
        "certificate": {name: getattr(certificate, name) for name in checked}
        | dict(certificate.figures),
        "objective": result.objective,
        "optimality": result.optimality,
        "notes": result.notes,
        "trips": trips.n_units,
        "dropped_trips": trips.n_dropped,
    }
    if hasattr(summary, "to_frame"):
        errors = summary.to_frame()["standard_error"]
        described["standard_errors"] = dict(zip(names, errors, strict=True))
    return described
