"""`nprim report`: a benchmark's folder into tables and a page, and several into a comparison."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nprim_models.core.files import write_whole
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.reporting.comparison import compare
from nprim_orchestrator.reporting.html import render
from nprim_orchestrator.reporting.latex import to_latex
from nprim_orchestrator.reporting.publishing import publish
from nprim_orchestrator.reporting.summary import Summary
from nprim_orchestrator.reporting.terminal import print_table
from nprim_orchestrator.stores.folder import claim_folder, is_read_only
from nprim_orchestrator.stores.results import open_results
from nprim_orchestrator.stores.spreadsheet import records_to_csv


def report(folders: Sequence[Path], fail_on_regression: bool = False) -> None:
    """Each later run is compared with the first."""
    if fail_on_regression and len(folders) < 2:
        raise InputError("--fail-on-regression needs two folders: the run before, and the run after")
    runs = []
    for folder in folders:
        with open_results(folder, create=False) as store:
            if not is_read_only(folder):
                with suppress(InputError), claim_folder(folder):  # a running campaign keeps its own table up to date
                    store.export()
            runs.append(publish(store))
    later = zip(folders[1:], runs[1:], strict=True)
    faults = [fault for folder, run in later for fault in _compare(folders[0], runs[0], folder, run)]
    if faults and fail_on_regression:
        raise NprimError("; ".join(faults))


def _compare(first: Path, before: Sequence[Summary], folder: Path, after: Sequence[Summary]) -> list[str]:
    """Returns what a gate should fail on: a regression, or a line that cannot be checked for one."""
    changes, alone = compare(before, after)
    rows, title = [change.cells for change in changes], f"{first}, then {folder}"
    if rows:
        print_table(title, rows)
    if rows and not is_read_only(folder):
        write_whole(folder / "report/comparison.csv", records_to_csv(rows))
        write_whole(folder / "report/comparison.tex", to_latex({title: rows}, "comparison").encode())
        write_whole(
            folder / "comparison.html", render("comparison", before=first, after=folder, rows=rows, alone=alone)
        )
        print(f"\nComparison: {(folder / 'comparison.html').resolve()}")
    missing = [f"{folder} has nothing to compare with {line}" for line in alone]
    missing += dict.fromkeys(
        f"{change.name} on {change.setting} is not comparable: the runs differ in {', '.join(change.other_task)}"
        for change in changes
        if change.other_task
    )
    for line in missing:
        print(f"{line}.")
    worse = [change for change in changes if change.verdict == "regression"]
    return [f"{change.measure} of {change.name} on {change.setting} has regressed" for change in worse] + missing
