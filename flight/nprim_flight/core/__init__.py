"""The airframe, the layout of a state, clocks and changes of frame."""
