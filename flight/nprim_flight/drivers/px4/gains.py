"""The gains and limits of PX4's own controllers, on which steering through it depends."""

from collections.abc import Mapping

from pydantic import Field, NonNegativeFloat, PositiveFloat

from nprim_models.core.settings import Settings, parse


class Px4Gains(Settings):
    """Each field is the PX4 parameter of that name, with its stock value."""

    mpc_xy_p: PositiveFloat = 0.95
    mpc_xy_vel_p_acc: PositiveFloat = 1.8
    mpc_xy_vel_i_acc: NonNegativeFloat = 0.4
    mpc_xy_vel_d_acc: NonNegativeFloat = 0.2
    mpc_z_p: PositiveFloat = 1.0
    mpc_z_vel_p_acc: PositiveFloat = 4.0
    mpc_z_vel_i_acc: NonNegativeFloat = 2.0
    mpc_z_vel_max_up: PositiveFloat = 3.0
    mpc_z_vel_max_dn: PositiveFloat = 1.5
    mpc_tiltmax_air: float = Field(45.0, gt=0, lt=90)
    mc_roll_p: PositiveFloat = 4.0
    mc_pitch_p: PositiveFloat = 4.0
    mc_yaw_p: PositiveFloat = 2.8
    # From PX4 1.18 on, attitude setpoints pass a critically damped filter, whose rate can be fed forward.
    mc_ref_w_n: PositiveFloat | None = None  # rad/s; 50 there, and None for a release without the filter
    mc_ref_ff: float = Field(0.0, ge=0, le=1)

    @property
    def tilt_lag_s(self) -> float:
        """How long the tilt trails the setpoint of PX4's attitude loop, which is proportional."""
        return 2 / (self.mc_roll_p + self.mc_pitch_p)

    @property
    def filter_lag_s(self) -> float:
        """The lag that the setpoint filter adds to the tilt's."""
        return 2 / self.mc_ref_w_n if self.mc_ref_w_n else 0.0

    @property
    def feed_forward_s(self) -> float:
        """The lag that the filter's feed-forward removes."""
        return self.mc_ref_ff * self.tilt_lag_s if self.mc_ref_w_n else 0.0

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, float]) -> "Px4Gains":
        """Return the gains among the parameters that were read from PX4."""
        reported = {name: parameters[name.upper()] for name in cls.model_fields if name.upper() in parameters}
        return parse(cls, reported, "PX4's parameters")
