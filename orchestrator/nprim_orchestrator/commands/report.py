"""`nprim report`: a benchmark's folder into a table and a page."""

from pathlib import Path

from nprim_models.errors import InputError
from nprim_models.files import write_whole
from nprim_orchestrator.reporting.page import render_page
from nprim_orchestrator.reporting.summary import summarise
from nprim_orchestrator.reporting.terminal import print_table
from nprim_orchestrator.stores.results import REPORT, ResultStore, open_results


def report(folder: Path) -> None:
    with open_results(folder, create=False) as store:
        publish(store)


def publish(store: ResultStore) -> None:
    summaries = [summarise(trial, store.rows(trial)) for trial in store.trials()]
    if not summaries:
        raise InputError(f"{store.folder} holds no finished flight yet")
    write_whole(store.folder / REPORT, render_page(summaries, store).encode())
    print_table(summaries)
    print(f"Report: {(store.folder / REPORT).resolve()}")
