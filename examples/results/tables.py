"""Writes the manual's tables from docs/results.csv. Each stands between `<!-- table: NAME -->` and `<!-- end -->`."""

import math
import re
from pathlib import Path

import figures
from scipy.stats import binomtest

ROOT = Path(__file__).parents[2]
PAGES = ROOT / "README.md", ROOT / "docs/results.md"
_PLACE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_OURS, _BASELINES = "neural-primitive", ("fast", "ego", "super", "yopo")
_KEPT_SHARE = 1.02  # of the speed limit


class Lines:
    """The published lines. It remembers the releases of those that were asked for."""

    def __init__(self):
        self._table, self.releases = figures.load(), set()

    def __call__(self, campaign, **labels):
        """Return the one line of a campaign that has these labels."""
        found = self._table[self._table.campaign == campaign]
        for column, value in labels.items():
            found = found[found[column] == value]
        if len(found) != 1:
            raise LookupError(f"docs/results.csv has {len(found)} lines of {campaign} with {labels}")
        self.releases.add(found.release.item())
        return found.iloc[0]


def written_pages():
    """Return the text that each page has with its tables up to date."""
    return {page: _PLACE.sub(_table, page.read_text(encoding="utf-8")) for page in PAGES}


def _table(place):
    lines = Lines()
    head, *rows = TABLES[place[2]](lines)
    text = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (head, ["---"] * len(head), *rows))
    code = (
        "" if place[2].startswith("readme") else f"\nCode: {', '.join(f'`{one}`' for one in sorted(lines.releases))}.\n"
    )
    return f"{place[1]}\n{text}{code}\n{place[3]}"


def number(value, digits=2):
    return "" if math.isnan(value) else f"{value:,.{digits}f}"


def count(line):
    return f"{line.successes:,}/{line.flights:,}"


def success(line):
    low, high = binomtest(int(line.successes), int(line.flights)).proportion_ci(method="wilson")
    return f"{count(line)} ({low:.3f} to {high:.3f})"


def percent(share):
    return f"{100 * share:.1f} %"


def aimed(text, is_met):
    return text if is_met else f"**{text}**"


def planner(line):
    return f"`{line.planner}`" + " ‡" * bool(line.peak_speed_mps > _KEPT_SHARE * line.speed_mps)


def later(line):
    return f"{line.later_s:z.2f} ± {line.later_half_interval_s:.2f}"


def with_speed(line):
    return f"{line.successes}" + f", {line.mean_speed_mps:.1f}" * bool(line.successes)


def readme_field(lines):
    yield "The `field` aircraft: 1.8 kg, a Mid-360, a model of PX4", "With the guard", "With no guard"
    for case, full, off in (
        ("At 4 m/s, in a gusty wind of 4 m/s", lines("field-wind", guard="full"), lines("field-wind", guard="off")),
        ("At 7 m/s, in still air", lines("field-7", guard="full"), lines("field-7", guard="off")),
    ):
        yield case, *(f"{count(line)}, in {line.time_s:.1f} s" for line in (full, off))


def readme_comparison(lines):
    yield "The paper's 1 kg aircraft, at 4 m/s", "Success", "Time s", "Length m", "Jerk m²/s⁵", "Clearance m"
    ours = {"study": "figure-2", "scenario": "dense"}
    for name, line in {
        "**Ours**, with the guard": lines("comparison-ours", guard="full", **ours),
        "**Ours**, with no guard": lines("comparison-ours", guard="off", **ours),
        "The paper's network, with its check": lines("paper-check", planner="npe2enet"),
        "SUPER": lines("comparison", planner="super", **ours),
        "EGO-Planner": lines("comparison", planner="ego", **ours),
        "YOPO": lines("yopo-full"),
        "Fast-Planner": lines("comparison", planner="fast", **ours),
    }.items():
        means = number(line.time_s, 1), number(line.length_m, 1), number(line.jerk_integral, 0)
        yield name, count(line), *means, number(line.min_clearance_m)


def policy(lines):
    yield (
        "Preset",
        "World",
        "Limit m/s",
        "Success",
        "No guard",
        "Time s",
        "Aim s",
        "Plans replaced",
        "Length m",
        "Jerk m²/s⁵",
        "Clearance m",
    )
    thicket = {"study": "thicket-4"}
    for preset, world, line, unguarded, aim_s in (
        ("paper", "`dense`", lines("dense"), lines("dense-unguarded"), 17.0),
        ("paper", "`thicket`", lines("policy", guard="full", **thicket), lines("policy", guard="off", **thicket), 19.5),
        ("paper", "`thicket`", lines("policy", study="thicket-7"), None, 14.0),
        ("paper", "`dense`", lines("policy", study="dense-10"), None, 8.5),
        ("paper", "`poles`", lines("policy", study="poles-15"), None, math.nan),
        ("field", "`dense`, in wind", lines("field-wind", guard="full"), lines("field-wind", guard="off"), 18.5),
        ("field", "`dense`", lines("field-7", guard="full"), lines("field-7", guard="off"), 14.5),
    ):
        yield (
            *(
                f"`{preset}`",
                world,
                f"{line.speed_mps:g}",
                success(line),
                "" if unguarded is None else count(unguarded),
            ),
            *(aimed(number(line.time_s), not line.time_s > aim_s), number(aim_s, 1)),
            aimed(percent(line.rejected), line.rejected < 0.05),
            *(number(line.length_m), number(line.jerk_integral, 0), number(line.min_clearance_m)),
        )


def rivals(lines):
    yield "World", "Limit m/s", "Ours", "Time s", "`hand-set`", "Later by s", "`super`", "Later by s"
    for study, world in (
        ("forests", "dense"),
        ("forests", "thicket"),
        ("thicket-7", "thicket"),
        ("dense-10", "dense"),
        ("poles-15", "poles"),
    ):
        control, rival = (lines("rivals", study=study, scenario=world, planner=name) for name in ("hand-set", "super"))
        ours = f"{control.paired_successes:.0f}", number(control.paired_time_s)
        yield (
            f"`{world}`",
            f"{control.speed_mps:g}",
            *ours,
            control.successes,
            later(control),
            rival.successes,
            later(rival),
        )
    control = lines("rivals", study="unguarded")
    ours = f"{control.paired_successes:.0f}", number(control.paired_time_s)
    yield "`thicket`, no guard", 4, *ours, control.successes, later(control), "", ""


def papers_conditions(lines):
    yield "Planner", "Case", "Success", "Failures", "Length m", "Time s", "Plans rejected"
    cases = {"paper-check": "Check", "paper-noise": "Check, 5 % input noise", "paper-unguarded": "No guard"}
    flown = [(name, campaign) for name in (_OURS, "npe2enet") for campaign in ("paper-check", "paper-noise")]
    for name, campaign in flown + [(name, "paper-unguarded") for name in ("npe2enet", "expert", "straight")]:
        line = lines(campaign, planner=name)
        rejected = percent(line.rejected) if line.guard != "off" else ""
        yield (
            f"`{name}`",
            cases[campaign],
            success(line),
            line.failures,
            number(line.length_m),
            number(line.time_s),
            rejected,
        )


def courses(lines):
    yield "World", "`paper`: success", "Failures", "Time s", "`field`: success", "Failures", "Time s"
    for name, scenario, variant in (
        ("A leg 20 to 90 degrees up or down", "courses:steep_leg", ""),
        ("A wall that must be flown over", "courses:low_wall", ""),
        ("A door in a wall", "courses:wall", "False"),
        ("A window in a wall", "courses:wall", "True"),
        ("A door in the side of a hut", "courses:hut", "False"),
        ("A window in the side of a hut", "courses:hut", "True"),
        *((f"`{world}`", world, "") for world in ("rooms", "trap", "caves", "wires")),
    ):
        both = (lines(f"courses-{preset}", scenario=scenario, variant=variant) for preset in ("paper", "field"))
        yield name, *(cell for line in both for cell in (count(line), line.failures, number(line.time_s, 1)))


def moving(lines):
    yield "Scenario", "Success", "Movers hit (toward)", "Mean speed m/s", "Time s", "Plans rejected", "Best published"
    published = {
        "crowd-7": 0.95,
        "crowd-13": 0.65,
        "crowd-25": 0.4,
        "cubes-50": 0.95,
        "cubes-100": 0.9,
        "cubes-200": 0.64,
    }
    for world, best in published.items():
        line = lines("moving", scenario=world)
        means = number(line.mean_speed_mps), number(line.time_s, 1)
        yield (
            f"`{world}`",
            success(line),
            f"{line.movers_hit} ({line.toward})",
            *means,
            percent(line.rejected),
            number(best),
        )


def walkers(lines):
    yield "Limit m/s", "Guard", "Success", "People hit (toward)", "Time s", "Mean clearance from people m", "Peak m/s"
    for line in (lines("walkers", speed_mps=2), lines("walkers", speed_mps=4), lines("walkers-unguarded")):
        means = number(line.time_s, 1), number(line.mover_clearance_m), number(line.peak_speed_mps)
        yield f"{line.speed_mps:g}", line.guard, success(line), f"{line.movers_hit} ({line.toward})", *means


def approach(lines):
    sides = [lines("approach", variant=str(bearing_deg)) for bearing_deg in range(0, 360, 45)]
    yield "The person's bearing, degrees", *(line.variant for line in sides)
    yield "Stayed clear", *map(count, sides)
    yield "Least clearance m", *(number(line.least_clearance_m) for line in sides)


def ambush(lines):
    yield (
        "Where the person waits",
        "After another has walked in view",
        "With nobody seen before",
        "Toward, of those collisions",
    )
    for place, is_hidden in (("Behind a trunk", True), ("In plain view", False)):
        warned, unwarned = (lines("ambush", variant=f"{has_passer} {is_hidden}") for has_passer in (True, False))
        yield place, count(warned), count(unwarned), f"{unwarned.toward} of {unwarned.movers_hit}"


def moving_baselines(lines):
    yield "Scenario", *(f"`{name}`" for name in _BASELINES)
    for world in ("crowd-7", "crowd-13", "crowd-25", "cubes-50", "cubes-100", "cubes-200"):
        yield (
            f"`{world}`",
            *(with_speed(lines("moving-baselines", scenario=world, planner=name)) for name in _BASELINES),
        )
    yield (
        "`walkers`, `field`, 4 m/s",
        *(with_speed(lines("walkers-baselines", planner=name)) for name in _BASELINES[:3]),
        "",
    )


def scans(lines):
    yield "World", "Success", "Failures", "Mean speed m/s", "Clearance m"
    for world in ("TLS_Clip.laz", "pine_plot.laz", "caves"):
        line = lines("scans", scenario=world)
        yield f"`{world}`", success(line), line.failures, number(line.mean_speed_mps, 1), number(line.min_clearance_m)


def comparison(lines):
    yield (
        "Map",
        "Planner",
        "Success",
        "Length m",
        "Time s",
        "Later than ours by s",
        "Jerk m²/s⁵",
        "Clearance m",
        "Peak m/s",
    )
    for world in ("dense", "sparse"):
        case = {"study": "figure-2", "scenario": world}
        ours = [lines("comparison-ours", guard=guard, **case) for guard in ("full", "check", "off")]
        others = [lines("comparison", planner=name, **case) for name in _BASELINES]
        for line in ours + others + [lines("yopo-full")] * (world == "dense"):
            is_ours = line.planner == _OURS
            yield (
                *(f"`{world}`", planner(line) + f", guard {line.guard}" * is_ours, success(line)),
                *(number(line.length_m), number(line.time_s), "" if is_ours else later(line)),
                *(number(line.jerk_integral, 0), number(line.min_clearance_m), number(line.peak_speed_mps)),
            )


def _compared(lines, name, **labels):
    return lines("comparison-ours" if name == _OURS else "comparison-conditions", planner=name, **labels)


def other_speeds(lines):
    cases = [
        ("slow", "sparse", 2),
        *(("figure-4", world, mps) for world in ("sparse", "dense") for mps in (3, 5, 6, 7)),
    ]
    yield "Planner", *(f"`{world}` {mps}" for _, world, mps in cases)
    for name in (_OURS, *_BASELINES):
        row = [_compared(lines, name, study=study, scenario=world, speed_mps=mps) for study, world, mps in cases]
        yield max(map(planner, row)), *map(with_speed, row)


def range_and_delay(lines):
    yield "Planner", "Equal range: success", "Time s", "Own delay: success", "Time s"
    for name in (_OURS, *_BASELINES):
        row = [_compared(lines, name, study=study) for study in ("equal-range", "own-delay")]
        yield max(map(planner, row)), *(cell for line in row for cell in (success(line), number(line.time_s)))


def speeds(lines):
    yield "Limit m/s", *range(2, 8)
    for world in ("dense", "sparse"):
        for name in (_OURS, "npe2enet"):
            row = (lines("speed", scenario=world, planner=name, speed_mps=mps) for mps in range(2, 8))
            yield f"`{name}`, `{world}`", *map(with_speed, row)


def continuity(lines):
    yield "Planner", "Success", "Largest step in a flight's acceleration, mean m/s²", "Jerk m²/s⁵", "Tracking RMS m"
    for line in (lines("continuity", planner=name) for name in (_OURS, "fixed-library")):
        means = number(line.acceleration_jump_mps2), number(line.jerk_integral, 0), number(line.tracking_rms_m, 3)
        yield f"`{line.planner}`", count(line), *means


def simulators(lines):
    yield "Simulator", "Aircraft and world", "Success", "Native", "Tracking RMS m", "Native", "Later than native by s"
    for simulator, case, line in (
        ("Gazebo", "`paper`, `dense`", lines("gazebo")),
        ("Gazebo", "`field`, `dense` in wind", lines("gazebo-wind")),
        ("Gazebo", "PX4's `x500`, `sparse`", lines("x500-gazebo", scenario="sparse")),
        ("Gazebo", "PX4's `x500`, `easy_forest.world`", lines("x500-gazebo", scenario="easy_forest.world")),
        ("Isaac Lab", "`paper`, `dense`", lines("isaac")),
    ):
        tracking = number(line.tracking_rms_m, 3), number(line.paired_tracking_rms_m, 3)
        yield simulator, case, count(line), f"{line.paired_successes:.0f}/{line.flights}", *tracking, later(line)


def gazebo_worlds(lines):
    yield "World", "Native", "Gazebo", "Isaac Lab"
    for world in ("ridge.sdf", "walls.sdf", "ACL_office.world", "easy_forest.world"):
        row = (lines(f"worlds-{simulator}", scenario=world) for simulator in ("native", "gazebo", "isaac"))
        yield f"`{world}`", *(count(line) + f" ({line.failures})" * bool(line.failures) for line in row)


TABLES = {
    table.__name__: table
    for table in (
        *(readme_field, readme_comparison, policy, rivals, papers_conditions, courses),
        *(moving, walkers, approach, ambush, moving_baselines, scans),
        *(comparison, other_speeds, range_and_delay, speeds, continuity, simulators, gazebo_worlds),
    )
}
