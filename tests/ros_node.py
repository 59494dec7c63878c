"""A small ROS node that speaks as each official planner does. It flies at its goal, and stops before what it sees.

ROS's own Python runs it, as `ros_node.py KIND [BEHAVIOUR]`.
"""

import math
import os
import struct
import sys
import time

import genpy.dynamic
import rospy
import yaml
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Empty, Header

KIND, BEHAVIOUR = sys.argv[1:3]
rospy.init_node("planner")
if BEHAVIOUR == "server":
    rospy.spin()
    sys.exit()

extra = "geometry_msgs/Vector3 jerk\n" * (KIND == "super")  # the same name, and another layout
parts = "".join(f"geometry_msgs/Vector3 {name}\n" for name in ("position", "velocity", "acceleration"))
included = {"std_msgs/Header": Header._full_text, "geometry_msgs/Vector3": "float64 x\nfloat64 y\nfloat64 z"}
text = f"Header header\n{parts}{extra}float64 yaw" + "".join(
    f"\n{'=' * 80}\nMSG: {k}\n{v}" for k, v in included.items()
)
Command = genpy.dynamic.generate_dynamic("quadrotor_msgs/PositionCommand", text)["quadrotor_msgs/PositionCommand"]
Command._full_text, Command._type = text, "quadrotor_msgs/PositionCommand"

if KIND == "super":
    with open(rospy.get_param("~config_path")) as file:  # noqa: PTH123
        config = yaml.safe_load(file)
    speed, height = config["traj_opt"]["boundary"]["max_vel"], config["fsm"]["click_height"]
    odometry, view, goal_topic, command, plans = (
        "/odom",
        ("/cloud", PointCloud2),
        ("/goal", PoseStamped),
        "/cmd",
        "/plan",
    )
elif KIND == "yopo":
    with open(os.environ["FLIGHTMARE_PATH"] + "/flightlib/configs/traj_opt.yaml") as file:  # noqa: PTH123
        speed, height = yaml.safe_load(file)["vel_max"], 2.0
    odometry, view, plans = "/juliett/ground_truth/odom", ("/depth_image", Image), "/unused"
    goal_topic, command = ("/move_base_simple/goal", PoseStamped), "/so3_control/pos_cmd"
else:
    grid = {"ego": "grid_map", "fast": "sdf_map"}[KIND]
    assert rospy.get_param(f"~{grid}/resolution") == 0.1  # from the launch file
    speed, height, odometry = rospy.get_param("~manager/max_vel"), 1.0, f"/{grid}/odom"
    view = (f"/{grid}/depth", Image) if KIND == "fast" else (f"/{grid}/cloud", PointCloud2)
    goal_topic, command, plans = ("/waypoint_generator/waypoints", Path), "/position_cmd", "/planning/bspline"

known = {"room_m": math.inf, "speed": 0.0}
commands, planned = (
    rospy.Publisher(*one, queue_size=9, tcp_nodelay=True) for one in ((command, Command), (plans, Empty))
)


def on_odometry(message):
    place = message.pose.pose.position
    known["at"] = (place.x, place.y, place.z)
    known.setdefault("reference", known["at"])


def on_goal(message):
    place = (message.poses[0] if isinstance(message, Path) else message).pose.position
    known["goal"] = (place.x, place.y, height)
    planned.publish(Empty())


def on_view(message):
    if isinstance(message, Image):
        middle = message.step * (message.height // 2) + message.step // 2
        known["room_m"] = struct.unpack_from("<f", message.data, middle)[0] or math.inf
    else:
        x, y, z = known["at"]
        ahead = [p[0] - x for p in struct.iter_unpack("<4f", message.data) if math.hypot(p[1] - y, p[2] - z) < 0.3]
        known["room_m"] = min(ahead, default=math.inf)


def tick(_):
    if "goal" not in known:
        return
    if known["speed"] > 1 and BEHAVIOUR == "dies":
        print("last words", flush=True)
        os._exit(3)
    while known["speed"] > 1 and BEHAVIOUR == "hangs":
        time.time()
    push = -4.0 * (known["speed"] > 0.04) if known["room_m"] < 3 else 4.0 * (known["speed"] < speed - 0.02)
    known["speed"] += 0.01 * push
    way = [
        (b - a) / math.dist(known["reference"], known["goal"])
        for a, b in zip(known["reference"], known["goal"], strict=True)
    ]
    known["reference"] = [a + 0.01 * known["speed"] * b for a, b in zip(known["reference"], way, strict=True)]
    message = Command()
    message.header.stamp = rospy.Time.now()
    motion = (known["reference"], [known["speed"] * part for part in way], [push * part for part in way])
    for vector, values in zip((message.position, message.velocity, message.acceleration), motion, strict=True):
        vector.x, vector.y, vector.z = values
    commands.publish(message)


for (topic, kind), callback in (((odometry, Odometry), on_odometry), (goal_topic, on_goal), (view, on_view)):
    rospy.Subscriber(topic, kind, callback, tcp_nodelay=True)
if KIND == "fast":
    rospy.Subscriber("/sdf_map/pose", PoseStamped, lambda _: None)
rospy.Timer(rospy.Duration(0.01), tick)
rospy.spin()
