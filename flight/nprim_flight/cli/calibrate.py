"""`nprim calibrate`: the lidar and the autopilot, joined to a `Calibration`."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from nprim_flight.cli.lidar_stream import POLL_S, load_aircraft, open_stream
from nprim_flight.drivers.livox.mount import Lidar
from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.drivers.px4.link import Link, connect
from nprim_flight.drivers.px4.messages import round_trips
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_flight.estimation.calibration.calibration import Calibrated, Calibration
from nprim_models.errors import NprimError

_ASK_TIME_S = 0.1  # between the round trips that tie PX4's clock to ours
_SHOW_EVERY_S = 0.5
_SILENCE_S = 5.0  # of the lidar or the autopilot, after which it gives up
_MAX_ROLL_DEG = 1.0  # of the mount: it moves a return 10 m away by 0.17 m
_INSTRUCTIONS = (
    "Pick the aircraft up. Roll it from side to side, and then pitch its nose up and down, by about 30 degrees and "
    "four times each. Then hold it level, and turn on the spot until this ends, taking 10 s for a circle."
)


def calibrate(aircraft_file: Path, url: str, duration_s: float) -> None:
    """Calibrate until there has been enough motion, and print the result. It commands nothing, and writes no file."""
    _, lidar = load_aircraft(aircraft_file)
    try:
        with connect(url) as link:
            autopilot = _Autopilot(link)
            autopilot.await_state()  # first, since the odometry of an armed aircraft may be living on the stream
            # Also with a multicast group: `nprim odometry` cannot start the lidar until it has this bias.
            calibration = _gather(autopilot, open_stream(lidar, starts=lidar.mode != "listen"), duration_s)
    except KeyboardInterrupt:
        raise NprimError("interrupted; nothing was calibrated") from None
    found = calibration.result()
    if abs(found.tilt_deg) > 90 + 3 * found.deviation_deg:
        raise NprimError(f"the lidar is upside down, tilted by {found.tilt_deg:.0f} degrees; only 90 can be flown")
    print(f"Put these in {aircraft_file}. Each +- is one standard deviation.\n\n{describe(found, lidar)}")


def describe(found: Calibrated, lidar: Lidar) -> str:
    """Return the result as TOML, with all else in comments."""
    bias = ", ".join(f"{value:.3f}" for value in found.force_bias_mps2)
    deviations = ", ".join(f"{value:.3f}" for value in found.force_bias_deviation_mps2)
    lines = [
        "[lidar]",
        f"tilt_deg = {min(max(found.tilt_deg, -90), 90):.1f}  # +- {found.deviation_deg:.1f}",
        f"yaw_deg = {found.yaw_deg:.1f}  # +- {found.deviation_deg:.1f}",
        *['multicast = "224.1.1.5"  # with [odometry], two programs share the stream'] * (not lidar.multicast),
        "# position_m is not calibrated: measure it with a ruler.",
        "",
        "[odometry]  # only if `nprim odometry` is to give PX4 its position",
        f"accelerometer_bias_mps2 = [{bias}]  # +- {deviations}",
        "",
        f"# The autopilot's rates lag the lidar's by {1e3 * found.delay_s:.0f} ms, which was allowed for.",
    ]
    if abs(found.roll_deg) > max(_MAX_ROLL_DEG, 3 * found.deviation_deg):
        lines.append(
            f"# WARNING: the lidar's top leans {abs(found.roll_deg):.1f} degrees to the "
            f"{'right' if found.roll_deg > 0 else 'left'}, which no key can state. Straighten it, and calibrate again."
        )
    return "\n".join(lines)


class _Autopilot:
    """PX4's telemetry, for as long as the aircraft is disarmed."""

    def __init__(self, link: Link) -> None:
        self._link, self._telemetry, self._asked_s = link, Telemetry(), -math.inf

    def await_state(self) -> None:
        began_s = time.monotonic()
        while self._telemetry.armed is None or not self._telemetry.odometry:
            if time.monotonic() - began_s > _SILENCE_S:
                raise NprimError("PX4 sends no valid odometry; set the aircraft down until its estimator has started")
            self._link.ask_for_streams()
            time.sleep(_ASK_TIME_S)
            self.pass_on(Calibration())

    def pass_on(self, calibration: Calibration) -> bool:
        """Give a calibration the states that have come. Returns whether there were any."""
        if (now_s := time.monotonic()) - self._asked_s >= _ASK_TIME_S:
            self._asked_s = now_s
            for message in round_trips(now_s):
                self._link.send(message)
        news = [odometry for heard in self._link.receive() if (odometry := self._telemetry.take(*heard))]
        if self._telemetry.armed:
            raise NprimError("the aircraft is armed; disarm it, and take its propellers off")
        for odometry in news:
            calibration.add_state(odometry.time_s, odometry.state)
        return bool(news)


def _gather(autopilot: _Autopilot, receiver: Receiver, duration_s: float) -> Calibration:
    print("Leave the aircraft still. The first run compiles, for a minute or so.", flush=True)
    warm_up, calibration = Calibration(), Calibration()
    for _ in _cycles(autopilot, receiver, warm_up):
        if warm_up.has_scans:
            break
    while receiver.receive(time.monotonic()):  # these waited while it compiled, and a gap follows them
        pass
    print(_INSTRUCTIONS, flush=True)
    shown_s = -math.inf
    with Console(stderr=True).status("") as status, suppress(KeyboardInterrupt):
        for elapsed_s in _cycles(autopilot, receiver, calibration):
            if elapsed_s - shown_s >= _SHOW_EVERY_S:
                if not (lacking := calibration.lacking()) or elapsed_s >= duration_s:
                    break
                status.update(f"{elapsed_s:.0f} s. Still to do: {'; '.join(lacking)}")
                shown_s = elapsed_s
    return calibration


def _cycles(autopilot: _Autopilot, receiver: Receiver, calibration: Calibration) -> Iterator[float]:
    """Feed a calibration, and yield the seconds since the start."""
    began_s = time.monotonic()
    heard_s = {"lidar": began_s, "autopilot": began_s}
    while True:
        time.sleep(POLL_S)
        if autopilot.pass_on(calibration):
            heard_s["autopilot"] = time.monotonic()
        if datagrams := receiver.receive(time.monotonic()):
            heard_s["lidar"] = time.monotonic()
        if silent := [name for name, time_s in heard_s.items() if time.monotonic() - time_s > _SILENCE_S]:
            raise NprimError(f"the {silent[0]} fell silent; check its cable")
        if datagrams:
            calibration.add_packets(heard_s["lidar"], datagrams)
        yield time.monotonic() - began_s
