"""The tables in the files of the Transportation Networks test problems (TNTP)."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from irl_cvx.errors import InputError, IRLWarning
from irl_cvx.mdp.arrays import first
from irl_cvx.mdp.limits import require_room
from irl_cvx.tables.sources import MOST_BYTES

if TYPE_CHECKING:
    import pandas as pd

_ROUNDED_TOTAL = 1e-3
# Files spell their headers in many ways, but keep this order.
_LINK_COLUMNS = (
    *("from", "to", "capacity", "length", "free_flow_time"),
    *("b", "power", "speed", "toll", "link_type"),
)


def tntp_links(path: str | os.PathLike[str]) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The links, numbered from 1, and the turns if some nodes may not be passed through."""
    text = _text(path)
    stated = dict(re.findall(r"<([A-Z ]+)>[ \t]*(\d+)", text))
    if "NUMBER OF LINKS" not in stated:
        raise InputError(f"{path} is not a TNTP network: it does not state <NUMBER OF LINKS>.")
    links = _numbers(path, text, _LINK_COLUMNS, least=5)
    if len(links) != int(stated["NUMBER OF LINKS"]):
        raise InputError(f"{path} states {stated['NUMBER OF LINKS']} links, but has {len(links)}.")
    links["link"] = np.arange(1, len(links) + 1)
    is_through = links["to"] >= int(stated.get("FIRST THRU NODE", 0))
    if is_through.all():
        return links, None
    onward = links[["link", "from"]].set_axis(["next_link", "to"], axis=1)
    return links, links.loc[is_through, ["link", "to"]].merge(onward).drop(columns="to")


def tntp_nodes(path: str | os.PathLike[str]) -> pd.DataFrame:
    text = re.sub(r"(?im)^[ \t]*node.*", "", _text(path), count=1)
    return _numbers(path, text, ("node", "x", "y"), least=3)


def tntp_demand(path: str | os.PathLike[str]) -> pd.DataFrame:
    """``origin, destination, trips``, from lists of ``destination : trips;`` under each origin."""
    import pandas as pd

    text = _text(path)
    lines = pd.Series(re.sub(r"[<~].*", "", text).split("\n")).str.strip()
    origins = lines.str.extract(r"(?i)^origin\s*(\d+)$")[0]
    entries = lines[origins.isna()].str.split(";").explode().str.strip()
    entries = entries[entries != ""]
    if entries.empty:
        raise InputError(f"{path} lists no trips.")
    table = entries.str.extract(r"^(?P<destination>\d+)\s*:\s*(?P<trips>\S+)$")
    table = pd.DataFrame(table.assign(origin=origins.ffill()).apply(pd.to_numeric, errors="coerce"))
    is_broken = table.isna().any(axis=1).to_numpy()
    if is_broken.any():
        raise InputError(
            f"{path}, line {entries.index[first(is_broken)] + 1}: expected 'destination : trips;' "
            f"under a line such as 'Origin 1', but found {entries.iloc[first(is_broken)][:80]!r}."
        )
    stated = re.search(r"<TOTAL OD FLOW>[ \t]*(\d+\.?\d*(?:[eE]\+?\d+)?)", text)
    total = table["trips"].sum()
    if stated and not np.isclose(total, float(stated[1]), rtol=_ROUNDED_TOTAL):
        message = f"{path} states {stated[1]} trips, but lists {total:g}. It may be cut short."
        warnings.warn(message, IRLWarning, stacklevel=4)
    return table.reset_index(drop=True)


def _text(path: str | os.PathLike[str]) -> str:
    file = Path(path).expanduser()
    try:
        require_room(str(path), file.stat().st_size, "bytes", MOST_BYTES, "Use a smaller network.")
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}.") from error


def _numbers(
    path: str | os.PathLike[str], text: str, names: tuple[str, ...], *, least: int
) -> pd.DataFrame:
    """The rows that are neither metadata nor comments, indexed by their line."""
    import pandas as pd

    lines = pd.Series(re.sub(r"[<~;].*", "", text).split("\n")).str.strip()
    lines.index += 1
    lines = lines[lines != ""]
    if lines.empty:
        raise InputError(f"{path} has no rows.")
    cells = lines.str.split(n=len(names), expand=True).iloc[:, : len(names)]
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    is_broken = (numbers.isna() & cells.notna()).any(axis=1) | (numbers.count(axis=1) < least)
    if is_broken.any():
        line = is_broken.idxmax()
        raise InputError(
            f"{path}, line {line}: expected numbers for {', '.join(names)}, separated by spaces "
            f"or tabs, but found {lines[line][:80]!r}."
        )
    return pd.DataFrame(numbers.set_axis(list(names[: numbers.shape[1]]), axis=1))
