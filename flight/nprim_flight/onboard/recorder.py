"""The control loop's output: the flight log, the metrics, the terminal and the ground station's status text."""

import math
from collections.abc import Callable
from typing import Any

from nprim_dashboards.catalogue import Metrics
from nprim_flight.core.airframe import ATTITUDE_WXYZ, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.drivers.px4.messages import mode_name
from nprim_flight.drivers.px4.status_text import Severity, StatusTexts
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_flight.estimation.odometry.health import OdometryHealth
from nprim_flight.log.topics import CONTROL, EVENT, GAP, ODOMETRY, POSE, STATUS, Record
from nprim_flight.onboard.faults import FaultEvent
from nprim_flight.onboard.health_monitor import Report
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.supervisor import Supervisor

_PACKET_RESULTS = ("used", "damaged", "untimely")
_SEVERITIES = {"fault": Severity.ERROR, "operator": Severity.NOTICE, "phase": Severity.INFO}  # all else is a warning
_NOTED_DRIFT_M = 0.5  # each change of the drift in height by this much is printed
_NOTICE_OVER_S = 2.0  # without a notice for this long, it is over; near a threshold one comes and goes each cycle


class Recorder:
    """Records the control loop's state without ever blocking it."""

    def __init__(
        self,
        log: NonBlockingSender[Record],
        metrics: Metrics,
        say: Callable[[str], None],
        texts: StatusTexts | None = None,
    ) -> None:
        """`say` leads to the terminal, and `texts` to the ground station."""
        self._log, self._metrics, self._say, self._texts = log, metrics, say, texts
        self._health: OdometryHealth | None = None
        self._report, self._dropped = Report(), 0
        self._status: tuple[Phase, FaultEvent | None, int | None] | None = None
        self._has_noted_gap = False
        self._noted_sunk_m = 0.0
        self._notice, self._noticed_s = "", -math.inf  # the guard's last, and when it last held
        self._sent_s: float | None = None

    @property
    def dropped(self) -> int:
        return self._log.dropped + self._report.log_dropped

    def event(self, now_s: float, name: str, text: str) -> None:
        """Log a line of text, print it, and send it to the ground station."""
        self._log.send(Record(EVENT, now_s, {"name": name, "text": text}))
        self._say(text)
        if self._texts:
            self._texts.add(_SEVERITIES.get(name, Severity.WARNING), text)

    @property
    def has_told_all(self) -> bool:
        """Whether every line has left for the ground station."""
        return not self._texts or self._texts.is_idle

    def odometry_health(self, now_s: float, health: OdometryHealth) -> None:
        """Record the health of our own odometry, if it has changed."""
        if health != self._health:
            self._health = health
            self._metrics.flight_odometry_quality.set(health.quality)
            self._metrics.flight_odometry_deviation.set(health.deviation_m)
            self._log.send(Record(ODOMETRY, now_s, health._asdict() | {"quality": health.quality.name.lower()}))

    def report(self, report: Report) -> None:
        """Count a report of the planning process into the metrics, and print what is new in it."""
        metrics = self._metrics
        for result, now, before in zip(_PACKET_RESULTS, report.lidar.packets, self._report.lidar.packets, strict=True):
            metrics.flight_packets.labels(result).inc(now - before)
        metrics.flight_returns.set(report.lidar.returns)
        metrics.flight_height.set(report.height_m)
        metrics.flight_margin.set(report.margin_m)
        metrics.flight_tracks.set(report.tracks)
        self._note_guard(report)
        if report.trajectory:
            metrics.flight_plan.observe(report.plan_s)
        sunk_m, correction_m = report.sinking
        if abs(sunk_m - self._noted_sunk_m) >= _NOTED_DRIFT_M:
            self._noted_sunk_m, drift = sunk_m, f"{abs(sunk_m):.1f} m too {'high' if sunk_m > 0 else 'low'}"
            self.event(
                report.time_s, "drift", f"By the ground, PX4's height is {drift}; {correction_m:.1f} m are corrected"
            )
        self._report = report

    def step(self, now_s: float, telemetry: Telemetry, supervisor: Supervisor | None) -> None:
        """Record one cycle of the control loop."""
        metrics, odometry = self._metrics, telemetry.odometry
        if self._texts:
            self._texts.step(now_s)
        metrics.flight_log_dropped.inc(self.dropped - self._dropped)
        if self._report.log_dropped and not self._has_noted_gap:
            self._has_noted_gap = True
            self._log.send(Record(GAP, now_s, {"dropped": self._report.log_dropped}))
        self._dropped = self.dropped
        if odometry is None:
            return
        state = odometry.state.tolist()
        position, velocity = state[POSITION_XYZ], state[VELOCITY_XYZ]
        metrics.flight_speed.set(math.hypot(*velocity))
        metrics.note_progress()
        metrics.flight_odometry_age.set(now_s - odometry.time_s)
        metrics.flight_battery.set(math.nan if telemetry.battery_share is None else telemetry.battery_share)
        self._log.send(Record(POSE, now_s, {"position": position, "q_WB": state[ATTITUDE_WXYZ]}))
        if supervisor is None:
            return
        self._note_status(now_s, telemetry, supervisor)
        while supervisor.notices:
            self.event(now_s, *supervisor.notices.pop(0))
        if supervisor.phase == Phase.AWAITING_OPERATOR:
            self._sent_s = None  # a pause is no gap between setpoints
        if supervisor.stream.sent:
            if self._sent_s:
                metrics.flight_gap.observe(now_s - self._sent_s)
            self._sent_s = now_s
            fields: dict[str, Any] = {
                "phase": supervisor.phase.name.lower(),
                "state": state,
                "odometry_age_s": now_s - odometry.time_s,
                "spread_m": odometry.spread_m,
                "reference_m": supervisor.setpoint_generator.reference_W.tolist(),
                "tracking_error_m": supervisor.setpoint_generator.error_m,
                "wind_mps2": supervisor.setpoint_generator.wind.acceleration_mps2.tolist(),
                "height_m": self._report.height_m,
                "sunk_m": self._report.sinking.sunk_m,
                "height_correction_m": odometry.height_correction_m,
                "late_plans": supervisor.planning.late_plans,
                "battery_share": telemetry.battery_share,
                "sent": supervisor.stream.sent.fields,
            }
            metrics.observe_control_record(fields)
            self._log.send(Record(CONTROL, now_s, fields))

    def _note_guard(self, report: Report) -> None:
        if report.notice:
            if report.notice != self._notice:
                self.event(report.time_s, "guard", f"Guard: {report.notice}")
            self._notice, self._noticed_s = report.notice, report.time_s
        elif self._notice and math.isfinite(report.margin_m) and report.time_s - self._noticed_s > _NOTICE_OVER_S:
            self._notice = ""
            self.event(report.time_s, "guard", "Guard: no longer holding the aircraft back")

    def _note_status(self, now_s: float, telemetry: Telemetry, supervisor: Supervisor) -> None:
        phase, fault_event, mode = status = supervisor.phase, supervisor.fault_event, telemetry.mode
        if status == self._status:
            return
        if fault_event and not (self._status and self._status[1]):
            self._metrics.flight_faults.labels(fault_event.fault.value).inc()
            self.event(now_s, "fault", f"Fault ({fault_event.fault.value}): {fault_event.detail}")
        if not self._status or phase != self._status[0]:
            self.event(now_s, "phase", f"{phase.name.replace('_', ' ').capitalize()}; PX4 is in {mode_name(mode)}")
        for known in Phase:
            self._metrics.flight_phase.labels(known.name.lower()).set(known == phase)
        fault, detail = (fault_event.fault.value, fault_event.detail) if fault_event else ("", "")
        fields = {"phase": phase.name.lower(), "mode": mode_name(mode), "fault": fault, "detail": detail}
        self._log.send(Record(STATUS, now_s, fields | {"braking_s": supervisor.braking_s}))
        self._status = status
