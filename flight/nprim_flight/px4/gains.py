"""The gains and limits of PX4's own controllers, on which steering through it depends."""

from collections.abc import Mapping

from pydantic import Field, NonNegativeFloat, PositiveFloat

from nprim_models.settings import Settings, parse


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

    @property
    def tilt_lag_s(self) -> float:
        """PX4's attitude loop is proportional and takes no feed-forward, so the tilt trails its setpoint by this."""
        return 2 / (self.mc_roll_p + self.mc_pitch_p)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, float]) -> "Px4Gains":
        return parse(cls, {name: parameters[name.upper()] for name in cls.model_fields}, "PX4's parameters")
