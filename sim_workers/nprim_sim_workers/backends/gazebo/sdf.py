"""The SDF that describes our world, forest and drone to Gazebo."""

import math
from pathlib import Path
from xml.sax.saxutils import escape

from nprim_flight.core.airframe import GRAVITY_MPS2, Airframe
from nprim_models.core.geometry import Vector
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S

LINK = "body"
_CUBE_PIXELS = 512  # a side of the lidar's cube map; see `oversampling`

_SENSORS = """<plugin filename="gz-sim-sensors-system" name="gz::sim::systems::Sensors">
      <render_engine>ogre2</render_engine>
    </plugin>"""


def _document(body: str) -> str:
    return f'<?xml version="1.0"?>\n<sdf version="1.11">{body}</sdf>'


def world(name: str, renders: bool) -> str:
    return _document(f"""
  <world name="{name}">
    <physics name="lockstep" type="dart">
      <max_step_size>{STEP_S}</max_step_size>
      <real_time_factor>0</real_time_factor>
    </physics>
    <gravity>0 0 {-GRAVITY_MPS2}</gravity>
    <plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>
    <plugin filename="gz-sim-user-commands-system" name="gz::sim::systems::UserCommands"/>
    {_SENSORS if renders else ""}
  </world>""")


def forest(name: str, mesh: Path) -> str:
    """One mesh, since Gazebo's cost grows with the number of entities. No collision shape: the judge finds contact."""
    return _document(f"""
  <model name="{name}">
    <static>true</static>
    <link name="{LINK}">
      <visual name="surfaces"><geometry><mesh><uri>{escape(str(mesh))}</uri></mesh></geometry></visual>
    </link>
  </model>""")


def mover(name: str, is_round: bool, half_size_m: Vector) -> str:
    """Static, so that it stays wherever it is put. Like the forest, it is only seen."""
    x, y, z = (2 * half_m for half_m in half_size_m)
    cylinder = f"<cylinder><radius>{x / 2}</radius><length>{z}</length></cylinder>"
    shape = cylinder if is_round else f"<box><size>{x} {y} {z}</size></box>"
    return _document(f"""
  <model name="{name}">
    <static>true</static>
    <link name="{LINK}"><visual name="surfaces"><geometry>{shape}</geometry></visual></link>
  </model>""")


def exported(mesh: Path) -> str:
    """A world for other programs, in which the mesh also collides."""
    geometry = f"<geometry><mesh><uri>{escape(str(mesh))}</uri></mesh></geometry>"
    return _document(f"""
  <world name="forest">
    <light name="sun" type="directional"><direction>-0.5 0.1 -0.9</direction></light>
    <model name="forest">
      <static>true</static>
      <link name="{LINK}">
        <visual name="surfaces">{geometry}</visual>
        <collision name="surfaces">{geometry}</collision>
      </link>
    </model>
  </world>
""")


def drone(name: str, airframe: Airframe, lidar: Sensor | None, topic: str) -> str:
    xx, yy, zz = airframe.inertia_kgm2
    return _document(f"""
  <model name="{name}">
    <link name="{LINK}">
      <inertial>
        <mass>{airframe.mass_kg}</mass>
        <inertia><ixx>{xx}</ixx><iyy>{yy}</iyy><izz>{zz}</izz></inertia>
      </inertial>
      {_lidar(lidar, topic) if lidar else ""}
    </link>
  </model>""")


def oversampling(sensor: Sensor) -> int:
    """How many columns Gazebo renders for each that is kept.

    Its rays read the nearest pixel of a cube map that is sized by the ray count, rounded up to a power of two. At
    our few rays that puts a distant floor up to 13 cm off.
    """
    quarter_turns = max(1.0, sensor.horizontal_deg / 90)
    return math.ceil(_CUBE_PIXELS / 2 * quarter_turns / (sensor.columns - 1))


def steps_per_frame(sensor: Sensor) -> int:
    """Gazebo keeps only a period of whole steps. For any other rate its lidar offers a frame at every step."""
    steps = 1 / (sensor.rate_hz * STEP_S)
    return round(steps) if math.isclose(steps, round(steps), rel_tol=1e-14) else 1


def _lidar(sensor: Sensor, topic: str) -> str:
    def sweep(samples: int, width_deg: float) -> str:
        half = math.radians(width_deg) / 2 - 1e-4  # a ray on the cube map's seam reads the face's far side
        return f"<samples>{samples}</samples><min_angle>{-half}</min_angle><max_angle>{half}</max_angle>"

    x, y, z = sensor.mount_position_m
    period_s = steps_per_frame(sensor) * STEP_S + 1e-10  # Gazebo truncates it, to whole ms here and whole ns there
    return f"""<sensor name="lidar" type="gpu_lidar">
        <pose>{x} {y} {z} 0 {-math.radians(sensor.mount_tilt_deg)} 0</pose>
        <topic>{topic}</topic>
        <update_rate>{1 / period_s}</update_rate>
        <lidar>
          <scan>
            <horizontal>{sweep((sensor.columns - 1) * oversampling(sensor) + 1, sensor.horizontal_deg)}</horizontal>
            <vertical>{sweep(sensor.rows, sensor.vertical_deg)}</vertical>
          </scan>
          <range><min>{sensor.blind_m}</min><max>{sensor.range_m}</max></range>
        </lidar>
      </sensor>"""
