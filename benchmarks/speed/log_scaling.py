"""The time and memory of reading a log of ten million rows, against one of a million."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from irl_cvx.tables.logs import read_log

N_STATES = 1000


def write_log(path, n_rows, length):
    """A slippery walk round a ring, cut into runs of one length."""
    random = np.random.default_rng(0)
    action = random.integers(4, size=n_rows)
    reached = np.cumsum(action + random.integers(2, size=n_rows)) % N_STATES
    trajectory, step = np.divmod(np.arange(n_rows), length)
    moves = {"state": np.append(0, reached[:-1]), "action": action, "next_state": reached}
    flags = {"terminated": False, "truncated": step == length - 1}
    log = pd.DataFrame({"trajectory": trajectory, "step": step, **moves, **flags})
    log.to_csv(path, index=False)


def cost(path):
    """Seconds of CPU time and peak megabytes for the MDP and the expert, as the command reads."""
    began = time.process_time()
    read_log(path, 0.9, start=None, columns={}, encoding="utf-8", decimal=None, sheet=None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - began, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_own_process(call, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the rows")
    most = 200_000 if parser.parse_args().quick else 10_000_000
    largest = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for length in (1000, 2):
            costs = []
            for n_rows in (most // 10, most):
                in_own_process(write_log, path, n_rows, length)
                seconds, megabytes = in_own_process(cost, path)
                costs.append((seconds, megabytes))
                print(
                    f"{n_rows:>10,} rows in runs of {length}: {seconds:.2f} s, {megabytes:.0f} MB"
                )
            slower, larger = np.divide(costs[1], costs[0])
            print(f"Ten times the rows: {slower:.1f} times the time, {larger:.1f} the memory.")
            largest.append(seconds)
    print(f"Short runs take {largest[1] / largest[0]:.1f} times as long as long ones.")


if __name__ == "__main__":
    main()
