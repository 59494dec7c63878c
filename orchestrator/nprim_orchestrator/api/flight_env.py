"""The Gymnasium environment `nprim:Flight-v0`: the benchmark's episode, with the agent as its planner."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import gymnasium
import numpy as np
from gymnasium import spaces

from nprim_flight.core.airframe import POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.safety.guard import GuardLevel
from nprim_flight.safety.layer import SafetyLayer
from nprim_flight.safety.speed_limit import SpeedLimit
from nprim_models.core.config_files import changed, read_toml
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, NprimError, unknown_name
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.network_inputs import PADDING_M, network_state, perturb
from nprim_models.planners.network_io import InputKind, coefficients_to, encode_cloud
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.planners.track_inputs import TRACK_WIDTH, encode_tracks, with_tracks
from nprim_models.planners.tracks import NO_TRACKS
from nprim_models.policies.metadata import DeclaredInput
from nprim_models.primitives.library import Library
from nprim_models.primitives.solvers import label
from nprim_models.scan import Sensor
from nprim_orchestrator.api.arguments import PathLike, as_name, as_path
from nprim_orchestrator.api.reward import Transition, default_reward
from nprim_orchestrator.api.trial import one_trial
from nprim_orchestrator.campaigns.aircraft import AircraftLike
from nprim_sim_workers.backends.simulator import lack_of, start_simulator
from nprim_sim_workers.core.seeds import Stream, generator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.decision import Decision
from nprim_sim_workers.env.episode import Episode
from nprim_sim_workers.env.flight import Setup
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.jobs.collection import Collection

_ACTION_SIZES = {"position": 3, "full": 9}
_STATE_BOUND = 100.0  # Gymnasium wants finite bounds; no speed or acceleration that an airframe allows comes near
_MAX_TRACKS = 256  # rows of that input: about twice the movers of the largest built-in world

Inputs = dict[str, Array]


class FlightEnv(gymnasium.Env[Inputs, Array]):
    """A step is one replan: the agent chooses a primitive's end state, which is flown until the next plan is due.

    Observations and actions are those that `export_policy` declares, so an agent that is trained here flies unchanged
    in a benchmark. Both are in frame V, whose x axis points along the velocity.

    Args:
        scenario: A built-in name, a scenario file, a scan or `module:Name`.
        speed_mps: The speed limit, to which each plan is retimed. Default: 4.
        guard: The safety filter between the agent and the aircraft: `off` (the default), `check` or `full`.
        input: `range_image`, of shape (16, 24), or `points`, of shape (666, 3). It is the key of that part of the
            observation. The other key, `state`, holds the speed, the acceleration and the goal's direction.
        input_shape: Another shape for that input.
        tracks: With a number n above 0, the observation also has `tracks`, of shape (n, 9): the nearest tracked movers,
            each as 1, its centre, its velocity, its radius and half its height, and then rows of zeros.
        action: `position` is an end at rest, as a share of the primitives' 5 m reach. `full` adds the end's velocity
            and acceleration.
        reward: A function from a `Transition` to a number.
        worlds: The stream that worlds are drawn from: `training` (the default), `tuning` or `benchmark`. They
            share no world.
        sim: `native` (the default), `gazebo` or `isaac`.
        preset: `paper` (the default), or `field`: a 1.8 kg aircraft with a Mid-360, flown through PX4.
        aircraft: An aircraft file, or a dict of its keys. Other arguments win over it.
        config: A campaign file with further settings. Arguments win over it.
        **settings: Any key of that file, with a dict for a table, such as `vehicle={"conditions": {"gust_mps": 2}}`.
    """

    def __init__(
        self,
        scenario: PathLike = "dense",
        *,
        speed_mps: float | None = None,
        guard: GuardLevel | None = None,
        input: InputKind = "range_image",
        input_shape: tuple[int, int] | None = None,
        tracks: int = 0,
        action: str = "position",
        reward: Callable[[Transition], float] = default_reward,
        worlds: Stream | None = None,
        sim: str | None = None,
        preset: str | None = None,
        aircraft: AircraftLike | None = None,
        config: PathLike | None = None,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        stated = (read_toml(as_path(config)) if config else {}) | settings
        guard = stated.get("guard", "off") if guard is None else guard
        worlds = stated.get("worlds", "training") if worlds is None else worlds
        for kind, name, valid in (
            ("guard", guard, get_args(GuardLevel)),
            ("input", input, get_args(InputKind)),
            ("action", action, tuple(_ACTION_SIZES)),
            ("worlds", worlds, get_args(Stream)),
        ):
            if name not in valid:
                raise unknown_name(kind, str(name), valid)
        if "seed" in settings:
            raise InputError("give the seed to `reset`, as Gymnasium does")
        if "guarded" in settings:
            raise InputError('the agent is the only planner; put it behind the guard with guard="full"')
        if isinstance(tracks, bool) or not isinstance(tracks, int | np.integer) or not 0 <= tracks <= _MAX_TRACKS:
            raise InputError(f"tracks must be a whole number from 0 to {_MAX_TRACKS}, and is {tracks!r}")
        if not callable(reward):
            raise InputError(f"reward must be a function from a Transition to a number, and is {reward!r}")
        arguments = {
            "planners": ["expert"],
            "scenarios": [as_name(scenario)],
            "speeds_mps": None if speed_mps is None else [speed_mps],
            "simulation": {"name": sim},
            "preset": preset,
            "aircraft": aircraft,
        }
        self._trial, self._files = one_trial(FlightEnv, config, arguments, settings)
        if lack := lack_of(self._trial.simulation):
            raise InputError(lack)
        self._sensor = self._trial.sensor
        if "range_m" not in self._trial.shared_sensor_keys:  # the expert's grows with the speed; a policy's does not
            self._sensor = self._sensor.model_copy(update={"range_m": Sensor().range_m})
        self._teacher = changed(Collection().expert, self._trial.expert.model_dump(exclude_unset=True))
        self._library = self._teacher.library
        self._speed_limit = SpeedLimit(self._trial.speed_mps, self._trial.vehicle.envelope)
        self._guard_level, self._input, self._reward, self._worlds = guard, input, reward, worlds
        self._input_noise: float = stated.get("input_noise", 0.0)
        self._episode: Episode | None = None

        self._shape = DeclaredInput.declared("FlightEnv", input=input, input_shape=input_shape).input_shape
        low, high = (-PADDING_M, PADDING_M) if input == "points" else (0.0, 1.0)
        parts: dict[str, spaces.Space[Array]] = {input: spaces.Box(low, high, self._shape)}
        parts["state"] = spaces.Box(-_STATE_BOUND, _STATE_BOUND, (7,))
        self._tracks = int(tracks)
        if tracks:
            parts["tracks"] = spaces.Box(-_STATE_BOUND, _STATE_BOUND, (self._tracks, TRACK_WIDTH))
        self.observation_space = spaces.Dict(parts)  # type: ignore[assignment]
        self.action_space = spaces.Box(-1.0, 1.0, (_ACTION_SIZES[action],))

    @property
    def sensor(self) -> Sensor:
        """The sensor that observations come from, for `export_policy`."""
        return self._sensor

    @property
    def library(self) -> Library:
        """The primitives that actions are measured against, for `export_policy`."""
        return self._library

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Inputs, dict[str, Any]]:
        """Start a flight in the world of this seed, or else in the next of a sequence that the last seed set."""
        super().reset(seed=seed)
        self._seed = int(self.np_random.integers(2**62)) if seed is None else seed
        trial = self._trial
        world_rng = generator(self._worlds, "world", self._seed)
        self._course = trial.scenario.course(world_rng, self._files, trial.vehicle.airframe.radius_m, trial.speed_mps)
        self._briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, self._course.fence)
        layer = SafetyLayer(self._guard_level, self._briefing, trial.vehicle.envelope)
        self._guard, self._rng = layer.guard(self._sensor), generator(self._worlds, "planner", self._seed)
        conditions_rng = generator(self._worlds, "conditions", self._seed)
        setup = Setup(
            self._course,
            self._sensor,
            trial.vehicle,
            trial.speed_mps,
            conditions_rng,
            self._guard,
            judges_each_plan=True,
        )
        self._episode = episode = self._episode or Episode(start_simulator(trial.simulation))
        if (observation := episode.reset(setup)) is None:
            assert episode.flight is not None
            raise NprimError(f"the flight of seed {self._seed} ends in {episode.flight.outcome.value} before any plan")
        self._observe(observation)
        return self._copy_of_inputs(), self._info(episode)

    def step(self, action: Array) -> tuple[Inputs, float, bool, bool, dict[str, Any]]:
        """Fly the primitive to this end state until the next plan is due. Only a timeout counts as truncation."""
        episode, action = self._episode, np.array(action, float)
        if episode is None or episode.flight:
            raise gymnasium.error.ResetNeeded("no flight is under way; call reset")
        if action.shape != self.action_space.shape or not np.isfinite(action).all():
            raise InputError(f"an action is {self.action_space.shape} finite numbers, and this one is {action}")
        coefficients = coefficients_to(action, self._frame.start, self._library)
        plan = self._speed_limit.fitted(self._frame.to_world(coefficients, self._library.duration_s), self._observation)

        first, began_s, left_m, replaced = (
            len(episode.states) - 1,
            episode.time_s,
            episode.distance_left_m,
            self._replaced,
        )
        if observation := episode.step(Decision(plan)):
            self._observe(observation)
        path, flight = episode.states[first:], episode.flight
        times_s = (first + np.arange(len(path))) * STEP_S
        transition = Transition(
            action,
            elapsed_s=episode.time_s - began_s,
            progress_m=left_m - episode.distance_left_m,
            min_clearance_m=float(self._course.world.clearance_m(path[:, POSITION_XYZ].copy(), times_s).min()),
            position_m=path[:, POSITION_XYZ] + self._course.origin,
            velocity_mps=path[:, VELOCITY_XYZ].copy(),
            was_replaced=self._replaced > replaced,
            outcome=flight.outcome.value if flight else None,
        )
        truncated = transition.outcome == Outcome.TIMEOUT
        terminated = transition.outcome is not None and not truncated
        return self._copy_of_inputs(), float(self._reward(transition)), terminated, truncated, self._info(episode)

    def close(self) -> None:
        self._episode = None

    @property
    def _replaced(self) -> int:
        return self._guard.interventions if self._guard else 0

    def _observe(self, observation: Observation) -> None:
        self._observation = observation
        self._frame = frame = LocalFrame(self._speed_limit.paced(observation), self._briefing, self._library)
        cloud = frame.cloud()
        encoded = encode_cloud(self._noisy(cloud), self._input, self._shape, self._sensor, self._library, self._rng)
        state = self._noisy(network_state(frame.start[1], frame.start[2], frame.goal))
        self._inputs = {self._input: encoded, "state": state}
        # Tracking costs time, so it is spared a world in which nothing moves unless the agent wants to see tracks.
        time_s, tracks = (
            observation.time_s,
            observation.tracks if self._tracks or self._course.world.movers else NO_TRACKS,
        )
        if self._tracks:
            self._inputs["tracks"] = encode_tracks(tracks, time_s, frame, self._tracks).clip(
                -_STATE_BOUND, _STATE_BOUND
            )
        self._labels = with_tracks(label(self._teacher, frame.problem(cloud)), self._teacher, tracks, time_s, frame)

    def _noisy(self, values: Array) -> Array:
        """As a policy's inputs are in a benchmark. The expert's labels come from the true values."""
        return perturb(values, self._input_noise, self._rng) if self._input_noise else values

    def _copy_of_inputs(self) -> Inputs:
        """After the last step there is no new observation, so the one before is given again."""
        return {name: values.copy() for name, values in self._inputs.items()}

    def _info(self, episode: Episode) -> dict[str, Any]:
        labels, ranking = self._labels, self._labels.ranking(self._teacher)
        choice = labels.choice(self._teacher)
        action = np.zeros(self.action_space.shape or (), np.float32)
        action[:3] = self._library.end_points_V[choice] / self._library.radius_m
        info = {
            "expert_action": action,
            "expert_is_safe": len(ranking) > 0,
            "expert_choice": choice,
            "expert_clearance_m": labels.clearance_m.astype(np.float32),
            "expert_feasible": labels.feasible.copy(),
            "seed": self._seed,
            "time_s": episode.time_s,
            "position_m": episode.states[-1, POSITION_XYZ] + self._course.origin,
            "guard_interventions": self._replaced,
        }
        if flight := episode.flight:
            info |= {"outcome": flight.outcome.value, "is_success": flight.outcome is Outcome.SUCCESS}
        return info
