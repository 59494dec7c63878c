"""The process that holds Isaac Lab. Its own Python runs it, so it imports none of ours, and exchanges only arrays.

Every drone has a forest of its own, and all share one origin: a flight does not depend on its place in the batch.
"""

import re
import sys
from multiprocessing.connection import Connection
from typing import Any

import isaaclab.sim as lab
import numpy as np
import torch
import warp as wp
from isaaclab.assets import AssetBaseCfg, RigidObjectCfg
from isaaclab.scene import InteractiveScene, InteractiveSceneCfg
from isaaclab.sensors.ray_caster.patterns import PatternBaseCfg
from isaaclab_newton.physics import FeatherstoneSolverCfg, NewtonCfg, NewtonManager
from isaaclab_newton.sensors import NewtonRaycastSensorCfg

_TO_XYZW = [0, 1, 2, 7, 8, 9, 6]  # from our state to Isaac Lab's pose, whose quaternion has w last
_TO_WXYZ = [3, 0, 1, 2]  # and from its quaternion to ours
_MOVER = re.compile(r"/env_(\d+)/Forest/Mover_(\d+)")  # in the path of a mover's shape


class Lab:
    def __init__(self) -> None:
        self._device = "cuda:0" if torch.cuda.is_available() else "cpu"
        self._simulation: Any = None

    def reset(
        self, step_s: float, gravity: float, forests: list[str], drone: str, rays: Any, range_m: float, states: Any
    ) -> None:
        """`rays` (2, n, 3) are where each starts and its direction, in the body; None for no lidar."""
        if self._simulation:
            self._simulation.stop()
            lab.SimulationContext.clear_instance()
        lab.create_new_stage()
        physics = NewtonCfg(solver_cfg=FeatherstoneSolverCfg(angular_damping=0.0), use_cuda_graph=False)
        self._simulation = lab.SimulationContext(
            lab.SimulationCfg(
                device=self._device, dt=step_s, gravity=(0, 0, -gravity), save_logs_to_file=False, physics=physics
            )
        )
        layout = InteractiveSceneCfg(num_envs=len(states), env_spacing=0.0)
        layout.drone = RigidObjectCfg(prim_path="{ENV_REGEX_NS}/Drone", spawn=lab.UsdFileCfg(usd_path=drone))
        if rays is not None:
            spawn = lab.MultiUsdFileCfg(usd_path=forests, random_choice=False)
            layout.forest = AssetBaseCfg(prim_path="{ENV_REGEX_NS}/Forest", spawn=spawn)
            pattern = PatternBaseCfg(func=lambda *_: tuple(map(self._tensor, rays)))
            layout.lidar = NewtonRaycastSensorCfg(
                prim_path="{ENV_REGEX_NS}/Drone", global_world_only=False, max_distance=range_m, pattern_cfg=pattern
            )
        self._scene, self._step_s = InteractiveScene(layout), step_s
        self._simulation.reset()
        self._drones = self._scene["drone"]
        self._drones.write_root_pose_to_sim_index(root_pose=self._tensor(states[:, _TO_XYZW]))
        self._drones.write_root_velocity_to_sim_index(root_velocity=self._tensor(states[:, [3, 4, 5, 10, 11, 12]]))
        self._scene.reset()
        found = [(_MOVER.search(label), shape) for shape, label in enumerate(NewtonManager.get_model().shape_label)]
        movers = sorted((int(match[1]), int(match[2]), shape) for match, shape in found if match)
        self._mover_shapes = [shape for _, _, shape in movers]

    def step(self, wrenches_B: Any) -> Any:
        forces, torques = (self._tensor(part[:, None]) for part in np.split(wrenches_B, 2, axis=1))
        self._drones.permanent_wrench_composer.set_forces_and_torques_index(forces=forces, torques=torques)
        self._scene.write_data_to_sim()
        self._simulation.step(render=False)
        self._scene.update(self._step_s)
        data = self._drones.data
        attitudes = data.root_link_quat_w.torch[:, _TO_WXYZ]
        parts = [data.root_link_pos_w.torch, data.root_com_lin_vel_w.torch, attitudes, data.root_com_ang_vel_b.torch]
        return torch.cat(parts, dim=1).cpu().numpy()

    def ranges(self, centres: Any) -> Any:
        """`centres` (n, 3) are those of the movers, drone after drone."""
        if len(centres):  # they are shapes without bodies, so the physics spends no time on them
            wp.to_torch(NewtonManager.get_model().shape_transform)[self._mover_shapes, :3] = self._tensor(centres)
        return self._scene["lidar"].data.ray_distances.torch.cpu().numpy()

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device).contiguous()


if __name__ == "__main__":
    torch.set_num_threads(1)
    worker, server = Connection(int(sys.argv[1])), Lab()
    while True:
        method, *arguments = worker.recv()
        worker.send(getattr(server, method)(*arguments))
