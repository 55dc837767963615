"""Running every solver on every problem and objective."""

from __future__ import annotations

import os
import statistics
import uuid
from collections.abc import Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irl_cvx.batches import run_batch
from irl_cvx.compare import entries, isolation, machine
from irl_cvx.compare.families import suite, suite_objectives
from irl_cvx.compare.judging import Run, judge
from irl_cvx.compare.measuring import ANSWERED, measure
from irl_cvx.compare.report import markdown_table, write_report
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import require_count, require_number
from irl_cvx.tables import write_table
from irl_cvx.tables.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_COSTS = ("seconds", "compile_seconds", "solve_seconds", "iterations", "peak_mb")
_COLUMNS = (
    *("problem", "family", "states", "features", "objective", "class", "solver", "tolerance"),
    *("status", "success", "false_optimum", *_COSTS, "rounds", "calls"),
    *("value", "distance", "violation", "gap", "degenerate", "used", "repeats", "reason"),
    *("slack", "time_limit", "threads", "hardware", "versions"),
)


def compare_solvers(
    problems: Any = None,
    objectives: Any = None,
    solvers: Any = None,
    *,
    constraints: Any = (),
    tolerances: float | Sequence[float] = 1e-6,
    slack: float = 1e-4,
    quick: bool = False,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    repeats: int | None = None,
    threads: int = 1,
    output: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run problems x objectives x solvers x tolerances, each in its own process, and judge them.

    Parameters
    ----------
    problems : Model, mapping of name to Model, or sequence of Model or Problem, optional
        By default, the built-in `suite`.
    objectives : sequence or mapping from labels, optional
        Each is a term, a registered name, or a tuple of one of those and its constraints. By
        default, the suite's, which cover every class of cone.
    solvers : sequence of str, None or Solver, optional
        None or ``"auto"`` is the library's own choice. By default, that and every installed
        solver that the library has settings for.
    constraints : sequence
        Restrictions and functions of the model, added to every objective.
    tolerances : float or sequence of float
        What the runs are asked for, as in `Model.solve`.
    slack : float
        The relative violation and gap that count as success, whatever a run was asked for.
    quick : bool
        Whether to default to the smallest problems, fewer objectives, 1 s and one repeat.
    time_limit : float, optional
        Seconds for a run, after which its process is ended; 30 by default.
    memory_limit : float, optional
        Megabytes for a run's process, the interpreter included. By default, 90% of what is free.
    repeats : int, optional
        How many runs the medians are taken over; 3 by default. A failure is not repeated.
    threads : int
        For the linear algebra of each run.
    output : str or path, optional
        A folder for ``results.csv``, which is saved after every row, and for ``report.html`` and
        ``summary.md``, which are written at the end or on an interrupt.
    n_jobs : int, optional
        Runs at a time, as in joblib. Runs that share a machine disturb each other's times.
    progress : bool, optional

    Returns
    -------
    DataFrame
        A row per run. ``success`` is the verdict, ``status`` and ``reason`` explain it, and
        ``false_optimum`` marks a claim of "optimal" that did not pass our checks.
    """
    time_limit = (1.0 if quick else 30.0) if time_limit is None else time_limit
    repeats = (1 if quick else 3) if repeats is None else repeats
    tolerances = entries.listed(tolerances)
    for tolerance in tolerances:
        require_number("A tolerance", tolerance, most=0.1, strict=True)
    entries.require_distinct("tolerances", tolerances)
    require_number("slack", slack, most=0.1, strict=True)
    require_number("time_limit", time_limit, strict=True)
    if memory_limit is not None:
        require_number("memory_limit", memory_limit, strict=True)
    require_count("repeats", repeats)
    require_count("threads", threads)
    solvers = entries.as_solvers(solvers)
    objectives = suite_objectives(quick=quick) if objectives is None else objectives
    objectives = entries.as_objectives(objectives, constraints)
    problems = entries.as_problems(suite(quick=quick) if problems is None else problems)

    pickles = {problem: isolation.packed(problem.model, problem.name) for problem in problems}
    pickles |= {entry: isolation.packed(entry, entry.label) for entry in (*objectives, *solvers)}
    limits = isolation.Limits(uuid.uuid4().hex, threads, memory_limit)
    jobs: list[tuple[Any, ...]] = []
    for problem, objective, solver, tolerance in product(problems, objectives, solvers, tolerances):
        heading = {
            "position": len(jobs),
            "problem": problem.name,
            "family": problem.family,
            "states": problem.size,
            "features": problem.model.features.n_features,
            "objective": objective.label,
            "solver": solver.label,
            "tolerance": tolerance,
            "slack": slack,
            "time_limit": time_limit,
            "threads": threads,
        }
        parts = pickles[problem], pickles[objective], pickles[solver]
        jobs.append((heading, parts, repeats, limits))

    ledger = _Ledger(slack, output)
    runs: Any = run_batch(
        _run, jobs, title="Comparing", n_jobs=n_jobs, progress=progress, ordered=False
    )
    try:
        with closing(runs):
            for run in runs:
                ledger.add(run)
    finally:
        isolation.close(limits)
        ledger.write_reports()
    return ledger.table()


def _run(heading: Run, pickles: tuple[bytes, ...], repeats: int, limits: isolation.Limits) -> Run:
    """The median costs of some repeats, with the worst of their answers."""
    heading = heading | {"hardware": machine.hardware(), "versions": machine.versions()}
    arguments = pickles, heading["tolerance"], heading["time_limit"]
    answers: list[Run] = []
    while len(answers) < repeats:
        outcome = isolation.call(measure, arguments, limits)
        answers.append(vars(outcome) if isinstance(outcome, isolation.Ending) else outcome)
        if answers[-1]["status"] != ANSWERED:
            return heading | answers[-1] | {"repeats": len(answers)}
    return {
        **heading,
        **min(answers, key=lambda answer: answer["score"]),
        **{key: max(answer[key] for answer in answers) for key in ("violation", "refuted")},
        **{key: statistics.median(answer[key] for answer in answers) for key in _COSTS},
        "repeats": repeats,
    }


class _Ledger:
    """The rows so far, judged anew and saved whenever one arrives."""

    def __init__(self, slack: float, output: str | os.PathLike[str] | None) -> None:
        self._slack = slack
        self._cases: dict[tuple[str, str], list[Run]] = {}
        self._rows: dict[int, Run] = {}
        self._folder = None if output is None else Path(output).expanduser()
        if self._folder is not None:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot make the folder {output}: {error.strerror}.") from error

    def add(self, run: Run) -> None:
        case = self._cases.setdefault((run["problem"], run["objective"]), [])
        case.append(run)
        self._rows |= {row["position"]: row for row in judge(case, self._slack)}
        if self._folder is not None:
            write_table(self.table(), self._folder / "results.csv")

    def table(self) -> pd.DataFrame:
        import pandas as pd

        rows = [self._rows[position] for position in sorted(self._rows)]
        table = pd.DataFrame(rows, columns=list(_COLUMNS))
        return table.astype({"degenerate": "boolean", "rounds": "Int64", "calls": "Int64"})

    def write_reports(self) -> None:
        if self._folder is None or not self._rows:
            return
        table = self.table()
        write_table(table, self._folder / "results.csv")
        with replacing(self._folder / "summary.md") as draft:
            draft.write_text(markdown_table(table), encoding="utf-8")
        write_report(table, self._folder / "report.html")
