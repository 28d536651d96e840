"""One split of a comparison: train once, select many times, then test."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from .._estimator.ensemble import FittedEnsemble
from .._estimator.prune import prune
from .._pool.gather import PredictionSource, predict_rows
from .._pool.inputs import Dataset, Inputs
from .._pool.member import MemberWrapper
from .._pool.predict import Poll
from .._pool.structure import GROWN, is_list, models_of, unwrap
from .._pool.train import SeededPool, Trainer
from .._pool.unpack import Pool, unpack
from .._predictions.labels import encode
from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import HARD
from .._selection.plan import Plan, make_plan
from .._selection.sizing import get_sizing
from .._utils.typing import Array, Folds, Model, Scoring
from ..metrics._ensemble import EnsembleStats
from ..metrics._scoring import score_outputs

Record = dict[str, Any]
Size = float | str
MEASURED = ("score", "n_members", "disagreement", "double_fault", "seconds")
WHOLE = "whole pool"
SINGLE = "best single"
RANDOM = "random subset"
FRESH = "fresh ensemble"


@dataclass
class ComparisonSettings:
    """What is the same in every split."""

    pool: Model
    plans: dict[str, Plan]
    sizes: list[Size]
    scoring: Scoring
    selection_cv: Folds

    @property
    def is_frozen(self) -> bool:
        """Whether the pool is used as it is, because no part of it can be trained."""
        models = models_of(self.pool)
        return bool(models) and all(
            unwrap(model).frozen
            or isinstance(model, MemberWrapper)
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

    def combinations(self) -> list[tuple[str, Size | None]]:
        """Return each method with its size. Baselines that match a size come last."""
        sized = [*self.plans, RANDOM, *([FRESH] if self.can_grow else [])]
        return [
            (WHOLE, None),
            (SINGLE, None),
            *((m, n) for m in sized for n in self.sizes),
        ]


def run_split(
    settings: ComparisonSettings, data: Dataset, train: Array, test: Array, seed: int
) -> list[Record]:
    """Return one record per combination. A failure spoils only its own."""
    split, failure = None, None
    try:
        split = _Split(settings, data, train, test, seed)
    except Exception as error:
        failure = error
    records = []
    for method, size in settings.combinations():
        record = {"method": method, "n_estimators": size, **dict.fromkeys(MEASURED)}
        try:
            outcome = (
                {"error": _describe(failure)}
                if split is None
                else split.run(method, size)
            )
        except Exception as error:
            outcome = {"error": _describe(error)}
        records.append(record | {"error": None} | outcome)
    return records


def _describe(error: Exception | None) -> str:
    return f"{type(error).__name__}: {error}"


class _Split:
    """The pool and its predictions, which every method of one split shares."""

    def __init__(
        self,
        settings: ComparisonSettings,
        data: Dataset,
        train: Array,
        test: Array,
        seed: int,
    ) -> None:
        self.settings, self.seed, self.classes = settings, seed, np.unique(data.y)
        self.train, self.test = data.take(train), data.take(test)
        if settings.is_frozen:
            pool = unpack(settings.pool, data.y)
            self.predicted = predict_rows(pool, self.train, Inputs(self.train.X))
        else:
            trainer = Trainer(SeededPool(settings.pool, seed), self.train)
            source = PredictionSource(trainer, settings.selection_cv, seed)
            self.predicted = source.gather(plan=None)
        self.poll = Poll(self.test.X, remember=True)
        self._kept: dict[str, int] = {}
        self._fresh: Pool | None = None

    def run(self, method: str, size: Size | None) -> Record:
        """Choose one method's members, and test them."""
        if method == WHOLE:
            return self._test(_first(self.predicted.pool, None))
        if method == FRESH:
            n_members = self._matching(size)
            return self._test(_first(self._fresh_pool(), n_members))
        if method == SINGLE:
            scoring = self.settings.scoring
            plan = make_plan(
                "individual_accuracy" if scoring == "accuracy" else scoring, 1
            )
        elif method == RANDOM:
            plan = make_plan("random", self._matching(size))
        else:
            plan = self.settings.plans[method]
            plan = replace(plan, sizing=get_sizing(size, plan.criterion))
        start = perf_counter()
        ensemble = prune(self.predicted, plan, self.seed).ensemble
        seconds = perf_counter() - start
        if method in self.settings.plans:
            self._kept.setdefault(repr(size), len(ensemble.members))
        return self._test(ensemble, seconds)

    def _matching(self, size: Size | None) -> int:
        """Return a baseline's size: that of the first criterion that worked."""
        if repr(size) not in self._kept:
            raise ValueError(
                f"No criterion gave n_estimators={size!r} a size to match."
            )
        return self._kept[repr(size)]

    def _fresh_pool(self) -> Pool:
        # A new ensemble's first members are a new ensemble, so one serves all sizes.
        if self._fresh is None:
            template = SeededPool(self.settings.pool, self.seed)
            largest = max(self._kept.values())
            assert template.inner is not None
            template.inner.core.set_params(
                n_estimators=largest, random_state=self.seed ^ 1
            )
            self._fresh = Trainer(template, self.train).fit()
        return self._fresh

    def _test(self, ensemble: FittedEnsemble, seconds: float = 0.0) -> Record:
        # The training rows may lack a class that the test rows have.
        known = ensemble.members[0].classes
        classes = np.union1d(known, self.classes)
        columns, y = encode(known, classes), encode(self.test.y, classes)
        shares = np.zeros((len(classes), len(y)))
        shares[columns] = ensemble.vote(self.poll).T
        score = score_outputs(get_scorer(self.settings.scoring), y, classes, shares)
        if not np.isfinite(score):
            raise ValueError(
                f"The test score is {score}. Check that each class occurs."
            )
        answers = self.poll.answers(ensemble.members, ensemble.rule)
        labels = columns[[answer.argmax(axis=1) for answer in answers]]
        stats = EnsembleStats(
            PredictionMatrix(y, classes, HARD, labels), ensemble.weights
        )
        diversity = [stats.measure(name) for name in ("disagreement", "double_fault")]
        return dict(
            zip(MEASURED, [score, stats.size, *diversity, seconds], strict=True)
        )


def _first(pool: Pool, count: int | None) -> FittedEnsemble:
    """Return the first members of a pool, or all, voting as in their parent."""
    voters = np.flatnonzero(pool.whole_weights[:count])
    members, rule = [pool.members[at] for at in voters], pool.rule(make_plan())
    return FittedEnsemble(members, pool.whole_weights[voters], rule, voters)
