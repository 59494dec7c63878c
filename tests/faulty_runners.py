"""Runners whose jobs fail in the ways that their names say."""

import os
import signal
import time
from pathlib import Path

from nprim_models.errors import InputError
from nprim_sim_workers.core.heartbeat import HEARTBEAT


class Runner:
    memory_gib = 1.0

    def lack(self):
        return None

    def start(self):
        self.hoard = []

    def run(self, job):
        if job == "die":
            os._exit(1)
        if job == "raise":
            raise KeyError("what went wrong")
        if job == "wrong":
            raise InputError("the user's mistake")
        if job == "freeze" and not Path("frozen").exists():
            Path("frozen").touch()
            os.kill(os.getpid(), signal.SIGSTOP)
        if job == "hang" and not Path("hung").exists():
            Path("hung").touch()
            time.sleep(1000)
        for _ in range(60 * (job == "long")):
            time.sleep(0.1)
            HEARTBEAT.beats += 1
        if job == "leak":
            self.hoard.append(b"x" * (2**30 + 2**26))
        return os.getpid()


class Unstartable(Runner):
    def start(self):
        raise RuntimeError("no renderer")


class Unfit(Runner):
    def lack(self):
        return "no Gazebo"
