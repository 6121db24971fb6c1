"""From achieved goals and the moves between them to landmarks, shortest paths and waypoints.

All lengths are in tolerances of the goal.
"""

import numpy as np

from her.agent.waypoints import DIRECT, Landmarks, Waypoints
from her.base.arrays import Array

_FINEST = 0.5  # closer landmarks tell the actor nothing new, and fewer are sooner joined
_NEAR = 2.5  # along a path; so far, the actor is trusted to find its own way
_NEAR_IN_RADII = 3.0  # where landmarks lie so far apart that this is more
_TOO_NEAR = 1.1  # in a straight line; the actor would take such a waypoint for reached, and rest
_WALL_IN_RADII = 1.4  # so far from every landmark, a place is not just unvisited by chance
_STALL_IN_RADII = 3.0  # so far around it, a stall makes edges dearer
_NEIGHBOURLY = 0.5  # of the usual distance between landmarks, for that to the nearest one
# A path that hugs a wall gets the actor caught at corners, so it is dearer than a central one.
_SURROUNDINGS_IN_RADII = 2.5
_COST_OF_A_RIM = 20.0
_FRACTIONS_OF_A_WAY = np.linspace(0, 1, 7)[1:-1, None, None]
# A passage counts as one-way once so many moves have taken it, and none has come back. Before
# that, the way back is a last resort.
_MOVES_THAT_SHOW_ONE_WAY = 3
_COST_OF_A_LAST_RESORT = 1e6


def spread_landmarks(goals: Array, weights: Array, most: int) -> tuple[Landmarks, float]:
    """Pick goals, each as far as can be from those before it. All lie within the radius of one."""
    points = np.ascontiguousarray(((goals - goals[0]) * weights).T, np.float32)
    gaps = np.full(len(goals), np.inf, np.float32)  # squared, to the nearest pick
    picks: list[int] = []
    while len(picks) < most and gaps.max() >= _FINEST**2:
        picks.append(int(gaps.argmax()))
        offsets = points - points[:, picks[-1], None]
        np.minimum(gaps, np.einsum("ij,ij->j", offsets, offsets), out=gaps)
    return Landmarks(goals[picks], weights), max(float(gaps.max()) ** 0.5, _FINEST)


def have_been_passed(stalls: Array, path: Array) -> Array:
    """For each stall, whether this path leads from behind it to its aim, by no long way round.

    `stalls` is (stalls, 2, goal size), and `path` is (steps, goal size).
    """
    from scipy.spatial.distance import cdist

    places, aims = stalls[:, 0], stalls[:, 1]
    ways = aims - places
    squared_lengths = np.vecdot(ways, ways)[:, None]
    ahead = ways @ path.T - np.vecdot(ways, places)[:, None]  # 0 at the stall
    is_behind = (ahead <= 0) & (cdist(places, path) < 1)
    is_there = (ahead >= squared_lengths) & (cdist(aims, path) < 1)
    covered = np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1).cumsum()
    when_last_behind = np.maximum.accumulate(np.where(is_behind, covered, -np.inf), axis=1)
    is_short = covered - when_last_behind < 2 * (np.sqrt(squared_lengths) + 1)
    return np.asarray((is_there & is_short).any(axis=1))


class Routes:
    """The shortest paths between landmarks. Each table has a row for each start."""

    def __init__(self, landmarks: Landmarks, radius: float, moves: Array, stalls: Array) -> None:
        """`moves[i, j]` counts the steps that have led from landmark i to landmark j.

        Each of the `stalls` is a pair of goals: where an episode stuck, and where it was headed.
        """
        self._landmarks = landmarks
        self._radius = radius
        self._moves = moves
        self._near = max(_NEAR, _NEAR_IN_RADII * radius)
        self._straight = landmarks.distances()
        self._cost_of_stalls = self._near * self._stalls_by_edge(stalls)
        self._lengths, _ = self._cheapest_paths(self._straight + self._cost_of_stalls)

    def waypoints(self) -> Waypoints:
        """On each central path, find the furthest landmark that is near, with an open way to it."""
        rims = self._lopsidedness()
        costs = self._straight * (1 + _COST_OF_A_RIM * (rims + rims[:, None]) / 2)
        _, following = self._cheapest_paths(costs + self._cost_of_stalls)
        is_near = self._lengths <= self._near
        is_near[is_near] = self._widest_gaps(*np.nonzero(is_near)) <= self._radius
        stops = np.full(is_near.shape, DIRECT)
        starts, ends = np.nonzero(following >= 0)
        places = following[starts, ends]
        while len(starts):
            has_arrived = places == ends
            stops[starts, ends] = np.where(has_arrived, DIRECT, places)
            ahead = np.where(has_arrived, ends, following[places, ends])
            is_too_near = self._straight[starts, places] < _TOO_NEAR
            goes_on = ~has_arrived & (is_near[starts, ahead] | is_too_near)
            starts, ends, places = starts[goes_on], ends[goes_on], ahead[goes_on]
        return Waypoints(self._landmarks, stops)

    def survey(self, achieved: Array, desired: Array) -> tuple[Array, Array]:
        """For pairs of goals, whether a known path joins them, and whether it is a detour.

        It is one if the straight way is blocked, or if the path is far longer than that way.
        """
        starts = self._landmarks.nearest(achieved)
        ends = self._landmarks.nearest(desired)
        lengths = self._lengths[starts, ends]
        wall = _WALL_IN_RADII * self._radius
        is_joined = (lengths < _COST_OF_A_LAST_RESORT) & (self._gaps(desired) <= wall)
        is_blocked = self._widest_gaps(starts, ends) > wall
        is_long = lengths > 2 * (self._straight[starts, ends] + self._near)
        return is_joined, is_joined & (is_blocked | is_long) & self._has_neighbours()

    def _has_neighbours(self) -> bool:
        """Among codes, such as one-hot ones, all are about as far apart, and none is a place."""
        if len(self._straight) < 2:
            return False
        to_others = np.sort(self._straight, axis=1)[:, 1:]
        return bool(np.median(to_others[:, 0]) <= _NEIGHBOURLY * np.median(to_others))

    def _cheapest_paths(self, costs: Array) -> tuple[Array, Array]:
        """For each start and end, the cost of the cheapest path, and its next landmark."""
        from scipy.sparse.csgraph import dijkstra  # short runs never need it, and it takes time

        moves = self._moves
        # Where no step leads in, episodes only begin. That shows no passage to be one-way.
        is_only_a_start = moves.sum(axis=0) == moves.diagonal()
        may_go_back = (moves.T > 0) & ((moves.T < _MOVES_THAT_SHOW_ONE_WAY) | is_only_a_start)
        edges = np.where(moves > 0, costs, _COST_OF_A_LAST_RESORT * may_go_back)
        # Backwards, so that each predecessor is the next landmark on the way to an end.
        totals, predecessors = dijkstra(edges.T, return_predecessors=True)
        return totals.T, predecessors.T

    def _lopsidedness(self) -> Array:
        """How far each landmark lies from the centre of those around it: 0 in the open, up to 1."""
        reach = _SURROUNDINGS_IN_RADII * self._radius
        points = self._landmarks.points.numpy()
        is_around = self._straight <= reach
        centres = is_around @ points / is_around.sum(axis=1, keepdims=True)
        return np.asarray(np.linalg.norm(centres - points, axis=1) / reach)

    def _widest_gaps(self, starts: Array, ends: Array) -> Array:
        """How far the straight way between two landmarks leads from all of them."""
        goals = self._landmarks.goals.numpy()
        way = goals[starts] + _FRACTIONS_OF_A_WAY * (goals[ends] - goals[starts])
        gaps = self._gaps(way.reshape(-1, goals.shape[1]))
        widest: Array = gaps.reshape(way.shape[:2]).max(axis=0)
        return widest

    def _gaps(self, goals: Array) -> Array:
        """How far each goal is from its nearest landmark."""
        nearest = self._landmarks.goals.numpy()[self._landmarks.nearest(goals)]
        return np.asarray(np.linalg.norm(self._offsets(nearest, goals), axis=-1))

    def _stalls_by_edge(self, stalls: Array) -> Array:
        """Count the stalls close to each edge's start that were headed its way.

        The goals of one landmark may lie on both sides of a thin wall or a one-way door. Moves
        then join landmarks that no episode can pass between, and only trying shows it.
        """
        counts = np.zeros_like(self._straight)
        for place, aim in stalls:
            offsets = self._offsets(place, self._landmarks.goals.numpy())
            is_close = np.linalg.norm(offsets, axis=1) <= _STALL_IN_RADII * self._radius
            ahead = offsets @ self._offsets(place, aim)
            counts[is_close] += ahead > ahead[is_close, None]
        return counts

    def _offsets(self, starts: Array, ends: Array) -> Array:
        offsets: Array = (ends - starts) * self._landmarks.weights.numpy()
        return offsets
