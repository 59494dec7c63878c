"""`nprim.load_results`."""

import pandas as pd

from nprim_orchestrator.api.arguments import PathLike, as_path
from nprim_orchestrator.stores.results import COLUMNS, open_results


def load_results(folder: PathLike) -> pd.DataFrame:
    """Read a results folder from `bench` or `sitl`, also while that is still running.

    Args:
        folder: The folder.

    Returns:
        One row for each flight, failures included, with the columns of `episodes.csv`. It is read from the folder's
        database, so names and numbers are exact, even if a spreadsheet has saved over the CSV file.

    Raises:
        InputError: The folder holds no results, or they are damaged.
    """
    with open_results(as_path(folder), create=False) as store:
        rows = [row for trial in store.trials() for row in store.rows(trial)]
    columns = dict.fromkeys(COLUMNS) | dict.fromkeys(key for row in rows for key in row)
    table = pd.DataFrame(rows, columns=list(columns))
    table = table.where(table.notna())  # None becomes NaN, as in the CSV file
    # A measure that no flight has, such as the time of a stage, is still a column of numbers.
    return table.astype({name: float for name in table if table[name].isna().all() and name != "hit"})
