"""Refusing a request that is too large, before anything is allocated."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from irl_cvx.errors import InputError

# About the peak for each item, temporary copies included.
ENTRY_BYTES = 32  # of a dense table of floats
TRANSITION_BYTES = 100  # an entry of a sparse matrix, while it is checked and sorted
STEP_BYTES = 70  # of a trajectory

# Work that takes a minute or two, however little it holds.
LONGEST_LOOP = 1_000_000  # turns of a loop in Python, each of which calls numpy
MOST_OPERATIONS = 10**11  # multiply-adds on dense arrays
MOST_SOLVED_ENTRIES = 5 * 10**9  # that come out of sparse solves, or of least-squares fits
MOST_PLANNED_ENTRIES = 10**9  # rewards times transitions, where each reward is planned for
MOST_PROGRAM_ROWS = 40_000_000  # of all the linear programs of one analysis
MOST_DENSE_ENTRIES = 20_000_000  # of a matrix that is factorised again and again
MOST_DENSE_WEIGHTS = 4096  # the side of a Hessian whose eigenvalues are needed

FEW_BINARIES = 64  # of a mixed-integer LP that is tried unasked, for a better answer or a proof
MOST_BINARIES = 500  # and of one that was asked for, or that a verdict rests on
# A dense block for so many weights is cheap, and so is a sparse column with so many entries.
FEW_WEIGHTS, FEW_ENTRIES = 200, 20
MOST_PAIRS_TO_SEARCH = 2000  # past this, a search among unseen actions costs far more than a fit
MANY_PAIRS = 100_000  # from so many, an exact plan costs more than several approximate ones


def room_for(bytes_each: int) -> int:
    """How many more items of this size the process may hold.

    Its memory is the least that the machine, its control groups and its own limits allow.
    """
    import psutil

    held = psutil.Process().memory_info()
    free = [_shared_limit() - held.rss + getattr(held, "shared", 0)]  # others may pay for that
    if sys.platform == "linux":  # elsewhere these limits are missing, or not enforced
        import resource

        for kind, used in ((resource.RLIMIT_AS, held.vms), (resource.RLIMIT_DATA, held.data)):
            limit = resource.getrlimit(kind)[0]
            free += [limit - used] * (limit != resource.RLIM_INFINITY)
    return max(int(min(free)), 0) // bytes_each


def require_room(what: str, size: int, unit: str, limit: int, remedy: str) -> None:
    """Raise `InputError`, with the size and the limit, if `size` is above `limit`."""
    if size > limit:
        raise InputError(f"{what} would take {size:,} {unit}, and the limit is {limit:,}. {remedy}")


@cache
def _shared_limit() -> int:
    import psutil

    return int(min([psutil.virtual_memory().total, *group_limits(Path("/"))]))


def group_limits(root: Path) -> list[int]:
    """The memory limits of the process's control group and those above it, in version 1 or 2."""
    membership, limits = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # it has no such limit, or says "max"
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
                )
    return limits
