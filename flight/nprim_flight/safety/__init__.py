"""The safety filter between a planner and the aircraft: the speed limit, the guards and the router."""
