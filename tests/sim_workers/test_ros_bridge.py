"""The bridge, on a real ROS master, with a node of ours in the place of each official one."""

from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from nprim_models.errors import InputError
from nprim_models.planners.protocol import Briefing
from nprim_sim_workers.external.ros import graph
from nprim_sim_workers.external.ros.planner import OfficialPlanner
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.worlds.world import World
from rigs import course, fly_with, trials_of

pytestmark = pytest.mark.ros
NODE = Path(__file__).parents[1] / "ros_node.py"
LAUNCH = '<launch><node><param name="{}/resolution" value="0.1"/><param name="a" value="$(arg a)"/></node></launch>'
SUPER = """
fsm: {click_goal_topic: /goal, cmd_topic: /cmd, mpc_cmd_topic: /plan}
rog_map: {ros_callback: {odom_topic: /odom, cloud_topic: /cloud}}
"""
LAWN = {"start": [100, 7, 3], "goal": [104, 7, 4], "forest": {"cylinders": 0, "rings": 0}}


def official(folder, kind, behaviour="flies", ros=(), **campaign):
    """A trial of a workspace that is laid out as catkin would."""
    planner, server = (f'#!/bin/sh\nexec /usr/bin/python3 {NODE} {kind} {how} "$@"' for how in (behaviour, "server"))
    files = {
        "devel/lib/ego_planner/ego_planner_node": planner,
        "devel/lib/ego_planner/traj_server": server,
        "src/planner/plan_manage/launch/advanced_param.xml": LAUNCH.format("grid_map"),
        "devel/lib/plan_manage/fast_planner_node": planner,
        "devel/lib/plan_manage/traj_server": server,
        "src/fast_planner/plan_manage/launch/kino_algorithm.xml": LAUNCH.format("sdf_map"),
        "devel/lib/super_planner/fsm_node": planner,
        "src/SUPER/super_planner/config/click_smooth_ros1.yaml": SUPER,
        "run/test_yopo_ros_new.py": planner,
        "flightlib/configs/traj_opt.yaml": "vel_max: 6.0",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        (folder / name).chmod(0o755)
    ros = {kind: str(folder), "yopo_python": "/bin/sh", **dict(ros)}
    settings = {"speeds_mps": [2], "baselines": {"fast": {"input": "depth"}}, "scenario": LAWN} | campaign
    return trials_of(planners=[f"official-{kind}"], ros=ros, **settings)[0]


@pytest.mark.parametrize("kind", ["ego", "fast", "super", "yopo"])
def test_a_node_gets_the_goal_the_speed_limit_and_the_view(tmp_path, kind):
    trial, before = official(tmp_path, kind), psutil.Process().children()
    wall = World(columns=np.array([[6.0, 0.0, 0.5, 9.0, 0.0, 20.0]]))
    route = course((20.0, 0.0, 5.0), world=wall)
    with closing(
        OfficialPlanner(kind, trial.build, Briefing(2.0, 0.15, route.fence), trial.baselines, trial.sensor)
    ) as nodes:
        plan = nodes.plan
        nodes.plan = lambda observation: plan(observation) if observation.time_s < 3 else None
        flight = fly_with(route, nodes)
    x, _, z = flight.states[-1, :3]
    assert (flight.outcome, flight.detail) == ("stuck", "")
    assert 2.7 < x < 3.6  # it brakes 3 m from the wall
    assert z - 3 == pytest.approx(x / 10, abs=0.02)
    assert np.linalg.norm(flight.references_W[200] - flight.references_W[160]) == pytest.approx(2 * 0.2, abs=0.02)
    assert psutil.Process().children() == before


@pytest.mark.parametrize(
    ("behaviour", "outcome", "detail"),
    [
        ("flies", "success", ""),
        ("dies", "planner_error", "status 3: last words"),
        ("hangs", "planner_error", "busy for"),
    ],
)
def test_a_flight_gets_its_row_however_the_node_fares(tmp_path, monkeypatch, behaviour, outcome, detail):
    monkeypatch.setattr(graph, "STEP_S", 2.0 if behaviour == "hangs" else graph.STEP_S)
    trial = official(tmp_path, "ego", behaviour)
    (runner := Benchmarker([trial], {})).start()
    row = runner.fly(EpisodeSpec(trial, 0)).measures
    assert (row["outcome"], row["replans"]) == (outcome, 1)
    assert detail in row["detail"]


def test_a_python_without_ros_is_wrong_input_and_not_the_planners_fault(tmp_path):
    trial = official(tmp_path, "ego", ros={"python": "/bin/false"})
    with pytest.raises(InputError, match=r"set ros\.python"):
        Benchmarker([trial], {}).start()


def test_so_is_a_node_that_cannot_start(tmp_path):
    trial = official(tmp_path, "ego")
    Path(trial.build.files["planner"]).write_text("#!/bin/sh\necho libplan_env.so: not found; exit 127")
    with pytest.raises(InputError, match=r"does not start.*libplan_env"):
        Benchmarker([trial], {}).start()
