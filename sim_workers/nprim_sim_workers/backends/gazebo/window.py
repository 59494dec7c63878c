"""Gazebo's own window, as a process that watches this one's server."""

import atexit
import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from gz.msgs.cameratrack_pb2 import CameraTrack

from nprim_sim_workers.backends.gazebo.server import GazeboError, Server
from nprim_sim_workers.core.processes import child, last_lines
from nprim_sim_workers.core.time_step import STEP_S

_OPENING_S = 120.0  # for the window to appear; software rendering first compiles its shaders
_BEHIND_M = (-3.0, 0.0, 1.2)  # where the camera is, in the drone's frame
_TRACK_STEPS = 200  # between requests to follow, since the window ignores one for a model that it has yet to draw
_CONFIG = """<?xml version="1.0"?>
<window><width>1280</width><height>720</height><dialog_on_exit>false</dialog_on_exit></window>
<plugin filename="MinimalScene" name="3D View">
  <gz-gui>
    <property type="bool" key="showTitleBar">false</property><property type="string" key="state">docked</property>
  </gz-gui>
  <engine>ogre2</engine><scene>scene</scene><background_color>0.7 0.8 0.9</background_color>
</plugin>
"""
_HIDDEN = """<plugin filename="{}"><gz-gui>
  <property key="state" type="string">floating</property><property key="showTitleBar" type="bool">false</property>
  <property key="width" type="double">1</property><property key="height" type="double">1</property>
</gz-gui></plugin>
"""
_HELPERS = ("GzSceneManager", "InteractiveViewControl", "CameraTracking")  # and nothing that could change the flight


class Window:
    """It closes when this process ends. If the user closes it sooner, the flights go on."""

    def __init__(self, server: Server) -> None:
        self._server, self._due_s, self._request = server, 0.0, CameraTrack()
        self._camera = server.node.advertise("/gui/track", CameraTrack)
        atexit.register((stack := ExitStack()).close)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nprim-window-")))
        (config := folder / "gui.config").write_text(_CONFIG + "".join(map(_HIDDEN.format, _HELPERS)), "utf-8")
        if not (program := shutil.which("gz", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")):
            raise GazeboError("Gazebo's window is not installed; `make env` installs it")
        environment = os.environ | server.display | {"HOME": str(folder)}
        environment["PATH"] = f"{Path(program).parent}{os.pathsep}{environment['PATH']}"
        environment.pop("LP_NUM_THREADS", None)
        command = [program, "sim", "-g", "--gui-config", str(config)]
        self._process = stack.enter_context(child(command, printed := folder / "window.txt", env=environment))
        deadline = time.monotonic() + _OPENING_S
        while not self._camera.has_connections():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise GazeboError(f"Gazebo's window did not open: {last_lines(printed)}")
            server.step()
            time.sleep(0.05)

    def follow(self, model: str) -> None:
        """Put the camera behind this model."""
        self._request = CameraTrack(track_mode=CameraTrack.FOLLOW, follow_pgain=0.2, follow_target={"name": model})
        self._request.follow_offset.x, self._request.follow_offset.y, self._request.follow_offset.z = _BEHIND_M
        self._camera.publish(self._request)

    def keep_pace(self) -> None:
        """Call after each step. It slows the flight to real time while the window is open."""
        if self._process.poll() is None:
            self._due_s = max(self._due_s + STEP_S, time.monotonic() - 0.1)
            time.sleep(max(0.0, self._due_s - time.monotonic()))
            if self._server.steps % _TRACK_STEPS == 0:
                self._camera.publish(self._request)
