"""Writes a benchmark's report into its folder, and prints its tables."""

from pathlib import Path

from nprim_models.core.files import write_whole
from nprim_models.errors import InputError
from nprim_orchestrator.reporting.page import Report
from nprim_orchestrator.reporting.summary import Summary, by_setting, summarise
from nprim_orchestrator.reporting.tables import LEGEND, MOVER_CLEARANCE, MOVERS_HIT, MOVERS_LEGEND, PLAN_MS, rows_of
from nprim_orchestrator.reporting.terminal import print_table
from nprim_orchestrator.stores.folder import is_read_only
from nprim_orchestrator.stores.results import REPORT, ResultStore

_PRINTED = ("planner", "guard", "success", "rate (95 % interval)", "failures")
_PRINTED_MEASURES = ("length m", "time s", "peak m/s", PLAN_MS, "rejected")
_PRINTED_MOVERS = (MOVERS_HIT, MOVER_CLEARANCE, "mean m/s")


def publish(store: ResultStore, quiet: bool = False) -> list[Summary]:
    """Write the report, unless the folder is read-only, and print the tables, unless quiet. Returns their lines."""
    summaries = [summarise(trial, store.rows(trial)) for trial in store.trials()]
    if not summaries:
        raise InputError(f"{store.folder} holds no finished flight yet")
    if is_read_only(store.folder):
        ending = f"{store.folder} is read-only, so no report is written. For one, run this on a copy."
    else:
        _write(Report(summaries, store), store.folder)
        ending = f"Report: {(store.folder / REPORT).resolve()}"
    if not quiet:
        for setting, lines in by_setting(summaries).items():
            of_movers = _PRINTED_MOVERS if any(line.has_movers for line in lines) else ()
            print_table(setting, rows_of(lines), _PRINTED + of_movers + _PRINTED_MEASURES)
        legend = f"{LEGEND} {MOVERS_LEGEND}" if any(line.has_movers for line in summaries) else LEGEND
        print(f"\n{legend}\n{ending}")
    return summaries


def _write(made: Report, results: Path) -> None:
    (folder := results / "report").mkdir(exist_ok=True)
    index = folder / ".figures"  # so that those which have gone out of date are removed, and nothing of the user's
    if index.exists():
        for name in index.read_text(encoding="utf-8").split():
            (folder / Path(name).name).unlink(missing_ok=True)
    for name, content in (made.files | {index.name: "\n".join(made.files).encode()}).items():
        write_whole(folder / name, content)
    write_whole(results / REPORT, made.page)
