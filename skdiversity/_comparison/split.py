"""One split of a comparison: train once, select many times, then test."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from .._estimator.prune import fit_to_pool, rule_for
from .._pool.gather import PoolPredictions, PredictionSource, predict_rows
from .._pool.inputs import Inputs, take_rows
from .._pool.member import PoolMember
from .._pool.structure import GROWN, is_list, models_of, unwrap
from .._pool.train import SeededPool, Trainer
from .._pool.unpack import Pool, unpack
from .._predictions.matrix import PredictionMatrix
from .._selection.plan import Plan, make_plan
from .._selection.select import select
from .._utils.typing import Array
from ..criteria._scorer import score_vote
from ..metrics._ensemble import EnsembleStats

Record = dict[str, Any]
MEASURED = ("score", "n_members", "disagreement", "double_fault", "seconds")
WHOLE, SINGLE, RANDOM, FRESH = (
    "whole pool",
    "best single",
    "random subset",
    "fresh ensemble",
)


@dataclass
class ComparisonSettings:
    """What is the same in every split."""

    pool: Any
    plans: dict[str, Plan]
    sizes: list[Any]
    scoring: Any
    selection_cv: Any

    @property
    def is_frozen(self) -> bool:
        """Whether the pool is used as it is, because no part of it can be trained."""
        models = models_of(self.pool)
        return bool(models) and all(
            unwrap(model).frozen
            or isinstance(model, PoolMember)
            or not hasattr(model, "fit")
            for model in models
        )

    @property
    def can_grow(self) -> bool:
        """Whether a smaller ensemble of the same kind can be trained."""
        if self.pool is None:
            return True
        is_whole = not (is_list(self.pool) or self.is_frozen)
        return is_whole and isinstance(unwrap(self.pool).core, GROWN)

    def combinations(self) -> list[tuple[str, Any]]:
        """Return each method with its size. Baselines that match a size come last."""
        sized = [*self.plans, RANDOM, *([FRESH] if self.can_grow else [])]
        return [
            (WHOLE, None),
            (SINGLE, None),
            *((m, n) for m in sized for n in self.sizes),
        ]


@dataclass
class _Predicted:
    """A pool's predictions on some rows, shared by every method with the same rule."""

    gathered: PoolPredictions
    y: Array
    _votes: dict[str, PredictionMatrix] = field(default_factory=dict)

    def votes(self, rule: str) -> PredictionMatrix:
        if rule not in self._votes:
            self._votes[rule] = self.gathered.votes(self.y, None, rule).informative()
        return self._votes[rule]


def run_trial(
    design: ComparisonSettings,
    X: Any,
    y: Array,
    groups: Any,
    train: Array,
    test: Array,
    seed: int,
) -> list[Record]:
    """Return one record per combination. A failure spoils only its own."""
    trial, failure = None, None
    try:
        trial = _Trial(design, X, y, groups, train, test, seed)
    except Exception as error:
        failure = error
    records = []
    for method, size in design.combinations():
        record = {"method": method, "n_estimators": size, **dict.fromkeys(MEASURED)}
        try:
            outcome = (
                {"error": _describe(failure)}
                if trial is None
                else trial.run(method, size)
            )
        except Exception as error:
            outcome = {"error": _describe(error)}
        records.append(record | {"error": None} | outcome)
    return records


def _describe(error: Exception | None) -> str:
    return f"{type(error).__name__}: {error}"


class _Trial:
    def __init__(
        self,
        design: ComparisonSettings,
        X: Any,
        y: Array,
        groups: Any,
        train: Array,
        test: Array,
        seed: int,
    ) -> None:
        self.design, self.seed, self.classes = design, seed, np.unique(y)
        self.X, self.y = take_rows(X, train), y[train]
        self.X_test, self.y_test = take_rows(X, test), y[test]
        if design.is_frozen:
            pool = unpack(design.pool, y)
            gathered = predict_rows(pool, Inputs(self.X), len(train), None, None)
        else:
            trainer = Trainer(SeededPool(design.pool, seed), self.X, self.y)
            sourcing = PredictionSource(
                trainer, design.selection_cv, take_rows(groups, train), seed
            )
            gathered = sourcing.gather(rule=None, refit_all=True)
        self.pool, self.seen = gathered.pool, _Predicted(gathered, self.y)
        self.unseen = self._predict_test_rows(self.pool)
        self.rule = rule_for(make_plan(), self.pool)
        self._kept: dict[str, int] = {}
        self._fresh: _Predicted | None = None

    def run(self, method: str, size: Any) -> Record:
        """Choose one method's members, and test them."""
        if method == WHOLE:
            return self._test(self.unseen, self.rule, self.pool.whole_weights, 0.0)
        if method == FRESH:
            return self._test_fresh(self._matching(size))
        if method == SINGLE:
            is_accuracy = self.design.scoring == "accuracy"
            plan = make_plan(
                "individual_accuracy" if is_accuracy else self.design.scoring, 1
            )
        elif method == RANDOM:
            plan = make_plan("random", self._matching(size))
        else:
            plan = replace(self.design.plans[method], n_estimators=size)
        start = perf_counter()
        plan = fit_to_pool(plan, self.pool, self.X)
        found = select(self.seen.votes(rule_for(plan, self.pool)), plan, self.seed)
        seconds = perf_counter() - start
        if method in self.design.plans:
            self._kept.setdefault(repr(size), len(found.indices))
        return self._test(
            self.unseen, found.voting, found._weights_by_position, seconds
        )

    def _matching(self, size: Any) -> int:
        """Return a baseline's size: that of the first criterion that worked."""
        if repr(size) not in self._kept:
            raise ValueError(
                f"No criterion gave n_estimators={size!r} a size to match."
            )
        return self._kept[repr(size)]

    def _test_fresh(self, size: int) -> Record:
        # A new ensemble's first members are a new ensemble, so one serves all sizes.
        if self._fresh is None:
            template = SeededPool(self.design.pool, self.seed)
            assert template.inner is not None
            largest = max(self._kept.values())
            template.inner.core.set_params(
                n_estimators=largest, random_state=self.seed ^ 1
            )
            self._fresh = self._predict_test_rows(
                Trainer(template, self.X, self.y).fit()
            )
        weights = self._fresh.gathered.pool.whole_weights
        return self._test(
            self._fresh, self.rule, weights * (np.arange(len(weights)) < size), 0.0
        )

    def _predict_test_rows(self, pool: Pool) -> _Predicted:
        pool = pool.with_classes(np.union1d(pool.classes, self.classes))
        inputs = Inputs(self.X_test)
        return _Predicted(
            predict_rows(pool, inputs, len(self.y_test), None, None), self.y_test
        )

    def _test(
        self, predicted: _Predicted, rule: str, weights: Array, seconds: float
    ) -> Record:
        ensemble = EnsembleStats(predicted.votes(rule), weights)
        scorer: Callable[..., float] = get_scorer(self.design.scoring)
        score = score_vote(scorer, ensemble.votes, ensemble.shares)
        if not np.isfinite(score):
            raise ValueError(
                f"The test score is {score}. Check that each class occurs."
            )
        diversity = [
            ensemble.measure(name) for name in ("disagreement", "double_fault")
        ]
        return dict(
            zip(MEASURED, [score, ensemble.size, *diversity, seconds], strict=True)
        )
