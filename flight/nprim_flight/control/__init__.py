"""From trajectories to setpoints and thrust: braking, the tracker and the controllers."""
