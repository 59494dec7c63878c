"""The navigators, which decide when to plan and what to fly."""
