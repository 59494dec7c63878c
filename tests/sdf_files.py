"""Gazebo worlds and models, written as other programs write them."""

import numpy as np
import trimesh
from PIL import Image

GROUND = "<include><uri>model://ground_plane</uri></include>"
LEDGE = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 3.0]]), np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


def solid(name, geometry, pose="0 0 0 0 0 0", static="true", more=""):
    shape = f"<geometry>{geometry}</geometry>"
    link = f'<link name="link"><visual name="v">{shape}</visual><collision name="c">{shape}</collision></link>'
    return f'<model name="{name}"><static>{static}</static><pose>{pose}</pose>{link}{more}</model>'


def box(size="1 1 1"):
    return f"<box><size>{size}</size></box>"


def cylinder(radius, length):
    return f"<cylinder><radius>{radius}</radius><length>{length}</length></cylinder>"


def write(path, body, version="1.9"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<?xml version="1.0"?>\n<sdf version="{version}">{body}</sdf>\n', encoding="utf-8")
    return path


def world(path, *parts, version="1.9"):
    return write(path, f'<world name="w">{"".join(parts)}</world>', version)


def ground():
    return solid("ground", "<plane><normal>0 0 1</normal><size>200 200</size></plane>")


def trunks(path, count=14):
    """A short forest, 30 m long."""
    places = np.random.default_rng(0).uniform((0, -4), (30, 4), (count, 2))
    return world(
        path, GROUND, *(solid(f"t{i}", cylinder(0.25, 8), f"{x} {y} 4 0 0 0") for i, (x, y) in enumerate(places))
    )


def every_shape(folder):
    """A world with each kind of geometry, each turned and none symmetric, where Gazebo can draw it so."""
    ledge, geometries = trimesh.Trimesh(*LEDGE), []
    for suffix in ("obj", "stl", "dae", "glb"):
        ledge.export(folder / f"ledge.{suffix}", **({"include_normals": True} if suffix in ("obj", "glb") else {}))
        geometries.append(f"<mesh><uri>ledge.{suffix}</uri><scale>1 2 0.8</scale></mesh>")
    outline = "".join(f"<point>{x} {y}</point>" for x, y in ((0, 0), (2, 0), (2, 0.6), (0.6, 0.6), (0.6, 2), (0, 2)))
    geometries += [
        box("1 2 3"),
        cylinder(0.6, 3),
        "<sphere><radius>1</radius></sphere>",
        "<capsule><radius>0.5</radius><length>2</length></capsule>",
        "<ellipsoid><radii>0.5 0.8 1.2</radii></ellipsoid>",
        "<cone><radius>0.9</radius><length>3</length></cone>",
        f"<polyline>{outline}<height>2</height></polyline>",
    ]
    models = [
        solid(f"m{i}", geometry, f"{5 * (i % 4)} {5 * (i // 4)} 1.2 0.2 -0.3 {i}")
        for i, geometry in enumerate(geometries)
    ]
    return world(folder / "shapes.sdf", ground(), *models, version="1.11")


def hills(folder):
    """A heightmap that rises toward +x and +y in different ways, in an image whose brightest pixel is not white."""
    x, y = np.meshgrid(np.linspace(0, 1, 129), np.linspace(1, 0, 129))
    Image.fromarray((40_000 * (0.6 * x**2 + 0.4 * np.sin(2 * y) ** 2)).astype(np.uint16)).save(folder / "hills.png")
    heightmap = "<heightmap><uri>hills.png</uri><size>30 30 12</size><pos>3 -2 1</pos></heightmap>"
    return world(folder / "hills.sdf", solid("hills", heightmap))


def multirotor(path, rotors=4, mass_kg=1.5, motor_constant=1e-5, spins=(1, -1)):
    """Its hull is heavy and off the origin, its rotors are blades, and a load hangs in a model of its own."""
    inertia = "<inertia><ixx>{0}</ixx><iyy>{0}</iyy><izz>{1}</izz></inertia>".format
    noise = '<x><noise type="gaussian"><stddev>0.002</stddev></noise></x>'
    parts = f"""<link name="hull">
      <inertial><pose>0.01 0 0 0 0 0</pose><mass>{mass_kg}</mass>{inertia(0.015, 0.028)}</inertial>
      <collision name="c"><geometry>{box("0.2 0.2 0.24")}</geometry></collision>
      <visual name="v"><geometry><mesh><uri>model://absent/hull.dae</uri></mesh></geometry></visual>
      <sensor name="imu" type="imu"><imu><angular_velocity>{noise}</angular_velocity></imu></sensor></link>
      <model name="load"><pose>-0.1 0 -0.05 0 0 1</pose>
        <link name="link"><inertial><mass>0.15</mass>{inertia(1e-4, 1e-4)}</inertial></link></model>
      <joint name="strap" type="fixed"><parent>hull</parent><child>load::link</child></joint>
      <plugin filename="libnever_run.so" name="never_run"/>"""
    for i in range(rotors):
        x, y = 0.2 * np.cos((i + 0.5) * 2 * np.pi / rotors), 0.2 * np.sin((i + 0.5) * 2 * np.pi / rotors)
        parts += f"""<link name="r{i}"><pose>{x} {y} 0.03 0 0 0</pose>
          <inertial><mass>0.01</mass>{inertia(1e-5, 2e-5)}</inertial>
          <collision name="c"><geometry>{box("0.18 0.01 0.002")}</geometry></collision></link>
          <joint name="j{i}" type="revolute"><parent>hull</parent><child>r{i}</child>
            <axis><xyz>0 0 1</xyz></axis></joint>
          <plugin filename="gz-sim-multicopter-motor-model-system" name="gz::sim::systems::MulticopterMotorModel">
            <jointName>j{i}</jointName><linkName>r{i}</linkName><actuator_number>{i}</actuator_number>
            <turningDirection>{"ccw" if spins[i % 2] > 0 else "cw"}</turningDirection>
            <maxRotVelocity>950</maxRotVelocity><motorConstant>{motor_constant}</motorConstant>
          </plugin>"""
    return write(path, f'<model name="own"><pose>0 0 0.3 0 0 0</pose>{parts}</model>')
