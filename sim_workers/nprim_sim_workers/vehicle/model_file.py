"""Reads a multirotor from a Gazebo model. Of its plugins, only the settings of the motors are used."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_sim_workers.vehicle.multirotor import Multirotor, pose_of_matrix
from nprim_sim_workers.worlds.sdf import poses
from nprim_sim_workers.worlds.sdf.documents import Documents
from nprim_sim_workers.worlds.sdf.markup import number_of, parse_xml, text_of
from nprim_sim_workers.worlds.sdf.placement import Markers, Placed
from nprim_sim_workers.worlds.sdf.shapes import Shapes

Names = tuple[str, ...]  # of a link, from the outermost model down

_MAX_LINKS = 200  # a real multirotor's model has under 30
_UPRIGHT = math.cos(math.radians(45))  # the least upward part of a rotor's axis
_MAX_RADIUS_M = 1.0  # that the guard and the map are built for


def read_multirotor(path: Path) -> tuple[Multirotor, str]:
    """Return the multirotor of an SDF file or a model's folder, and a line on it for the user.

    Raises:
        InputError: The file is missing or wrong, or it is not a multirotor that can hover.
    """
    documents = Documents(path, needs_meshes=False)
    if (model := (root := documents.load()).model()) is None:
        raise InputError(f"{path} is {'a world, and ' * bool(root.world_count())}not a model")
    parts = list(_models(model, (), np.eye(4)))
    links = {
        (*names, link.name()): (link, pose @ poses.resolved(link))
        for names, inner, pose in parts
        for link in map(inner.link_by_index, range(inner.link_count()))
    }
    if len(links) > _MAX_LINKS:
        raise InputError(f"{path} has {len(links):,} links, and the limit is {_MAX_LINKS}")
    plugins = [(names, parse_xml(str(one), path)) for names, inner, _ in parts for one in inner.plugins()]
    motors = {(*names, *text_of(one, "linkName").split("::")): one for names, one in plugins if _is_motor(one)}
    if len(motors) < 4:
        raise InputError(f"{path} has {len(motors)} rotors with a MulticopterMotorModel plugin, and needs four or more")
    if unknown := set(motors) - set(links):
        raise InputError(f"{path} has a motor on the link {unknown.pop()[-1]!r}, which it does not have")

    # Each link's frame is moved to its centre of mass, and the body's to the centre of all.
    frames = {
        names: pose @ _shift(poses.matrix(link.inertial().pose())[:3, 3]) for names, (link, pose) in links.items()
    }
    masses_kg = {names: link.inertial().mass_matrix().mass() for names, (link, _) in links.items()}
    to_body = _shift(-np.average([frame[:3, 3] for frame in frames.values()], 0, list(masses_kg.values())))
    markers, shapes = Markers(documents), Shapes()
    placed = list(markers.find(documents.load().model(), {}, pose=np.eye(4)))
    described: dict[str, Any] = {"name": model.name(), "links": [], "rotors": [], "imu": _imu(links, to_body)}
    reaches_m = []
    for names, (link, _) in links.items():
        own, pose = (
            _shapes([one for one in placed if one.link == names], frames[names], shapes),
            to_body @ frames[names],
        )
        moi = link.inertial().moi()
        values = {
            "pose": pose_of_matrix(pose),
            "mass_kg": masses_kg[names],
            "inertia_kgm2": [[moi(row, column) for column in range(3)] for row in range(3)],
            "shapes": [shape for shape, _ in own],
        }
        points = np.concatenate([np.zeros((1, 3)), *(points for _, points in own)])
        if names in motors:
            if pose[2, 2] < _UPRIGHT:
                raise InputError(f"{path} is not a multirotor: {names[-1]} does not push upward")
            described["rotors"].append(values | _motor(motors[names]))
            hubs = [frames[other][:3, 3] for other in motors]
            points = _swept(points if own else _largest_blade(hubs), pose)
        else:
            described["links"].append(values)
        reaches_m.append(np.linalg.norm(points @ pose[:3, :3].T + pose[:3, 3], axis=1).max())
    if (radius_m := math.ceil(1000 * max(reaches_m)) / 1000) > _MAX_RADIUS_M:
        raise InputError(f"{path} reaches {radius_m:g} m from its centre, and the limit is {_MAX_RADIUS_M:g} m")
    multirotor = parse(Multirotor, described | {"radius_m": radius_m}, str(path))
    _require_hovering(multirotor, path)
    others = sorted({one.get("name", "") for _, one in plugins if not _is_motor(one)})
    return multirotor, _summary(multirotor) + f" These plugins are not run: {', '.join(others)}." * bool(others)


def _models(model: Any, above: Names, pose: Array) -> Iterator[tuple[Names, Any, Array]]:
    """Yield a model and those within it, each with its pose in the outermost one's frame."""
    yield (names := (*above, model.name())), model, pose
    for inner in map(model.model_by_index, range(model.model_count())):
        yield from _models(inner, names, pose @ poses.resolved(inner))


def _is_motor(plugin: Element) -> bool:
    """Gazebo's plugin has the keys of PX4's and RotorS's for Gazebo Classic, from which it came."""
    return "motor_model" in plugin.get("filename", "").replace("-", "_")


def _motor(plugin: Element) -> dict[str, Any]:
    """The defaults are the plugin's."""
    return {
        "spin": 1 if text_of(plugin, "turningDirection") == "ccw" else -1,
        "top_radps": number_of(plugin, "maxRotVelocity", 838.0),
        "thrust_n_per_radps2": number_of(plugin, "motorConstant", 8.54858e-06),
        "torque_per_thrust_m": number_of(plugin, "momentConstant", 0.016),
        "lags_s": (number_of(plugin, "timeConstantUp", 1 / 80), number_of(plugin, "timeConstantDown", 1 / 40)),
        "drag_n_per_mps_radps": number_of(plugin, "rotorDragCoefficient", 1e-4),
        "rolling_nm_per_mps_radps": number_of(plugin, "rollingMomentCoefficient", 1e-6),
    }


def _shift(offset: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def _shapes(placed: list[Placed], frame: Array, shapes: Shapes) -> list[tuple[dict[str, Any], Array]]:
    """Return a link's shapes in its frame, each with points that bound it. Others become the boxes that hold them.

    A link without collision shapes has those of its visuals whose files are at hand.
    """
    parts = [(one, shapes.of(one.element)) for one in placed if one.role == "collision"]
    for one in placed if not parts else ():
        with suppress(InputError):
            parts.append((one, shapes.of(one.element)))
    found = []
    for one, (_, points, _) in (pair for pair in parts if len(pair[1].points)):
        low, high, tag = points.min(axis=0), points.max(axis=0), one.element[0].tag
        pose, kind = np.linalg.inv(frame) @ one.pose @ _shift((low + high) / 2), "box"
        if tag in ("cylinder", "sphere"):
            kind = tag
        else:
            points = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * (high - low)
        shape = {"kind": kind, "size_m": np.maximum(high - low, 1e-4).tolist(), "pose": pose_of_matrix(pose)}
        found.append((shape, points @ pose[:3, :3].T + pose[:3, 3]))
    return found


def _largest_blade(hubs: list[Array]) -> Array:
    """The tip of a rotor that has no shape: as long as can be without touching its neighbour's."""
    gaps_m = [gap_m for a, b in combinations(hubs, 2) if (gap_m := math.dist(a[:2], b[:2])) > 0.01]
    return np.array([[min(gaps_m, default=0.0) / 2, 0.0, 0.0]])


def _swept(points: Array, pose: Array) -> Array:
    """Turn each of a rotor's points about its axis to where it is farthest from the body's centre."""
    outward = (pose[:3, 3] @ pose[:3, :3])[:2]
    outward = outward / np.linalg.norm(outward) if outward.any() else np.array([1.0, 0.0])
    return np.column_stack([np.outer(np.hypot(*points[:, :2].T), outward), points[:, 2]])


def _imu(links: dict[Names, tuple[Any, Array]], to_body: Array) -> dict[str, Any]:
    """The first IMU's place and errors. It reads along the body's axes, as an autopilot's does once it is set up."""
    for link, pose in links.values():
        for sensor in map(link.sensor_by_index, range(link.sensor_count())):
            if imu := sensor.imu_sensor():
                kinds = ("linear_acceleration", "angular_velocity")
                noises = [[getattr(imu, f"{kind}_{axis}_noise")() for axis in "xyz"] for kind in kinds]
                return {
                    "position_m": pose_of_matrix(to_body @ pose @ poses.resolved(sensor))[:3],
                    "noise": [[noise.std_dev() for noise in axes] for axes in noises],
                    "bias": [[noise.mean() + noise.bias_mean() for noise in axes] for axes in noises],
                }
    return {}


def _require_hovering(multirotor: Multirotor, path: Path) -> None:
    if np.linalg.matrix_rank(multirotor.effects, 1e-6) < 4 or multirotor.hover_thrusts_n.min() <= 0:
        raise InputError(f"{path} cannot hover and turn: check its rotors' places and each one's turningDirection")
    if (ratio := (multirotor.top_thrusts_n / multirotor.hover_thrusts_n).min()) <= 1:
        raise InputError(f"{path} cannot lift itself: its rotors give {ratio:.2f} times its weight")


def _summary(multirotor: Multirotor) -> str:
    twin = multirotor.airframe
    return (
        f"{multirotor.name}: {len(multirotor.rotors)} rotors, {twin.mass_kg:.3g} kg, "
        f"a radius of {twin.radius_m:.2f} m, and thrust of {twin.thrust_to_weight:.2f} times its weight."
    )
