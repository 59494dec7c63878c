"""The report: one HTML file that needs nothing else, and its tables and figures as files for a paper."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any

from matplotlib.figure import Figure

from nprim_models.errors import InputError
from nprim_orchestrator.reporting import charts
from nprim_orchestrator.reporting.display_names import display_name
from nprim_orchestrator.reporting.html import render
from nprim_orchestrator.reporting.paper_tables import pairs_tex, summary_tex
from nprim_orchestrator.reporting.style import COLUMN_IN, PAGE_IN, data_url, encoded, styles_of
from nprim_orchestrator.reporting.summary import OVERSPEED, OVERSPEED_IN_WIND, Summary, by_setting
from nprim_orchestrator.reporting.tables import PLAN_MS, figures_of, pairs_of, rows_of
from nprim_orchestrator.reporting.top_view import FlownPath, close_up, overview
from nprim_orchestrator.reporting.trends import trends
from nprim_orchestrator.stores.results import ResultStore
from nprim_orchestrator.stores.spreadsheet import records_to_csv
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.contact import TOWARD_MPS, approach_in_words
from nprim_sim_workers.jobs.benchmark import OUTLINE_STEPS
from nprim_sim_workers.worlds.scenario import Course

# More than these would make a page too slow to make, and too large to send.
_DRAWN_SETTINGS = 16  # tables that get figures
_FAILURES = 24  # failed flights in the gallery


class Report:
    """Renders the page as `page`, and the files of the `report/` folder as `files`."""

    def __init__(self, summaries: Sequence[Summary], store: ResultStore) -> None:
        self._store, self._styles = store, styles_of(line.name for line in summaries)
        groups = by_setting(summaries)
        tables = {setting: rows_of(lines) for setting, lines in groups.items()}
        pairs = {setting: found for setting, lines in groups.items() if (found := pairs_of(lines))}
        self.files = {
            "summary.csv": records_to_csv([*map(figures_of, summaries)]),
            "summary.tex": summary_tex(groups).encode(),
            "pairs.csv": records_to_csv([{"setting": key} | pair for key, found in pairs.items() for pair in found]),
            "pairs.tex": pairs_tex(pairs, summaries).encode(),
        }
        self.page = render(
            "report",
            tables=tables,
            pairs=pairs,
            pictures={key: self._pictures(key, lines) for key, lines in [*groups.items()][:_DRAWN_SETTINGS]},
            trends=[self._picture(*one) for one in islice(trends(summaries, self._styles), _DRAWN_SETTINGS)],
            failures=self._gallery(summaries),
            failed=sum(int((~line.succeeded).sum()) for line in summaries),
            flights=sum(len(line.seeds) for line in summaries),
            has_movers=any(line.has_movers for line in summaries),
            toward_mps=TOWARD_MPS,
            overspeed=OVERSPEED,
            overspeed_in_wind=OVERSPEED_IN_WIND,
            plan_heading=PLAN_MS,
            releases=list(dict.fromkeys(line.trial.release for line in summaries)),
            policies=sorted({(one.trial.planner, sha256) for one in summaries if (sha256 := one.trial.policy_sha256)}),
        )

    def _picture(self, caption: str, draw: Callable[[float], Figure], kind: str = "svg") -> Mapping[str, str]:
        """Return a figure as the page needs it, and add it to the files as a PDF for two columns and one for one."""
        words = "-".join(re.findall("[a-z0-9]+", caption.lower()))[:80]
        name = f"{1 + sum(name.endswith('.pdf') for name in self.files) // 2:02d}-{words}"
        self.files[f"{name}.pdf"] = encoded(figure := draw(PAGE_IN), "pdf")
        self.files[f"{name}-column.pdf"] = encoded(draw(COLUMN_IN), "pdf")
        return {"caption": caption, "file": f"{name}.pdf", "url": data_url(figure, kind)}

    def _pictures(self, setting: str, lines: Sequence[Summary]) -> list[Mapping[str, str]]:
        seed = int(min(line.seeds[0] for line in lines))
        pictures = [self._picture(f"Measures: {setting}", partial(charts.measures, lines, self._styles))]
        paths = [path for line in lines if (path := self._path(line, seed)) and len(path.positions)]
        if paths and (course := self._course(lines[0], seed)):
            pictures.append(
                self._picture(f"The first world, seed {seed}: {setting}", partial(overview, course, paths), "png")
            )
        return pictures

    def _course(self, line: Summary, seed: int) -> Course | None:
        """Return a flight's course, or None for a world that this release cannot make again."""
        try:
            return self._store.course_to_draw(line.trial, seed)
        except InputError:
            return None

    def _path(self, line: Summary, seed: int) -> FlownPath | None:
        if not (outcome := line.outcome_of(seed)):
            return None
        store, trial = self._store, line.trial
        outline, tracks = store.outline(trial, seed), store.last_tracks(trial, seed)
        # In SITL the outline may go on after the judge's verdict.
        end_s = max(store.row(trial, seed)["time_s"] or 0.0, (len(outline) - 2) * OUTLINE_STEPS * STEP_S)
        return FlownPath(display_name(line), outcome, outline, self._styles[line.name], end_s, tracks)

    def _gallery(self, summaries: Sequence[Summary]) -> list[dict[str, Any]]:
        """Return the failures to show: each line's first, then each one's second, and so on."""
        failed = [[(line, int(seed)) for seed in line.seeds[~line.succeeded][:_FAILURES]] for line in summaries]
        entries = []
        for line, seed in [*filter(None, chain(*zip_longest(*failed)))][:_FAILURES]:
            row, path, folder = self._store.row(line.trial, seed), self._path(line, seed), str(self._store.folder)
            course = self._course(line, seed) if path and len(path.positions) else None
            picture = data_url(close_up(course, path), "png") if course and path else None
            command = ["nprim", "replay", f"./{folder}" if folder.startswith("-") else folder, row["episode_id"]]
            setting = ", ".join(line.setting.values())
            entry = {"name": line.name, "setting": setting, "row": row, "url": picture, "command": shlex.join(command)}
            entries.append(entry | {"contact": _contact_of(row)})
        return entries


def _contact_of(row: Mapping[str, Any]) -> str:
    """Return a sentence on what a flight hit, or nothing for any other failure."""
    if not row.get("hit"):
        return ""
    return f"It hit something {row['hit']}, and was {approach_in_words(row['approach_mps'])}. "
