"""Hybrid A* through the map in three dimensions, in which unmapped space counts as open. It can pause and resume.

A node has a continuous position and a heading. Its steps grow with its clearance, so open air costs little work and a
door is still resolved. Only the cheapest node in each cell is kept.
"""

import math
import weakref
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.nearest import Space, nearest, segment_clearance_m
from nprim_flight.mapping.views import Seen, is_seen
from nprim_models.core.compiling import borrowing, compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row, wrap_angle

MAX_NODES = 1 << 17  # of one search; if it has not ended by then, there is no way
COMFORT_M = 0.5  # beyond the required clearance; nearer places cost more
PINCH_M = 0.03  # by which the clearance between two nodes may fall short; centring the route makes up for it
DOUBT_M = 0.06  # a gap that looks too narrow by this much is worth a closer look, since a drifting pose smears the map
HORIZON_M = 24.0  # from the start: a search for a farther goal ends here, inside what the map keeps
_STEPS_M = (0.3, 0.6, 1.2)  # in tight, close and open space
_ROOMY_M = (0.15, 0.4)  # the clearances beyond the required one from which space counts as close, and as open
_CELL_SHARE = 0.7  # of a step: the width of a cell, so that every step leaves its cell
_TURNS_RAD = tuple(math.radians(degrees) for degrees in (0, 22.5, -22.5, 45, -45, 90, -90, 135, -135, 180))
_RAMP_RADIUS_M = 1.5  # the tightest turn on a slope; a tighter spiral leads into space that the sensor has not seen
_TURN_COST_M = 0.3  # for each radian of a turn
_SHARP_COST_M = 1.0  # for each radian squared: a sharp turn means stopping, turning and setting off again
_CLIMB_COST = 2.0  # for each metre up or down: walls tend to go on above what has been seen of them
_CROWDING_COST = 3.0  # for each metre flown with no clearance to spare
_CREEPING_COST = 12.0  # on top of that, falling to nothing where the way is no longer tight
_BARRED_M = 0.6  # the radius of a place where the aircraft could not go on
_BARRED_COST = 30.0  # for each metre flown there, and for each time that it could not
_EXPLORING_M = 5.0  # each such length that the aircraft has strayed makes straying farther cost once more
_FRINGE_M = 1.3  # unseen space this near to a mapped surface probably holds more of that surface
_FRINGE_COST = 22.0  # for each metre flown there
_OPEN_M = 1.8  # beyond a gap that was seen through, for which that cost is waived
_STEEPER_M = 0.06  # by which a step that was pushed aside may rise or fall more than its slope allows
_SEEN_WORK = 100  # the work of `is_seen`, in the units of `nearest`
_GREED = 1.5  # the weight of the heuristic, as in weighted A*
_NUDGE_M = 0.2  # the farthest that a node is pushed away from an obstacle
_NODE_WORK = 5  # the work of looking up one successor's cell, in the units of `nearest`
_HEADING, _CLEARANCE, _COST, _OPEN = 3, 4, 5, 6  # the columns of a node, after its position


class Status(IntEnum):
    RUNNING = 0
    FOUND = 1
    NO_WAY = 2


class Query(NamedTuple):
    """What a search looks for."""

    start: Vector
    heading_rad: float
    turning: float  # how much dearer a turn is at the start, where the aircraft has speed
    goal: Vector
    arrival_m: float
    required_m: float  # the clearance
    tight_m: float  # beyond that: with less to spare, the aircraft must creep, or wait for its margin to fall
    climb: float  # the steepest slopes
    descent: float
    lowest_m: float  # ground that gave no return is not a way through
    anchor: Vector  # where the aircraft last came nearer to the goal
    strayed_m: float  # the farthest that it has been from there since, level


class Tables(NamedTuple):
    """A search's memory."""

    nodes: Array  # (MAX_NODES, 7)
    parents: Array
    cells: Array  # each node's cell, as a number
    slots: Array  # a hash table from a cell to its cheapest node, plus one; negative once that has been expanded
    heap: Array  # the open nodes, as a binary heap
    priorities: Array  # theirs
    counts: Array  # of the nodes and of the heap, and the node that was last expanded


def _new_tables() -> Tables:
    parents, heap, slots = (np.full(size, 0, np.int32) for size in (MAX_NODES, MAX_NODES, 2 * MAX_NODES))
    nodes, cells, priorities = np.full((MAX_NODES, 7), 0.0), np.full(MAX_NODES, 0), np.full(MAX_NODES, 0.0)
    return Tables(nodes, parents, cells, slots, heap, priorities, np.full(3, 0))


# Fresh memory costs milliseconds when it is first written. So tables are filled before a flight, and reused.
_SPARE_TABLES: list[Tables] = []


class RouteSearch:
    """One search at a time."""

    def __init__(self) -> None:
        self._tables = _SPARE_TABLES.pop() if _SPARE_TABLES else _new_tables()
        weakref.finalize(self, _SPARE_TABLES.append, self._tables)

    def begin(self, query: Query, barred_W: Array) -> None:
        """Start a search, which avoids the places (n, 3) where the aircraft could not go on."""
        self._query, self._barred_W = query, barred_W
        self._tables.slots[:] = 0
        self._tables.counts[:] = 0

    def advance(self, space: Space, seen: Seen, work: int) -> Status:
        """Search on, for about this much work in the units of `nearest`."""
        return Status(_advance(self._tables, self._query, self._barred_W, space, seen, work))

    @property
    def path(self) -> Array:
        """(n, 3): the way that was found, from the start."""
        way = [self._tables.counts.item(2)]
        while way[-1]:
            way.append(self._tables.parents.item(way[-1]))
        return self._tables.nodes[way[::-1], :3]


@compiled
def _push(heap: Array, priorities: Array, size: int, node: int, priority: float) -> None:
    while size and priorities[(size - 1) // 2] > priority:
        heap[size], priorities[size], size = heap[(size - 1) // 2], priorities[(size - 1) // 2], (size - 1) // 2
    heap[size], priorities[size] = node, priority


@compiled
def _pop(heap: Array, priorities: Array, size: int) -> int:
    """Remove the first node of a heap that has `size` others."""
    first, at = heap[0], 0
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        child = right if priorities[right] < priorities[left] else left
        if priorities[size] <= priorities[child]:
            break
        heap[at], priorities[at], at = heap[child], priorities[child], child
    heap[at], priorities[at] = heap[size], priorities[size]
    return first


@inlined
def _scale_of(spare_m: float) -> int:
    return int(spare_m >= _ROOMY_M[0]) + int(spare_m >= _ROOMY_M[1])


@inlined
def _cell_of(query: Query, place: Vector, scale: int) -> int:
    if norm(minus(place, query.goal)) <= query.arrival_m:  # a cell of its own, or a neighbour could keep it out
        return 1
    width_m, (x, y, z) = _CELL_SHARE * _STEPS_M[scale], minus(place, query.start)
    height_m = 0.95 * _STEPS_M[scale] * min(query.climb, query.descent)
    i, j, k = round(x / width_m), round(y / width_m), round(z / height_m)
    return ((scale * 4096 + i + 2048) * 4096 + j + 2048) * 4096 + k + 2048


@compiled
def _slot_of(slots: Array, cells: Array, cell: int) -> int:
    slot = (cell * 0x1E3779B97F4A7C15 >> 32) & (len(slots) - 1)
    while slots[slot] and cells[abs(slots[slot]) - 1] != cell:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inlined
def _to_go_m(query: Query, place: Vector, heading_rad: float) -> float:
    x, y, z = minus(query.goal, place)
    rise_m = max(abs(z) - query.arrival_m / 2, 0.0)
    level_m, ramp_m = math.hypot(x, y), rise_m / (query.climb if z > 0 else query.descent)
    turn_rad = abs(wrap_angle(math.atan2(y, x) - heading_rad)) if level_m > max(ramp_m, query.arrival_m) else 0.0
    return max(level_m, ramp_m) + (_CLIMB_COST * rise_m + 2 * _TURN_COST_M * turn_rad) / _GREED


@compiled
def _bars_near(barred: Array, place: Vector, within_m: float) -> int:
    count = 0
    for i in range(len(barred)):
        count += norm(minus(place, row_of(barred, i))) < within_m
    return count


@borrowing
def _nudged(space: Space, place: Vector, clearance_m: float, away: Vector, to_m: float) -> tuple[Vector, float, int]:
    """Push a place away from its nearest obstacle, or to the middle of a gap. Its clearance and the work follow."""
    place = plus(place, to_m - clearance_m, away)
    clearance_m, back, work = nearest(space, place, to_m + PINCH_M)
    if clearance_m < to_m - PINCH_M / 2 and dot(back, away) < 0:
        place = plus(place, (to_m - clearance_m) / 2, back)
        clearance_m, _, more = nearest(space, place, to_m + PINCH_M)
        work += more
    return place, clearance_m, work


@compiled
def _price(query: Query, barred: Array, place: Vector, spare_m: float) -> float:
    """The cost of a metre flown at this place."""
    price = 1 + _CROWDING_COST * (1 - spare_m / COMFORT_M) ** 2 + _CREEPING_COST * max(1 - spare_m / query.tight_m, 0.0)
    price += _BARRED_COST * _bars_near(barred, place, _BARRED_M)
    # Unmapped space looks open, so the end of a long wall always seems near. The longer the wall has gone on, the
    # less that is believed, until the way over it or back is the cheaper one.
    x, y, _ = minus(place, query.anchor)
    if math.hypot(x, y) > query.strayed_m and norm(minus(query.goal, place)) > norm(minus(query.goal, query.anchor)):
        price += query.strayed_m / _EXPLORING_M
    return price


@borrowing
def _fringe(
    unfenced: Space, seen: Seen, place: Vector, is_crowded: bool, required_m: float, open_m: float
) -> tuple[float, float, int]:
    """Price the chance that a surface goes on where it is unseen. Behind a gap that was seen through, it does not.

    Returns:
        The cost of a metre at this place; how much farther the way counts as open, after `open_m`; and the work.
    """
    apart_m, away, work = nearest(unfenced, place, required_m + COMFORT_M if is_crowded else _FRINGE_M)
    if not is_crowded and apart_m >= _FRINGE_M:
        return 0.0, open_m, work
    if not is_seen(seen, place):
        return _FRINGE_COST * (open_m <= 0), open_m, work + _SEEN_WORK
    if apart_m < required_m + _ROOMY_M[1]:
        beyond_m, _, more = nearest(unfenced, plus(place, apart_m, away), apart_m)
        open_m, work = _OPEN_M if beyond_m < apart_m else open_m, work + more
    return 0.0, open_m, work + _SEEN_WORK


@compiled
def _advance(tables: Tables, query: Query, barred: Array, space: Space, seen: Seen, work: int) -> int:
    nodes, parents, cells, slots, heap, priorities, counts = tables
    required_m, within_m = query.required_m, query.required_m + COMFORT_M
    if not counts[0]:
        store_row(nodes, 0, query.start)
        nodes[0, _HEADING], nodes[0, _CLEARANCE] = query.heading_rad, nearest(space, query.start, within_m)[0]
        nodes[0, _COST], cells[0], heap[0], priorities[0], counts[0], counts[1] = 0.0, 0, 0, 0.0, 1, 1
        slots[_slot_of(slots, cells, 0)] = 1
    unfenced = Space(
        space.origin_W, space.points, space.directory, space.bricks, np.array([[-np.inf] * 3, [np.inf] * 3])
    )
    is_far = norm(minus(query.goal, query.start)) > HORIZON_M
    while work > 0:
        if not counts[1] or counts[0] > MAX_NODES - 3 * len(_TURNS_RAD) - 3:
            return Status.NO_WAY.value
        counts[1] -= 1
        node = _pop(heap, priorities, counts[1])
        slot, work = _slot_of(slots, cells, cells[node]), work - 4 * _NODE_WORK
        if slots[slot] != node + 1:  # a cheaper node has taken its cell
            continue
        slots[slot], counts[2], here, here_m = -node - 1, node, row_of(nodes, node), nodes[node, _CLEARANCE]
        to_goal, from_start_m = minus(query.goal, here), norm(minus(here, query.start))
        if norm(to_goal) <= query.arrival_m or (is_far and from_start_m > HORIZON_M):
            return Status.FOUND.value
        if from_start_m > 1.5 * HORIZON_M:
            continue

        scale, level_m = _scale_of(here_m - required_m), math.hypot(to_goal[0], to_goal[1])
        least_m = required_m - (0.0 if _bars_near(barred, here, 2 * _BARRED_M) else DOUBT_M)
        for option in range(3 * len(_TURNS_RAD) + 1):
            step_m, slope = _STEPS_M[scale], (0.0, query.climb, -query.descent)[option % 3]
            if option < 3 * len(_TURNS_RAD):
                turn_rad = _TURNS_RAD[option // 3]
            else:  # straight toward the goal
                turn_rad = wrap_angle(math.atan2(to_goal[1], to_goal[0]) - nodes[node, _HEADING])
                step_m = min(step_m, level_m)
                slope = min(max(to_goal[2] / max(level_m, 1e-9), -query.descent), query.climb)
            if node and abs(turn_rad) * _RAMP_RADIUS_M > step_m:
                if option < 3 * len(_TURNS_RAD) and slope:
                    continue
                slope = 0.0
            heading_rad = nodes[node, _HEADING] + turn_rad
            there = plus(here, step_m, (math.cos(heading_rad), math.sin(heading_rad), slope))
            turning = 1 + query.turning * max(0.0, 1 - from_start_m / (2 * _STEPS_M[2]))
            cost = nodes[node, _COST] + turning * (_TURN_COST_M * abs(turn_rad) + _SHARP_COST_M * turn_rad**2)
            cost, work = cost + _CLIMB_COST * abs(slope) * step_m, work - _NODE_WORK
            rival = slots[_slot_of(slots, cells, _cell_of(query, there, scale))]
            if rival < 0 or (rival and nodes[rival - 1, _COST] <= cost + step_m) or there[2] < query.lowest_m:
                continue

            there_m, away, spent = nearest(space, there, within_m)
            if required_m - _NUDGE_M < there_m < required_m:
                there, there_m, more = _nudged(space, there, there_m, away, required_m + PINCH_M / 2)
                spent += more
            work, length_m = work - spent, norm(minus(there, here))
            between_m = segment_clearance_m(here_m, there_m, length_m)
            if here_m < least_m - PINCH_M:  # a start inside the margin may work its way out
                if there_m <= here_m or between_m < here_m / 2:
                    continue
            elif min(there_m + PINCH_M / 2, between_m + PINCH_M) < least_m:
                if scale and there_m > 0:  # a shorter step may lead into a gap that this one cannot
                    there = plus(here, _STEPS_M[0] / length_m, minus(there, here))
                    there_m, _, spent = nearest(space, there, within_m)
                    work, length_m = work - spent, _STEPS_M[0]
                    between_m = segment_clearance_m(here_m, there_m, length_m)
                if min(there_m + PINCH_M / 2, between_m + PINCH_M) < least_m:
                    continue

            east, north, rise_m = minus(there, here)
            if abs(rise_m) > math.hypot(east, north) * (query.climb if rise_m > 0 else query.descent) + _STEEPER_M:
                continue
            cost += length_m * _price(query, barred, there, min(there_m, (here_m + there_m) / 2) - required_m)
            cell = _cell_of(query, there, _scale_of(there_m - required_m))
            slot = _slot_of(slots, cells, cell)
            if slots[slot] < 0 or (slots[slot] and nodes[slots[slot] - 1, _COST] <= cost):
                continue
            open_m = nodes[node, _OPEN] - length_m
            surcharge, open_m, spent = _fringe(unfenced, seen, there, there_m < within_m, required_m, open_m)
            cost, work = cost + length_m * surcharge, work - spent
            if slots[slot] and nodes[slots[slot] - 1, _COST] <= cost:
                continue
            new, counts[0] = counts[0], counts[0] + 1
            store_row(nodes, new, there)
            nodes[new, _HEADING], nodes[new, _CLEARANCE], nodes[new, _COST] = heading_rad, there_m, cost
            nodes[new, _OPEN] = open_m
            parents[new], cells[new], slots[slot] = node, cell, new + 1
            _push(heap, priorities, counts[1], new, cost + _GREED * _to_go_m(query, there, heading_rad))
            counts[1] += 1
    return Status.RUNNING.value
