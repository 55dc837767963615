"""Array types, and the checks that every numeric input goes through."""

import inspect
import math
import warnings
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from irl_cvx.errors import InputError, IRLWarning
from irl_cvx.mdp.compact import PairArray
from irl_cvx.mdp.limits import ENTRY_BYTES, require_room, room_for

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = sp.csr_array
Seed: TypeAlias = "int | np.random.Generator | None"


def as_floats(values: Any, what: str, shape: tuple[int, ...] | None = None) -> Floats:
    """Copy `values` into a float array, which must have this shape if one is given."""
    if sp.issparse(values):
        size = math.prod(values.shape)
        require_room(
            f"Making {what} dense", size, "entries", room_for(ENTRY_BYTES), "Check its shape."
        )
    try:
        array = values.toarray() if sp.issparse(values) else np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        numbers = np.array(array, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from error
    if shape not in (None, numbers.shape):
        raise InputError(f"{what} must have shape {shape}, not {numbers.shape}.")
    return numbers


def as_indices(values: Any, what: str) -> Indices:
    """Copy `values` into an integer array, accepting 3.0 for 3."""
    numbers = as_floats(values, what)
    broken = ~(np.abs(numbers) < 2**53) | (numbers != np.round(numbers))
    if broken.any():
        position = first(broken.ravel())
        raise InputError(
            f"{what} must hold whole numbers, but entry {position} is {numbers.flat[position]:g}."
        )
    return numbers.astype(np.intp)


def as_sparse(values: Any, what: str) -> Sparse:
    """Copy a dense or sparse matrix into canonical CSR form."""
    source = values if sp.issparse(values) else as_floats(values, what)
    if source.ndim != 2:
        raise InputError(f"{what} must be a matrix, but has shape {source.shape}.")
    matrix = sp.csr_array(source, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def require_number(
    name: str, value: Any, *, least: float = 0.0, most: float = np.inf, strict: bool = False
) -> None:
    """Raise `InputError` unless `value` is a finite number in the range.

    Parameters
    ----------
    name : str
        What the message calls the value.
    value : object
        The value to check.
    least, most : float
        The ends of the range.
    strict : bool
        Whether `least` itself is excluded.
    """
    is_number = (
        isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))
    )
    if not (is_number and least <= value <= most) or (strict and value == least):
        bound = f"above {least:g}" if strict else f"of at least {least:g}"
        bound += f" and at most {most:g}" if most < np.inf else ""
        raise InputError(f"{name} must be a number {bound}, not {value!r}.")


def require_count(name: str, value: Any, *, least: int = 1) -> None:
    """Raise `InputError` unless `value` is an integer of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}.")


def require_one_of(name: str, value: Any, options: Collection[Any]) -> None:
    """Raise `InputError` unless `value` is among the options."""
    if value not in tuple(options):
        *others, last = map(repr, options)
        raise InputError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")


def warn(message: str) -> None:
    """Give an `IRLWarning` that points at the nearest line outside the library."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("irl_cvx"):
        frame, level = frame.f_back, level + 1
    warnings.warn(IRLWarning(message), stacklevel=level)


def objects(values: Any) -> NDArray[np.object_]:
    """A vector with an entry per item, even where the items are tuples."""
    return np.fromiter(values, dtype=object)


def sums_to_one(totals: Any, n_entries: Any) -> Mask:
    """Whether totals are 1, up to rounding each entry to three decimals."""
    allowed = np.minimum(5e-4 * n_entries, 5e-3) + 1e-9
    return np.asarray(np.abs(totals - 1) <= allowed)


def require_probabilities(values: Floats, describe: Callable[[int], str]) -> None:
    """Raise `InputError` for the first entry that is negative or not finite."""
    broken = ~np.isfinite(values) | (values < 0)
    if broken.any():
        entry = first(broken)
        raise InputError(
            f"{describe(entry)} is {values[entry]:g}. It must be finite and not negative."
        )


def first(mask: Any) -> int:
    """The position of the first true entry."""
    return int(np.argmax(mask))


def frequencies(indices: Indices, size: int) -> Floats:
    """The share of the entries that have each value from 0 to ``size - 1``."""
    return np.bincount(np.ravel(indices), minlength=size) / max(np.size(indices), 1)


def picking(columns: Any, size: int) -> Sparse:
    """The matrix that picks these entries of a vector."""
    n, kind = len(columns), sp.get_index_dtype(maxval=max(size, len(columns)))
    entries = np.ones(n), np.array(columns, kind), np.arange(n + 1, dtype=kind)
    return sp.csr_array(entries, shape=(n, size))


def row_sums(matrix: Sparse) -> Floats:
    return np.asarray(matrix @ np.ones(matrix.shape[1]))


def entry_rows(matrix: Sparse) -> Indices:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def scale_rows(matrix: Sparse, factors: Any) -> Sparse:
    scaled = matrix.copy()
    scaled.data *= np.repeat(factors, np.diff(matrix.indptr))
    scaled.eliminate_zeros()
    return scaled


def row_spans(n_rows: int, n_columns: int) -> list[slice]:
    """Blocks of a tall dense matrix that are small enough to stay in the processor's cache."""
    height = max(1024, 8 * n_columns)
    return [slice(at, at + height) for at in range(0, n_rows, height)]


def gram(matrix: Floats, shares: Floats) -> Floats:
    """``matrix' diag(shares) matrix``."""
    total = np.zeros((matrix.shape[1],) * 2)
    for span in row_spans(*matrix.shape):
        rows, own = matrix[span], shares[span]
        if 2 * np.count_nonzero(own) < len(own):
            rows, own = rows[own != 0], own[own != 0]
        if own.min(initial=0.0) < 0:
            total += rows.T @ (rows * own[:, None])
        else:  # numpy sees the symmetry, and does half the work
            rows = rows * np.sqrt(own)[:, None]
            total += rows.T @ rows
    return total


def largest(values: Any) -> float:
    """The largest absolute entry, or 0 if there is none."""
    values = values.entries if isinstance(values, PairArray) else values
    return float(np.maximum(np.max(values, initial=0.0), 0.0 - np.min(values, initial=0.0)))


def listing(items: Sequence[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
