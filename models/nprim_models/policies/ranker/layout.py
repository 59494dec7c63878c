"""Where the ranker's inputs are measured, in library units. Its TorchScript and its compiled code share these."""

# A primitive's path, and the cruise after it, are cut into straight segments at these times.
KNOTS = (0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.55, 1.9)
CHECKED_SHARE = 2 / 3  # of a plan's duration, that a guard requires to be clear
ROOM_M = 0.6  # beyond the required clearance; more than this is not measured
SLACK_SCALE_M = 0.2  # by which a clearance is divided before it is squashed, so that centimetres count near the limit
SIGHT_SHARES = (0.8, 1.15)  # of the time to a stop's end: the places to which a line of sight is measured
USUAL_SIGHT = 0.06  # about the narrowest cone that lets the map count a far place as seen
SIGHT_SCALE_M = 3.0  # by which a cone is multiplied, to be squashed as a clearance is
SEEN_ROOM = 0.1  # of the way to such a place; the seen space is not measured farther beyond it
WIDEST_SIGHT = 0.3  # the tangent of the half angle of a free cone; a wider one is not measured

# What lies beside and beyond a primitive is read from a table: the clearance of straight rays, in bands of depth.
BANDS = (2.4, 3.7, 5.0, 6.4, 8.0)  # their edges along x; nearer than the first, a primitive's own clearance says all
COLUMNS = 41  # of rays, evenly spaced in y / x
ROWS = 9  # likewise in z / x
HALF_WIDTH = 1.0  # the largest y / x: 45 degrees
HALF_HEIGHT = 0.4  # the largest z / x
OFFSETS = (  # (y, z) from where the primitive crosses a band, at which the table is read
    *((y, 0.0) for y in (-1.2, -0.7, -0.3, 0.0, 0.3, 0.7, 1.2)),
    (0.0, -0.6),
    (0.0, 0.6),
)
LEAST_FORWARD = 0.3  # of the end speed: a path that turns farther aside is extended as if it had this much along x

TRACK_WINDOWS = 4  # a gap to the movers is given for each pair of segments
TRACK_ROOM_M = 2.0  # a larger gap is not measured

# The best primitive of the lattice is refined among these: steps of its turn and its climb, and shares of the speed.
NEIGHBOURS = (
    *((turn, climb, 0.0) for turn in (-0.6, -0.3, 0.0, 0.3, 0.6) for climb in (-0.4, 0.0, 0.4)),
    *((turn, 0.0, speed) for turn in (-0.3, 0.0, 0.3) for speed in (-0.1, 0.12)),
)
BLENDING_S = 0.004  # a neighbour that costs this much more counts e times less in the end state

ARRIVING = 3.2  # from the goal, within which the policy stops on it if the way is clear
ARRIVING_STOPS = 1.3  # or within this many stopping distances, if that is farther
ARRIVING_COSINE = 0.8  # of the goal's angle from the velocity; a moving aircraft first turns toward one farther aside
ARRIVAL_PACE = 1.2  # the duration of a move from rest to the goal, over the root of its length
ARRIVAL_KNOTS = 6  # the segments in which that way is checked
ARRIVAL_SLACK_M = 0.03  # of the required clearance, that it need not keep

# The columns of the features.
SLACKS = 0  # of each segment
CHECKED_SLACK = SLACKS + len(KNOTS)  # the least in the part that a guard checks
SIGHT = CHECKED_SLACK + 1  # how widely the line of sight is free, to places around where a stop would end
SEEN_SHARE = SIGHT + len(SIGHT_SHARES)  # how far the seen space reaches beyond those places
BESIDE = SEEN_SHARE + len(SIGHT_SHARES)  # the table's readings, band by band
GAPS = BESIDE + (len(BANDS) - 1) * len(OFFSETS)
MOTION = GAPS + TRACK_WINDOWS  # the next 14 describe the primitive's motion
JERK, END_SPEED, LOST, OFF_GOAL, OFF_SLOPE = (MOTION + index for index in (0, 3, 4, 6, 9))  # some of those
SITUATION = MOTION + 14  # the last 8 are the same for all primitives
LOG_SIZE = SITUATION + 2  # of the primitives, which grows with the pace
FEATURES = SITUATION + 8
