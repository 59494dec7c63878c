"""How each official planner is started and spoken to. It is given the same settings as our implementation of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from nprim_models.baselines.settings import Baselines, Ego, Fast
from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.external.ros import messages
from nprim_sim_workers.external.ros.graph import Node
from nprim_sim_workers.external.ros.workspace import Build

PLANNER = "planner"  # the node whose CPU time counts
GOAL_HEIGHTS_M = {"ego": 1.0, "fast": 1.0, "super": 1.5, "yopo": 2.0}  # each replaces a goal's z by this


@dataclass(frozen=True)
class Task:
    """What an official planner is configured for."""

    build: Build
    baselines: Baselines
    sensor: Sensor
    speed_mps: float
    box: Array  # (2, 3): what a map must cover, in the nodes' frame, where its middle is above the origin
    folder: Path  # for files that are written for the nodes


@dataclass(frozen=True)
class Profile:
    """An official planner's nodes, and the topics that it reads and writes."""

    nodes: Sequence[Node]
    odometry: str
    view: str  # for a cloud or an image, as the sensor is
    goal: tuple[str, str]  # the topic and its type
    command: str
    plans: str | None  # without one, each view counts as a plan
    camera: str | None = None  # for the optical frame's pose
    no_return_m: float = 0.0  # in an image


def _launch_parameters(file: str) -> dict[str, Any]:
    """Those with a plain value. The others take the launch file's arguments."""
    values = {param.attrib["name"]: param.attrib["value"] for param in ElementTree.parse(file).iter("param")}
    return {name: yaml.safe_load(value) for name, value in values.items() if "$(" not in value}


def _spline_planner(task: Task, settings: Ego | Fast, grid: str, own: dict[str, Any], ahead_s: float) -> Profile:
    sensor, files, (low, high) = task.sensor, task.build.files, task.box.tolist()
    mapping = {f"map_size_{axis}": high[i] - low[i] for i, axis in enumerate("xyz")} | {
        "ground_height": low[2],
        "virtual_ceil_height": high[2] - 0.2,
        "obstacles_inflation": settings.inflation_m,
        "pose_type": 1,
        "skip_pixel": 1,  # our image already has every second pixel of theirs
        "fx": sensor.columns / 2 / math.tan(math.radians(min(sensor.horizontal_deg, 179)) / 2),
        "fy": sensor.rows / 2 / math.tan(math.radians(sensor.vertical_deg) / 2),
        "cx": (sensor.columns - 1) / 2,
        "cy": (sensor.rows - 1) / 2,
    }
    parameters = (
        _launch_parameters(files["settings"]) | own | {f"{grid}/{key}": value for key, value in mapping.items()}
    )
    for limit, value in (("vel", task.speed_mps), ("acc", settings.acceleration_mps2)):
        parameters |= {
            f"{part}_{limit}": value for part in ("manager/max", "optimization/max", "search/max", "bspline/limit")
        }
    parameters |= {
        "fsm/flight_type": 1,
        "fsm/waypoint_num": 0,
        "fsm/thresh_replan": settings.replan_m,
        "manager/control_points_distance": settings.spacing_m,
        "optimization/dist0": settings.clearance_m,
    }
    planner = Node(PLANNER, [files["planner"], f"/{grid}/odom:=/odom_world"], parameters)
    server = Node("server", [files["server"]], {"traj_server/time_forward": ahead_s})
    view, camera = (f"/{grid}/depth", f"/{grid}/pose") if sensor.spec.is_camera else (f"/{grid}/cloud", None)
    goal = "/waypoint_generator/waypoints", messages.PATH
    return Profile([planner, server], "/odom_world", view, goal, "/position_cmd", "/planning/bspline", camera)


def _ego(task: Task) -> Profile:
    settings = task.baselines.ego
    own = dict.fromkeys(("fsm/planning_horizon", "manager/planning_horizon"), settings.horizon_m)
    return _spline_planner(task, settings, "grid_map", own, 1.0)


def _fast(task: Task) -> Profile:
    return _spline_planner(task, task.baselines.fast, "sdf_map", {"search/horizon": task.baselines.fast.horizon_m}, 1.5)


def _rewritten(source: str, changes: dict[str, Any], target: Path) -> dict[str, Any]:
    """A YAML file with some values changed; their keys are paths such as `a/b`."""
    config = yaml.safe_load(Path(source).read_bytes())
    for key, value in changes.items():
        *tables, name = key.split("/")
        reduce(lambda table, inner: table.setdefault(inner, {}), tables, config)[name] = value
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(yaml.safe_dump(config), encoding="utf-8")
    return config


def _super(task: Task) -> Profile:
    settings, files, path = task.baselines.super, task.build.files, task.folder / "super.yaml"
    changes = {
        "fsm/click_height": GOAL_HEIGHTS_M["super"],
        "super_planner/visualization_en": False,
        "super_planner/planning_horizon": settings.horizon_m,
        "super_planner/robot_r": settings.radius_m,
        "super_planner/corridor_bound_dis": settings.corridor_margin_m,
        "super_planner/corridor_line_max_length": settings.seed_line_m,
        "super_planner/safe_corridor_line_max_length": settings.backup_line_m,
        "super_planner/receding_dis": settings.kept_m,
        "traj_opt/boundary/max_vel": task.speed_mps,
        "traj_opt/boundary/max_acc": settings.acceleration_mps2,
        "traj_opt/boundary/max_omg": settings.body_rate_radps,
        "traj_opt/boundary/min_acc_thr": settings.thrust_mps2[0],
        "traj_opt/boundary/max_acc_thr": settings.thrust_mps2[1],
        "rog_map/resolution": settings.cell_m,
        "rog_map/inflation_resolution": 2 * settings.cell_m,
        "rog_map/inflation_step": settings.inflation_cells,
        "rog_map/map_size": [50, 50, 6] if settings.cell_m >= 0.1 else [30, 30, 6],
        "rog_map/map_sliding/enable": True,
        "rog_map/virtual_ground_height": task.box.item(0, 2),
        "rog_map/virtual_ceil_height": task.box.item(1, 2),
        "rog_map/visualization/enable": False,
    }
    config = _rewritten(files["settings"], changes, path)
    fsm, inputs = config["fsm"], config["rog_map"]["ros_callback"]
    nodes, goal = (
        [Node(PLANNER, [files["planner"]], {"config_path": str(path)})],
        (fsm["click_goal_topic"], messages.POSE),
    )
    return Profile(nodes, inputs["odom_topic"], inputs["cloud_topic"], goal, fsm["cmd_topic"], fsm["mpc_cmd_topic"])


def _yopo(task: Task) -> Profile:
    build = task.build
    assert build.interpreter is not None
    _rewritten(build.files["settings"], {"vel_max": task.speed_mps}, task.folder / "flightlib/configs/traj_opt.yaml")
    # Its argument parser would refuse the name that every other node is given.
    command = ["sh", "-c", 'exec "$0" "$1"', build.interpreter, build.files["planner"]]
    nodes, goal = [Node(PLANNER, command, {}, {"FLIGHTMARE_PATH": str(task.folder)})], "/move_base_simple/goal"
    odometry, far_m = "/juliett/ground_truth/odom", task.sensor.range_m
    return Profile(nodes, odometry, "/depth_image", (goal, messages.POSE), "/so3_control/pos_cmd", None, None, far_m)


PROFILES: dict[str, Callable[[Task], Profile]] = {"ego": _ego, "fast": _fast, "super": _super, "yopo": _yopo}
