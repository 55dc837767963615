"""What the commands share in printing and saving their answers."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irl_cvx import InputError
from irl_cvx.display.results import MOST_ROWS, printable
from irl_cvx.mdp.arrays import Floats
from irl_cvx.tables.files import require_replaceable


def require_writable(
    path: Path | None, option: str, suffixes: tuple[str, ...], sources: Iterable[Any]
) -> None:
    """Refuse before the solve what would fail after it, or destroy an input."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} {path} must end in one of {', '.join(suffixes)}.")
    if not path.expanduser().parent.is_dir():
        raise InputError(f"{option} {path}: the folder {path.parent} does not exist.")
    if is_among(path, sources):
        raise InputError(f"{option} {path} is one of the input tables. Choose another name.")
    require_replaceable(path)


def is_among(path: Path, sources: Iterable[Any]) -> bool:
    """Whether a file is one of those that are read, however the two are spelt."""
    target, *others = (Path(each).expanduser() for each in (path, *sources) if each)
    return target.exists() and any(each.exists() and each.samefile(target) for each in others)


def print_json(found: Mapping[str, Any]) -> None:
    print(json.dumps(strict_json(found), allow_nan=False))


def print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)))


def shortened(lines: Sequence[str], total: int, remedy: str) -> list[str]:
    """A heading with the first of its `total` rows, and how to see the others."""
    more = [f"  and {total - MOST_ROWS:,} more, which {remedy}"] if total > MOST_ROWS else []
    return [*lines[: 1 + MOST_ROWS], *more]


def by_label(result: Any, values: Floats, shown: Any) -> Any:
    """Values by state, then by `shown` action if they have those; by time, a list of these."""
    if values.ndim == 3:
        return [by_label(result, table, shown) for table in values]
    by_state: dict[Any, Any] = dict(zip(result.state_labels, values.tolist(), strict=True))
    if values.ndim == 1:
        return by_state
    actions = result.action_labels
    return {
        state: {actions[action]: row[action] for action in np.flatnonzero(kept).tolist()}
        for (state, row), kept in zip(by_state.items(), shown, strict=True)
    }


def strict_json(value: Any) -> Any:
    """Strict JSON: text keys, built-in numbers, and null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
