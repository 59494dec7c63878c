"""The report: one HTML file that needs nothing else, and its tables and figures as files for a paper."""

import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from matplotlib.figure import Figure

from nprim_orchestrator.reporting import charts
from nprim_orchestrator.reporting.html import render
from nprim_orchestrator.reporting.latex import to_latex
from nprim_orchestrator.reporting.style import data_url, encoded, styles_of
from nprim_orchestrator.reporting.summary import Summary, by_setting
from nprim_orchestrator.reporting.tables import MEANS, OVERSPEED, cells_of, figures_of, pairs_of
from nprim_orchestrator.reporting.top_view import Track, close_up, overview
from nprim_orchestrator.stores.results import ResultStore
from nprim_orchestrator.stores.spreadsheet import records_to_csv
from nprim_sim_workers.worlds.scenario import Course

_DRAWN_SETTINGS, _FAILURES = 16, 24  # more would make a page too slow to make, and too large to send
_PRINTED = ("planner", "guard", "rate (95 % interval)", *(heading for heading, _ in MEANS.values()), "plan ms")


class Report:
    def __init__(self, summaries: Sequence[Summary], store: ResultStore) -> None:
        self._store, self._styles = store, styles_of(line.name for line in summaries)
        groups = by_setting(summaries)
        self.tables = {setting: [*map(cells_of, lines)] for setting, lines in groups.items()}
        pairs = {setting: found for setting, lines in groups.items() if (found := pairs_of(lines))}
        self.files = {
            "summary.csv": records_to_csv([*map(figures_of, summaries)]),
            "summary.tex": to_latex(self.tables, _PRINTED).encode(),
            "pairs.csv": records_to_csv([{"setting": key} | pair for key, found in pairs.items() for pair in found]),
            "pairs.tex": to_latex(pairs).encode(),
        }
        self.page = render(
            "report",
            tables=self.tables,
            pairs=pairs,
            pictures={key: self._pictures(key, lines) for key, lines in [*groups.items()][:_DRAWN_SETTINGS]},
            trends=[self._picture(*one) for one in islice(charts.trends(summaries, self._styles), _DRAWN_SETTINGS)],
            failures=self._gallery(summaries),
            failed=sum(int((~line.won).sum()) for line in summaries),
            flights=sum(len(line.seeds) for line in summaries),
            overspeed=OVERSPEED,
            policies={line.trial.planner: line.trial.policy_sha256 for line in summaries if line.trial.policy_sha256},
        )

    def _picture(self, caption: str, figure: Figure, kind: str = "svg") -> Mapping[str, str]:
        """For the page; it also becomes a PDF."""
        words = "-".join(re.findall("[a-z0-9]+", caption.lower()))[:80]
        name = f"{1 + sum(name.endswith('.pdf') for name in self.files):02d}-{words}.pdf"
        self.files[name] = encoded(figure, "pdf")
        return {"caption": caption, "file": name, "url": data_url(figure, kind)}

    def _pictures(self, setting: str, lines: Sequence[Summary]) -> list[Mapping[str, str]]:
        seed = int(min(line.seeds[0] for line in lines))
        pictures = [self._picture(f"Measures: {setting}", charts.measures(lines, self._styles))]
        if tracks := [track for line in lines if (track := self._track(line, seed)) and len(track.positions)]:
            figure = overview(self._course(lines[0], seed), tracks)
            pictures.append(self._picture(f"The first world, seed {seed}: {setting}", figure, "png"))
        return pictures

    def _course(self, line: Summary, seed: int) -> Course:
        return line.trial.course(seed, self._store.files(line.trial))

    def _track(self, line: Summary, seed: int) -> Track | None:
        outcome = line.outcome_of(seed)
        return (
            Track(line.name, outcome, self._store.outline(line.trial, seed), self._styles[line.name])
            if outcome
            else None
        )

    def _gallery(self, summaries: Sequence[Summary]) -> list[dict[str, Any]]:
        """Each line's first failure, then each one's second, and so on."""
        failed = [[(line, int(seed)) for seed in line.seeds[~line.won][:_FAILURES]] for line in summaries]
        cards = []
        for line, seed in [*filter(None, chain(*zip_longest(*failed)))][:_FAILURES]:
            row, track, folder = self._store.row(line.trial, seed), self._track(line, seed), str(self._store.folder)
            picture = (
                data_url(close_up(self._course(line, seed), track), "png") if track and len(track.positions) else None
            )
            command = ["nprim", "replay", f"./{folder}" if folder.startswith("-") else folder, row["episode_id"]]
            setting = ", ".join(line.setting.values())
            cards.append(
                {"name": line.name, "setting": setting, "row": row, "url": picture, "command": shlex.join(command)}
            )
        return cards
