"""Telling whether a model or a term is the one that an earlier process had.

Pickles cannot tell: they vary with what an object has cached, and with the process.
"""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse


def digest(thing: Any) -> str:
    """A hash of the data in something that pickles, and of the code of the functions it holds."""
    hasher = hashlib.sha256()
    for piece in _pieces(thing, ()):
        hasher.update(piece if isinstance(piece, bytes) else repr(piece).encode())
    return hasher.hexdigest()


def _pieces(thing: Any, holders: tuple[int, ...]) -> Iterator[Any]:
    if thing is None or isinstance(thing, str | bytes | int | float | np.generic):
        yield thing
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield from (thing.shape, thing.dtype.str, thing.tobytes())
    elif id(thing) not in holders:
        yield type(thing).__name__
        for part in _parts(thing):
            yield from _pieces(part, (*holders, id(thing)))


def _parts(thing: Any) -> Any:
    if isinstance(thing, list | tuple):
        return thing
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, set | frozenset):
        return sorted(map(digest, thing))
    if sparse.issparse(thing):
        rows = thing.tocsr().sorted_indices()
        return rows.shape, rows.indptr, rows.indices, rows.data
    if isinstance(thing, type):  # a class that `term` made holds its function
        return thing.__name__, getattr(thing, "function", None)
    if isinstance(thing, FunctionType):
        return thing.__code__, thing.__defaults__
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_consts, thing.co_names
    if isinstance(thing, ModuleType | MethodType | BuiltinFunctionType | np.ufunc):
        return [thing.__name__]
    try:
        recipe = thing.__reduce_ex__(4)
    except TypeError:  # cloudpickle sends a few things that pickle does not; their type must do
        return ()
    return [_uncached(part, type(thing)) for part in recipe[1:3]]


def _uncached(state: Any, kind: type) -> Any:
    if not isinstance(state, dict):
        return state
    names = (name for name in state if not isinstance(getattr(kind, name, None), cached_property))
    return {name: state[name] for name in sorted(names)}
