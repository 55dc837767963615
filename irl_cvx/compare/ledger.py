"""A comparison's finished runs, and the folder in which they outlast an interruption."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from irl_cvx.compare.judging import Run, judge
from irl_cvx.compare.report import markdown_table, write_report
from irl_cvx.errors import InputError
from irl_cvx.tables import write_table
from irl_cvx.tables.files import replacing

if TYPE_CHECKING:
    import pandas as pd

COSTS = ("seconds", "compile_seconds", "solve_seconds", "iterations", "peak_mb")
_COLUMNS = (
    *("problem", "family", "states", "features", "objective", "class", "solver", "tolerance"),
    *("status", "success", "false_optimum", *COSTS, "rounds", "calls"),
    *("value", "distance", "violation", "gap", "degenerate", "used", "repeats", "reason"),
    *("slack", "time_limit", "threads", "hardware", "versions", "fastest", "slowest", "planned"),
)
# A verdict depends on the other solvers' answers, so resuming needs the runs as yet unjudged.
_CHECKPOINT = "checkpoint.json"


class Ledger:
    """The rows so far, judged anew and saved whenever one arrives.

    `keys` has the ``key`` of every planned run, in the order of the table.
    """

    def __init__(
        self, keys: Sequence[str], slack: float, output: str | os.PathLike[str] | None
    ) -> None:
        self._keys, self._slack = keys, slack
        self._runs: dict[str, Run] = {}
        self._folder = None if output is None else Path(output).expanduser()
        if self._folder is not None:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot make the folder {output}: {error.strerror}.") from error

    def __contains__(self, key: str) -> bool:
        return key in self._runs

    def resume(self) -> None:
        """Take up the runs that the folder holds, all of which must be among those planned."""
        if self._folder is None:
            raise InputError("To resume, give the output folder of the comparison.")
        path = self._folder / _CHECKPOINT
        remedy = "Choose another folder, or do not resume, which replaces its files."
        if not path.exists() and not (self._folder / "results.csv").exists():
            return
        try:
            runs = {run["key"]: run for run in json.loads(path.read_bytes())}
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"Cannot resume: {path} is missing or damaged. {remedy}") from error
        for key in runs.keys() - self._keys:
            raise InputError(
                "Cannot resume: the saved run of {objective!r} on {problem!r} by {solver!r} is not "
                "in this comparison, or had other data or settings. ".format(**runs[key])
                + remedy
            )
        self._runs = runs

    def add(self, run: Run) -> None:
        self._runs[run["key"]] = run
        if self._folder is not None:
            self._save(self._folder)

    def table(self) -> pd.DataFrame:
        import pandas as pd

        cases: dict[tuple[str, str], list[Run]] = {}
        for run in (self._runs[key] for key in self._keys if key in self._runs):
            cases.setdefault((run["problem"], run["objective"]), []).append(run)
        rows = [row for case in cases.values() for row in judge(case, self._slack)]
        table = pd.DataFrame(rows, columns=list(_COLUMNS))
        table = table.assign(slack=self._slack, planned=len(self._keys))
        return table.astype({"degenerate": "boolean", "rounds": "Int64", "calls": "Int64"})

    def write_reports(self) -> None:
        if self._folder is None or not self._runs:
            return
        table = self._save(self._folder)
        with replacing(self._folder / "summary.md") as draft:
            draft.write_text(markdown_table(table), encoding="utf-8")
        write_report(table, self._folder / "report.html")

    def _save(self, folder: Path) -> pd.DataFrame:
        with replacing(folder / _CHECKPOINT) as draft:
            text = json.dumps(list(self._runs.values()), default=lambda scalar: scalar.item())
            draft.write_text(text, encoding="utf-8")
        table = self.table()
        write_table(table, folder / "results.csv")
        return table
