"""Refusing a request that is too large to hold, before anything is allocated."""

import os

from irl_cvx.errors import InputError

# About the peak per entry, temporary copies included.
TRANSITION_BYTES = 100
STEP_BYTES = 70

try:
    _MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
except (AttributeError, ValueError, OSError):  # Windows has no sysconf
    _MEMORY = 64 * 2**30


def room_for(bytes_each: int) -> int:
    """How many items of this size the computer's memory holds."""
    return _MEMORY // bytes_each


def require_room(what: str, size: int, unit: str, limit: int, remedy: str) -> None:
    """Raise `InputError`, with the size and the limit, if `size` is above `limit`."""
    if size > limit:
        raise InputError(f"{what} would take {size:,} {unit}, and the limit is {limit:,}. {remedy}")
