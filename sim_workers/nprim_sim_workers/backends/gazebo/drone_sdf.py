"""A multirotor as an SDF model, with Gazebo's own motor plugins, contact sensors, IMU and lidar."""

import math

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.backends.gazebo import sdf
from nprim_sim_workers.backends.gazebo.lidar import Sweep
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.multirotor import Imu, Link, Multirotor, Rotor, Shape, matrix_of_pose, pose_of_matrix

_HIDDEN_FLAGS = 2  # of the aircraft's own visuals, which the lidar's mask leaves out
_SHOWN_RADPS = 100.0  # at which a rotor's link turns at most. Gazebo slows it, since a step would skip whole turns


def model(name: str, multirotor: Multirotor, number: int, lidar: Sweep | None, has_imu: bool, is_shown: bool) -> str:
    """The frame of the link `sdf.LINK` is the body's. Drones of different numbers pass through one another."""
    sensors = (_lidar(lidar, f"/{name}/lidar") if lidar else "") + (_imu(multirotor.imu, name) if has_imu else "")
    first, *others = multirotor.links
    parts = [_link(sdf.LINK, first, np.eye(4), name, number, is_shown, sensors)]
    for index, link in enumerate([*others, *multirotor.rotors]):
        part = f"rotor_{index - len(others)}" if isinstance(link, Rotor) else f"link_{index}"
        parts.append(_link(part, link, matrix_of_pose(link.pose), name, number, is_shown))
        ends = f"<parent>{sdf.LINK}</parent><child>{part}</child>"
        if isinstance(link, Rotor):
            parts.append(f'<joint name="{part}_joint" type="revolute">{ends}<axis><xyz>0 0 1</xyz></axis></joint>')
            parts.append(_motor(part, index - len(others), link, name))
        else:
            parts.append(f'<joint name="{part}_joint" type="fixed">{ends}</joint>')
    return sdf.document(f'<model name="{name}"><pose>0 0 {sdf.ALOFT_M} 0 0 0</pose>{"".join(parts)}</model>')


def _words(values: tuple[float, ...]) -> str:
    return " ".join(map(repr, values))


def _link(part: str, link: Link, frame: Array, drone: str, number: int, is_shown: bool, sensors: str = "") -> str:
    own = np.linalg.inv(frame) @ matrix_of_pose(link.pose)
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = link.inertia_kgm2
    shapes, listed = [], ""
    for index, shape in enumerate(link.shapes):
        placed = f"<pose>{_words(pose_of_matrix(own @ matrix_of_pose(shape.pose)))}</pose>{_geometry(shape)}"
        mask = f"<surface><contact><collide_bitmask>{1 << number}</collide_bitmask></contact></surface>"
        shapes.append(f'<collision name="shape_{index}">{placed}{mask}</collision>')
        listed += f"<collision>shape_{index}</collision>"
        if is_shown:
            flags = f"<visibility_flags>{_HIDDEN_FLAGS}</visibility_flags>"
            shapes.append(f'<visual name="shown_{index}">{placed}{flags}{sdf.material(0.9, 0.3, 0.1)}</visual>')
    if listed:
        topic = f"<topic>/{drone}/contacts</topic>"
        sensors += f'<sensor name="contacts" type="contact"><contact>{listed}{topic}</contact></sensor>'
    return f"""
    <link name="{part}">
      <pose>{_words(pose_of_matrix(frame))}</pose>
      <inertial>
        <pose>{_words(pose_of_matrix(own))}</pose>
        <mass>{link.mass_kg}</mass>
        <inertia><ixx>{xx}</ixx><ixy>{xy}</ixy><ixz>{xz}</ixz><iyy>{yy}</iyy><iyz>{yz}</iyz><izz>{zz}</izz></inertia>
      </inertial>
      {"".join(shapes)}{sensors}
    </link>"""


def _geometry(shape: Shape) -> str:
    size, radius = f"<size>{_words(shape.size_m)}</size>", f"<radius>{shape.size_m[0] / 2}</radius>"
    inner = {"box": size, "sphere": radius, "cylinder": f"{radius}<length>{shape.size_m[2]}</length>"}[shape.kind]
    return f"<geometry><{shape.kind}>{inner}</{shape.kind}></geometry>"


def _motor(part: str, index: int, rotor: Rotor, drone: str) -> str:
    return f"""
    <plugin filename="gz-sim-multicopter-motor-model-system" name="gz::sim::systems::MulticopterMotorModel">
      <robotNamespace>{drone}</robotNamespace>
      <commandSubTopic>motors</commandSubTopic>
      <actuator_number>{index}</actuator_number>
      <motorType>velocity</motorType>
      <jointName>{part}_joint</jointName>
      <linkName>{part}</linkName>
      <turningDirection>{"ccw" if rotor.spin > 0 else "cw"}</turningDirection>
      <maxRotVelocity>{rotor.top_radps}</maxRotVelocity>
      <motorConstant>{rotor.thrust_n_per_radps2}</motorConstant>
      <momentConstant>{rotor.torque_per_thrust_m}</momentConstant>
      <timeConstantUp>{rotor.lags_s[0]}</timeConstantUp>
      <timeConstantDown>{rotor.lags_s[1]}</timeConstantDown>
      <rotorDragCoefficient>{rotor.drag_n_per_mps_radps}</rotorDragCoefficient>
      <rollingMomentCoefficient>{rotor.rolling_nm_per_mps_radps}</rollingMomentCoefficient>
      <rotorVelocitySlowdownSim>{max(1.0, rotor.top_radps / _SHOWN_RADPS)}</rotorVelocitySlowdownSim>
    </plugin>"""


def _imu(imu: Imu, drone: str) -> str:
    errors = ""
    for kind, deviations, means in zip(("linear_acceleration", "angular_velocity"), imu.noise, imu.bias, strict=True):
        axes = (
            f'<{axis}><noise type="gaussian"><mean>{mean}</mean><stddev>{deviation}</stddev></noise></{axis}>'
            for axis, deviation, mean in zip("xyz", deviations, means, strict=True)
        )
        errors += f"<{kind}>{''.join(axes)}</{kind}>"
    pose = f"<pose>{_words(imu.position_m)} 0 0 0</pose>"
    return f'<sensor name="imu" type="imu">{pose}<topic>/{drone}/imu</topic><imu>{errors}</imu></sensor>'


def _lidar(sweep: Sweep, topic: str) -> str:
    def angles(samples: int, ends_deg: tuple[float, float]) -> str:
        low, high = math.radians(ends_deg[0]) + 1e-4, math.radians(ends_deg[1]) - 1e-4  # off the cube map's seams
        return f"<samples>{samples}</samples><min_angle>{low}</min_angle><max_angle>{high}</max_angle>"

    sensor = sweep.sensor
    period_s = sweep.steps_per_frame * STEP_S + 1e-10  # Gazebo truncates it, to whole ms here and whole ns there
    return f"""
      <sensor name="lidar" type="gpu_lidar">
        <pose>{_words(sensor.mount_position_m)} 0 {-math.radians(sensor.mount_tilt_deg)} 0</pose>
        <topic>{topic}</topic>
        <update_rate>{1 / period_s}</update_rate>
        <lidar>
          <scan>
            <horizontal>{angles(sweep.columns, sweep.azimuths_deg)}</horizontal>
            <vertical>{angles(sweep.rows, sweep.elevations_deg)}</vertical>
          </scan>
          <range><min>{sensor.blind_m}</min><max>{sweep.reach_m}</max></range>
          <visibility_mask>{0xFFFFFFFF ^ _HIDDEN_FLAGS}</visibility_mask>
        </lidar>
      </sensor>"""
