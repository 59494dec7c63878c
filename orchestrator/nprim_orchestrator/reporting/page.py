"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import combinations

from jinja2 import Environment, PackageLoader, StrictUndefined

from nprim_orchestrator.reporting.statistics import Pairing, paired_test
from nprim_orchestrator.reporting.summary import OVERSPEED, Summary, by_setting
from nprim_orchestrator.reporting.top_view import Track, draw
from nprim_orchestrator.stores.results import ResultStore

_VIEWS = 4  # for each setting


def render_page(summaries: Sequence[Summary], store: ResultStore) -> str:
    sections = [
        {"setting": setting, "lines": lines, "pairs": _pairs(lines), "views": _views(lines, store)}
        for setting, lines in by_setting(summaries).items()
    ]
    loader = PackageLoader("nprim_orchestrator", "reporting")
    return (
        Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        .get_template("page.html.jinja")
        .render(
            sections=sections,
            overspeed=OVERSPEED,
            policies={line.trial.planner: line.trial.policy_sha256 for line in summaries if line.trial.policy_sha256},
        )
    )


def _pairs(lines: Sequence[Summary]) -> list[tuple[str, str, Pairing]]:
    pairs = [(a.name, b.name, paired_test(a.successes, b.successes)) for a, b in combinations(lines, 2)]
    return [pair for pair in pairs if pair[2].worlds]


def _views(lines: Sequence[Summary], store: ResultStore) -> list[tuple[int, str]]:
    """Seeds with their pictures: the first world, then the first failure of each planner, then the next worlds."""
    seeds = sorted({seed for line in lines for seed in line.outcomes})
    failures = [min(failed) for line in lines if (failed := [seed for seed, won in line.successes.items() if not won])]
    views = []
    for seed in list(dict.fromkeys([seeds[0], *failures, *seeds]))[:_VIEWS]:
        tracks = [
            Track(line.name, line.outcomes[seed], store.outline(line.trial, seed), style)
            for style, line in enumerate(lines)
            if seed in line.outcomes
        ]
        views.append((seed, b64encode(draw(lines[0].trial.course(seed), tracks)).decode()))
    return views
