"""The SDF that describes our worlds to Gazebo."""

from pathlib import Path
from xml.sax.saxutils import escape

from nprim_flight.core.airframe import GRAVITY_MPS2
from nprim_models.core.geometry import Vector
from nprim_sim_workers.core.time_step import STEP_S

LINK = "body"
ALOFT_M = 4096.0  # a height at which a drone waits, clear of any world

_SUN = """<scene><ambient>0.5 0.5 0.5</ambient><background>0.7 0.8 0.9</background><shadows>false</shadows></scene>
    <light name="sun" type="directional"><direction>0.4 0.3 -0.8</direction></light>"""
_FLOOR = "<geometry><plane><normal>0 0 1</normal><size>4000 4000</size></plane></geometry>"


def document(body: str) -> str:
    return f'<?xml version="1.0"?>\n<sdf version="1.11">{body}</sdf>'


def material(red: float, green: float, blue: float) -> str:
    colour = f"{red} {green} {blue} 1"
    return f"<material><ambient>{colour}</ambient><diffuse>{colour}</diffuse></material>"


def _system(name: str, settings: str = "") -> str:
    library, kind = name.lower().replace(" ", "-"), name.replace(" ", "")
    return f'<plugin filename="gz-sim-{library}-system" name="gz::sim::systems::{kind}">{settings}</plugin>'


def _static(name: str, parts: str) -> str:
    return f'<model name="{name}"><static>true</static><link name="{LINK}">{parts}</link></model>'


def _ground() -> str:
    seen = f'<visual name="floor">{_FLOOR}{material(0.35, 0.45, 0.3)}</visual>'
    return _static("ground", f'{seen}<collision name="floor">{_FLOOR}</collision>')


def world(name: str, renders: bool, is_watched: bool) -> str:
    """It has a floor and nothing else. Each system costs time in every step, so only those that are needed run."""
    rise = f"<time_for_rise>{STEP_S}</time_for_rise>"  # so that the wind is at once as it is set
    wind = f"<horizontal><magnitude>{rise}</magnitude><direction>{rise}</direction></horizontal>"
    wind += f"<vertical>{rise}</vertical>"
    return document(f"""
  <world name="{name}">
    <physics name="lockstep" type="dart">
      <max_step_size>{STEP_S}</max_step_size>
      <real_time_factor>0</real_time_factor>
    </physics>
    <gravity>0 0 {-GRAVITY_MPS2}</gravity>
    {_system("Physics")}{_system("User Commands")}{_system("Contact")}{_system("Wind Effects", wind)}
    {_system("Sensors", "<render_engine>ogre2</render_engine>") * renders}
    {(_system("Scene Broadcaster") + _SUN) * is_watched}
    {_ground()}
  </world>""")


def imu_system() -> str:
    """A model that only brings the system that runs every IMU."""
    return document(f'<model name="imus"><static>true</static><link name="{LINK}"/>{_system("Imu")}</model>')


def _surfaces(mesh: Path, is_seen: bool, is_solid: bool) -> str:
    geometry = f"<geometry><mesh><uri>{escape(str(mesh))}</uri></mesh></geometry>"
    seen = f'<visual name="surfaces">{geometry}{material(0.55, 0.45, 0.35)}</visual>'
    return seen * is_seen + f'<collision name="surfaces">{geometry}</collision>' * is_solid


def tile(name: str, mesh: Path, is_solid: bool) -> str:
    """One mesh that is either seen or solid. Gazebo's cost grows with the number of entities, so it is one model."""
    return document(_static(name, _surfaces(mesh, not is_solid, is_solid)))


def mover(name: str, is_round: bool, half_size_m: Vector) -> str:
    """Static, so that it stays wherever it is put. It is only seen: the judge alone finds contact with it."""
    x, y, z = (2 * half_m for half_m in half_size_m)
    cylinder = f"<cylinder><radius>{x / 2}</radius><length>{z}</length></cylinder>"
    shape = cylinder if is_round else f"<box><size>{x} {y} {z}</size></box>"
    return document(
        _static(name, f'<visual name="shape"><geometry>{shape}</geometry>{material(0.2, 0.3, 0.8)}</visual>')
    )


def exported(mesh: Path | None) -> str:
    """A world that `gz sim` opens, in which the mesh is both seen and solid."""
    forest = _static("forest", _surfaces(mesh, True, True)) if mesh else ""
    return document(f'\n  <world name="forest">\n    {_SUN}\n    {_ground()}\n    {forest}\n  </world>\n')
