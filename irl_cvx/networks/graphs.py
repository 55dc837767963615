"""The tables of a networkx graph."""

from __future__ import annotations

from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import objects
from irl_cvx.tables.spelling import column_key

if TYPE_CHECKING:
    import pandas as pd


def graph_tables(graph: Any) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The links, and the nodes if they have coordinates."""
    import pandas as pd

    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"graph must be a networkx graph, not {type(graph).__name__}.")
    if not graph.is_directed():
        raise InputError("The graph is undirected. For two-way streets, pass graph.to_directed().")
    edges = list(graph.edges(data=True, **({"keys": True} if graph.is_multigraph() else {})))
    if not edges:
        raise InputError("The graph has no edges.")
    *ends, attributes = zip(*edges, strict=True)
    links = pd.DataFrame(list(attributes), dtype=object)
    unwanted = links.columns.map(column_key).isin(["link", "from", "to", "geometry"])
    links = links.loc[:, ~unwanted].map(_cell)
    links["link"] = objects(zip(*ends, strict=True))
    links["from"], links["to"] = objects(ends[0]), objects(ends[1])

    labels, places = zip(*graph.nodes(data=True), strict=True)
    nodes = pd.DataFrame(list(places), columns=["x", "y"]).assign(node=objects(labels)).dropna()
    if nodes.empty:
        return links, None
    if str(graph.graph.get("crs")).casefold() == "epsg:4326":  # degrees would distort the angles
        nodes["x"] = nodes["x"].astype(float) * np.cos(np.radians(nodes["y"].astype(float).mean()))
    return links, nodes


def _cell(value: Any) -> Any:
    """OSMnx lists the values of the ways that it merged. Which one is meant is not guessed."""
    if isinstance(value, list | tuple | set | np.ndarray):
        return ";".join(sorted(set(map(str, value))))
    return value if value is None or isinstance(value, str | Number) else str(value)
