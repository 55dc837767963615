"""What the commands share in printing and saving their answers."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from irl_cvx import InputError, Model, Result, analysis


def require_writable(
    path: Path | None, option: str, suffixes: tuple[str, ...], sources: tuple[Path, ...]
) -> None:
    """Refuse before the solve what would fail after it, or destroy an input."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} {path} must end in one of {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{option} {path}: the folder {path.parent} does not exist.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{option} {path} is one of the input tables. Choose another name.")


def summary_of(model: Model, result: Result) -> Any:
    """The table of standard errors, the reason why there is none, or None if none is due."""
    if "log_likelihood" not in result.certificate.figures or model.features.is_free:
        return None
    try:
        return analysis.summary(model, result)
    except InputError as error:
        return f"No standard errors: {error}"


def strict_json(value: Any) -> Any:
    """Strict JSON: text keys, built-in numbers, and null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
