"""Receives one gpu_lidar's frames over gz-transport."""

import threading
from typing import Any

import numpy as np
from gz.msgs.laserscan_pb2 import LaserScan

from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.gazebo.sdf import oversampling
from nprim_sim_workers.core.time_step import STEP_S


class LidarFeed:
    def __init__(self, node: Any, topic: str, sensor: Sensor) -> None:
        self._node, self._topic = node, topic
        self._rows, self._stride = sensor.rows, oversampling(sensor)
        self._arrived = threading.Condition()
        self._step = -1
        self._ranges_m = np.empty(0)
        self._is_listening = False

    @property
    def has_delivered(self) -> bool:
        return self._step >= 0

    def wait_for(self, step: int, timeout_s: float) -> Array | None:
        """The ranges measured at that step. Frames are rendered on another thread, after the step has returned."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._step >= step, timeout_s)
            return self._ranges_m if self._step == step else None

    def listen(self, wanted: bool) -> None:
        """Gazebo renders a frame only while somebody listens."""
        if wanted and not self._is_listening:
            self._node.subscribe(LaserScan, self._topic, self._receive)
        elif self._is_listening and not wanted:
            self._node.unsubscribe(self._topic)
        self._is_listening = wanted

    def _receive(self, frame: Any) -> None:
        stamp, ranges = frame.header.stamp, frame.ranges
        width = len(ranges) // self._rows
        rows = [ranges[first : first + width : self._stride] for first in range(0, len(ranges), width)]
        with self._arrived:
            self._step = round((stamp.sec + stamp.nsec * 1e-9) / STEP_S)
            self._ranges_m = np.array(rows).ravel()
            self._arrived.notify_all()
