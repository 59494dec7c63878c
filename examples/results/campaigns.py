"""The published campaigns, each as the arguments of `nprim.bench`."""

from pathlib import Path

STUDIES = Path(__file__).parents[1] / "studies"
OURS = {"planners": ["neural-primitive"]}
BASELINES = ["fast", "ego", "super", "yopo"]
_PAPERS_CHECK = {"guard": "check"}
_BOTH_GUARDS = {"sweep": {"guard": ["full", "off"]}}


def _study(name, **arguments):
    return {"campaign": STUDIES / f"{name}.toml", **arguments}


def campaigns(data):
    """Return them by name. `data` is the folder that holds other groups' files, which docs/results.md lists."""
    x500 = {"vehicle": {"model": str(data / "gazebo/px4/models/x500/model.sdf")}}
    forest = data / "gazebo/sando/easy_forest.world"
    worlds = [
        data / "gazebo" / name for name in ("px4/worlds/ridge.sdf", "px4/worlds/walls.sdf", "sando/ACL_office.world")
    ]
    scans = [data / "forests/spanner/TLS_Clip.laz", data / "forests/treels/pine_plot.laz"]
    field, on_gazebo = OURS | {"preset": "field"}, {"sim": "gazebo"}
    return {
        "dense": OURS | {"episodes": 2000},
        "dense-unguarded": OURS | {"episodes": 300, "guard": "off"},
        "policy": _study("policy"),
        "field-wind": _study("wind", **_BOTH_GUARDS),
        "field-7": field | {"episodes": 300, "speed_mps": 7} | _BOTH_GUARDS,
        "field-gusts": field | {"episodes": 50, "vehicle": {"conditions": {"wind_mps": [0, 5, 0], "gust_mps": 5}}},
        "rivals": _study("rivals"),
        "paper-check": {"planners": ["neural-primitive", "npe2enet"], "episodes": 300, **_PAPERS_CHECK},
        "paper-noise": {"planners": ["neural-primitive", "npe2enet"], "input_noise": 0.05, **_PAPERS_CHECK},
        "paper-unguarded": {"planners": ["npe2enet", "expert", "straight"], "guard": "off"},
        "courses-paper": _study("courses", studies=["courses", "paper-openings"]),
        "courses-field": _study("courses", studies=["courses", "field-openings"], preset="field"),
        "moving": _study("moving", studies="published"),
        "walkers": _study("moving", studies="walkers", preset="field"),
        "walkers-unguarded": field | {"scenarios": "walkers", "guard": "off"},
        "approach": _study("approach"),
        "ambush": _study("ambush"),
        "moving-baselines": _study("moving-baselines", studies="published"),
        "walkers-baselines": _study("moving-baselines", studies="walkers", preset="field"),
        "scans": OURS | {"scenarios": [*scans, "caves"], "episodes": 150, "seed": 1},
        "comparison-ours": _study("comparison", **OURS),
        "comparison": _study("comparison", planners=BASELINES, studies="figure-2"),
        "yopo-full": _study("comparison", planners=["yopo-full"], scenarios="dense", studies="figure-2"),
        "comparison-conditions": _study(
            "comparison", planners=BASELINES, studies=["slow", "figure-4", "equal-range", "own-delay"]
        ),
        "speed": _study("speed"),
        "continuity": _study("continuity", traces=False),
        "gazebo": OURS | on_gazebo,
        "isaac": OURS | {"sim": "isaac", "episodes": 40},
        "gazebo-wind": _study("wind", episodes=40, **on_gazebo),
        "x500-gazebo": OURS | x500 | {"scenarios": ["sparse", forest], "episodes": 40},
        "x500-native": OURS | x500 | {"scenarios": ["sparse", forest], "episodes": 40, "sim": "native"},
        **{
            f"worlds-{sim}": OURS | {"scenarios": [*worlds, forest], "episodes": 5, "sim": sim}
            for sim in ("native", "gazebo", "isaac")
        },
    }


# Each of these is compared, world by world, with the lines of the others that have its scenario and speed limit.
PAIRED_WITH = {
    "rivals": ("dense", "policy"),
    "comparison": ("comparison-ours",),
    "yopo-full": ("comparison-ours",),
    "gazebo": ("dense",),
    "isaac": ("dense",),
    "gazebo-wind": ("field-wind",),
    "x500-gazebo": ("x500-native",),
}
