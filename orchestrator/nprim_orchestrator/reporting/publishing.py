"""A benchmark's report into its folder, and its tables onto the terminal."""

from pathlib import Path

from nprim_models.errors import InputError
from nprim_models.files import write_whole
from nprim_orchestrator.reporting.page import Report
from nprim_orchestrator.reporting.summary import Summary, summarise
from nprim_orchestrator.reporting.tables import LEGEND, PLAN_MS
from nprim_orchestrator.reporting.terminal import print_table
from nprim_orchestrator.stores.results import REPORT, ResultStore

_PRINTED = ("planner", "guard", "success", "rate (95 % interval)", "failures")
_PRINTED_MEASURES = ("length m", "time s", "peak m/s", PLAN_MS, "rejected")


def publish(store: ResultStore, quiet: bool = False) -> list[Summary]:
    summaries = [summarise(trial, store.rows(trial)) for trial in store.trials()]
    if not summaries:
        raise InputError(f"{store.folder} holds no finished flight yet")
    made, folder = Report(summaries, store), store.folder / "report"
    folder.mkdir(exist_ok=True)
    index = folder / ".figures"  # so that those which have gone out of date are removed, and nothing of the user's
    if index.exists():
        for name in index.read_text(encoding="utf-8").split():
            (folder / Path(name).name).unlink(missing_ok=True)
    for name, content in (made.files | {index.name: "\n".join(made.files).encode()}).items():
        write_whole(folder / name, content)
    write_whole(store.folder / REPORT, made.page)
    if not quiet:
        for setting, rows in made.tables.items():
            print_table(setting, rows, _PRINTED + _PRINTED_MEASURES)
        print(f"\n{LEGEND}\nReport: {(store.folder / REPORT).resolve()}")
    return summaries
