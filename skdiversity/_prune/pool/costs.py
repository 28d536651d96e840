"""What each member costs to keep."""

import warnings
from collections.abc import Callable, Iterator
from time import perf_counter

import numpy as np

from ..._core.models.inputs import Preprocessing, count_rows, spread_rows, take_rows
from ..._core.models.member import Member
from ..._core.models.structure import unwrap
from ..._core.models.trees import count_tree_nodes
from ..._core.predictions.rules import VoteRule
from ..._core.utils.typing import Array, Data, Model
from ...search import Costs
from .ensemble import FittedEnsemble, PredictionCache

_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 3, 15, 0.5


class Stopwatch:
    """Times predictions for one batch of the user's rows."""

    def __init__(
        self, X: Data, batch_size: int, check_input: Callable[[Data], Data]
    ) -> None:
        rows = np.resize(spread_rows(count_rows(X), batch_size), batch_size)
        self._batch, self._check_input = take_rows(X, rows), check_input

    def costs(self, members: list[Member], rule: VoteRule) -> Costs:
        """Return the seconds of each member, of its preprocessing, and of the rest.

        Members take turns, as they do in use, so that none finds the processor's
        caches all to itself. Other work only adds time, so the fastest round counts.
        """
        everyone, batch = np.arange(len(members)), self._batch
        ensemble = FittedEnsemble(members, np.ones(len(members)), rule, everyone)
        routes, group = _shared_routes(members)
        with warnings.catch_warnings(action="ignore"):  # The real calls gave them.
            overhead, shared, own = self._fastest(batch, ensemble, routes)
            calls = None
            if count_rows(batch) > 1:
                one_row = take_rows(batch, np.arange(1))
                calls = self._fastest(one_row, ensemble, routes)[2] / own
                calls = np.minimum(calls, 1)
            if len(routes) == 1:
                overhead, shared = overhead + float(shared[0]), np.zeros(1)
            if all(member.is_tree for member in members):  # They share one loop.
                together = min(self._lap(ensemble, 1) for _ in _rounds()) - overhead
                own = own * np.clip(together / own.sum(), 0.1, 1)
        n_rows = count_rows(batch)
        return Costs(
            ensemble.names, own, group, shared, overhead, n_rows, calls, "seconds"
        )

    def latency(self, ensemble: FittedEnsemble, n_jobs: int | None) -> float:
        """Return the usual seconds from the user's rows to the full vote's answers."""
        with warnings.catch_warnings(action="ignore"):
            return float(np.median([self._lap(ensemble, n_jobs) for _ in _rounds()]))

    def _lap(self, ensemble: FittedEnsemble, n_jobs: int | None) -> float:
        start = perf_counter()
        ensemble.decide(
            ensemble.vote(PredictionCache(self._check_input(self._batch), n_jobs))
        )
        return perf_counter() - start

    def _fastest(
        self, X: Data, ensemble: FittedEnsemble, routes: list[Preprocessing]
    ) -> tuple[float, Array, Array]:
        laps = np.min([self._laps(X, ensemble, routes) for _ in _rounds()], axis=0)
        shared, own = np.split(laps[1:-1], [len(routes)])
        return float(laps[0] + laps[-1]), shared, own

    def _laps(
        self, X: Data, ensemble: FittedEnsemble, routes: list[Preprocessing]
    ) -> Array:
        """Time the checks, each route, each member, and the decision."""
        times = [perf_counter()]
        cache = PredictionCache(self._check_input(X), 1)
        times.append(perf_counter())
        for route in routes:
            cache.inputs.along(route)
            times.append(perf_counter())
        for member in ensemble.positions[:, None]:
            totals = ensemble.totals(cache, member)
            times.append(perf_counter())
        ensemble.decide_from_totals(totals)
        return np.diff([*times, perf_counter()])


def _rounds() -> Iterator[int]:
    """Count rounds: many if they are quick, and a few if they are slow."""
    start = perf_counter()
    for count in range(_MOST_ROUNDS):
        if count >= _FEWEST_ROUNDS and perf_counter() - start > _ENOUGH_SECONDS:
            return
        yield count


def _shared_routes(members: list[Member]) -> tuple[list[Preprocessing], Array]:
    """Return the preprocessing that members share, and which of it each needs."""
    routes: dict[object, Preprocessing] = {}
    for member in members:
        route = member.route
        if routes.setdefault(route.steps_key, route) is not route:
            routes[route.steps_key] = Preprocessing(route.steps)
    position = {key: at for at, key in enumerate(routes)}
    group = np.array([position[member.route.steps_key] for member in members])
    return list(routes.values()), group


def node_costs(members: list[Member]) -> Costs:
    """Return each member's number of nodes."""
    counts = [count_tree_nodes(member.estimator) for member in members]
    if None in counts:
        with members[counts.index(None)].blame():
            raise ValueError(
                "cost='nodes' counts the nodes of trees, and it has none. "
                "Use cost='latency', or one number per member."
            )
    return Costs.per_member(
        np.array(counts), [member.name for member in members], "nodes"
    )


def count_nodes(members: list[Member]) -> int | None:
    """Return the members' total number of nodes, if all are made of trees."""
    total = 0
    for member in members:
        if (n_nodes := count_tree_nodes(member.estimator)) is None:
            return None
        total += n_nodes
    return total


def count_parts(model: Model) -> tuple[int, int | None]:
    """Return a fitted model's members, and its nodes if it is made of trees."""
    core = unwrap(model).core
    return len(getattr(core, "estimators_", [core])), count_tree_nodes(core)
