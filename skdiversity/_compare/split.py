"""One split of a comparison: train once, prune many times, then score."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter

import joblib
import numpy as np
from sklearn import config_context
from sklearn.metrics import get_scorer

from .._core.models.inputs import Dataset
from .._core.models.structure import cut_columns
from .._core.models.unpack import Pool
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import HARD, MEAN
from .._core.predictions.tasks import CLASSIFICATION, REGRESSION, encode
from .._core.utils.checks import HeldWarnings, holding_warnings
from .._core.utils.typing import Array, Data, Folds, Scoring
from .._prune.out_of_sample.predict import predict_out_of_sample
from .._prune.out_of_sample.predicted import PoolPredictions
from .._prune.out_of_sample.train import OutOfSampleSettings, SeededPool, Trainer
from .._prune.pool.agreement import vote_threshold
from .._prune.pool.costs import count_nodes, count_parts
from .._prune.pool.ensemble import FittedEnsemble, PredictionCache, whole_ensemble
from .._prune.prune import prune
from .._prune.selection.plan import Plan, make_plan
from .._prune.validation import split_for_pool
from .._scoring.answers import (
    Answers,
    Features,
    precomputed_model,
    score_answers,
)
from .._scoring.known_scorers import as_printed, is_made_of_a_metric
from .._validation.tolerance import Tolerances
from .._validation.validation_set import ValidationSet
from ..criteria import Scorer
from ..criteria._objective import Objective, VoteObjective
from ..criteria._registry import CriterionLike
from ..metrics._ensemble import EnsembleStats
from ..metrics._regression import report_on_blend
from .design import FRESH, SINGLE, WHOLE, Method, Size, Split, all_frozen, as_used
from .records import Record, score_keys

DIVERSITY = {
    CLASSIFICATION: ("disagreement", "double_fault"),
    REGRESSION: ("ambiguity", "residual_correlation"),
}


class ScorerOfFeatures(Scorer):
    """A metric as a criterion, whose X holds the features as it does in the test."""

    def __init__(self, scoring: Scoring, features: Features) -> None:
        self.scoring, self.features = scoring, features

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        scorer = get_scorer(self.scoring)
        features = self.features.take(votes.stored_rows)
        y, classes, weight = votes.y, votes.classes, votes.sample_weight

        def score(shares: Array) -> float:
            answers = Answers.of_vote(shares, classes)
            found = score_answers(scorer, y, classes, answers, weight, features)
            if np.isnan(found):
                raise ValueError(f"The scorer {as_printed(self.scoring)} returned NaN.")
            return found

        def evaluate(candidates: Array) -> Array:
            return np.array([score(shares) for shares in candidates])

        return VoteObjective(votes, weights, evaluate)


class TestedEnsemble:
    """A pruned ensemble on the test rows, whose `cache` asks each member only once."""

    def __init__(
        self,
        ensemble: FittedEnsemble,
        test: Dataset,
        cache: PredictionCache,
        classes: Array,
        seconds: float = 0.0,
        is_shrunk: bool = False,
    ) -> None:
        self._ensemble, self._test, self._cache = ensemble, test, cache
        self._seconds, self._is_shrunk = seconds, is_shrunk
        # The training rows may lack a class that the test rows have.
        known = ensemble.members[0].classes
        self._classes = np.union1d(known, classes)
        self._columns = encode(known, self._classes) if len(known) else np.arange(1)
        self._y = test.task.encode(test.y, self._classes, "y", "the pool")

    def score(self, metric: Scoring) -> float:
        """Apply a scorer as if to the fitted estimator: its X holds the features."""
        model = precomputed_model(self._answers_on, self._classes, self._test_answers)
        y = self._test.task.decode(self._y, self._classes)
        with config_context(enable_metadata_routing=False):
            return float(get_scorer(metric)(model, self._test.X, y))

    def measures(self) -> Record:
        """Return what a record says besides its scores."""
        ensemble = self._ensemble
        # Leaves that were refitted together are not votes that could disagree.
        diversity = {} if self._is_shrunk else self._diversity()
        return {
            "voting": None if ensemble.rule == MEAN else ensemble.voting,
            "n_members": len(ensemble.members),
            "n_nodes": count_nodes(ensemble.members),
            **{name: float(value) for name, value in diversity.items()},
            "seconds": self._seconds,
        }

    def _diversity(self) -> dict[str, float]:
        """Return the measures of diversity that suit the task."""
        ensemble, y, cache = self._ensemble, self._y, self._cache
        if self._test.task == REGRESSION:
            answers = cache.answers(ensemble.members, ensemble.rule)
            outputs = np.array([answer.T for answer in answers])
            votes = PredictionMatrix(
                y, self._classes, MEAN, None, outputs, task=REGRESSION
            )
            report = report_on_blend(EnsembleStats(votes, ensemble.weights), {})
            return {name: report[name] for name in DIVERSITY[REGRESSION]}
        labels = self._columns[list(cache.codes(ensemble.members))]
        votes = PredictionMatrix(y, self._classes, HARD, labels)
        stats = EnsembleStats(votes, ensemble.weights)
        return {name: stats.measure(name) for name in DIVERSITY[CLASSIFICATION]}

    @cached_property
    def _test_answers(self) -> Answers:
        return self._answers(self._cache)

    def _answers_on(self, X: Data) -> Answers:
        is_test = X is self._test.X
        return self._test_answers if is_test else self._answers(PredictionCache(X))

    def _answers(self, cache: PredictionCache) -> Answers:
        vote = self._ensemble.vote(cache)
        widened = np.zeros((len(vote), len(self._classes) or 1))
        widened[:, self._columns] = vote
        answers = Answers.of_vote(widened.T, self._classes)
        decided = self._ensemble.decide(vote)
        decided = self._columns[decided] if len(self._classes) else decided
        return replace(answers, decisions=decided)


_Predicted = tuple[PoolPredictions, ValidationSet | None]

_SQUARED_ERRORS = "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"


@dataclass(frozen=True)
class ComparisonSettings:
    """What is the same in every split of every data set."""

    methods: list[Method]
    metrics: dict[str, Scoring]
    voting: str
    selection_cv: Folds


def run_split(
    settings: ComparisonSettings, split: Split, is_parallel: bool
) -> tuple[list[Record], HeldWarnings]:
    """Return one outcome per method, and the warnings, which a worker cannot show."""
    fields = [
        *score_keys(list(settings.metrics)).values(),
        *("voting", "n_members", "n_nodes", *DIVERSITY[split.source.data.task]),
        *("seconds", "error"),
    ]
    # Parallel splits already fill the workers, so they must not start more.
    backend = joblib.parallel_config("sequential") if is_parallel else nullcontext()
    with backend, holding_warnings() as held:
        runner, outcomes = _SplitRunner(settings, split), []
        for method in settings.methods:
            try:
                found = runner.run(method)
            except Exception as error:  # A failure spoils only its own method.
                found = {"error": _describe(error)}
            outcomes.append(dict.fromkeys(fields) | found)
    return outcomes, held


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class _SplitRunner:
    """The pool and its predictions, which every method of one split shares."""

    def __init__(self, settings: ComparisonSettings, split: Split) -> None:
        self.settings, self.pool, self.seed = settings, split.source.pool, split.seed
        data = split.source.data
        self.train, self.test = data.take(split.train), data.take(split.test)
        self._classes = data.task.classes_in(data.y)
        self._cache = PredictionCache(self.test.X, remember=True)
        self._shared: dict[bool, _Predicted | Exception] = {}
        self._kept: dict[str, int] = {}
        """For each size, how many members the first criterion that worked kept."""

    def run(self, method: Method) -> Record:
        """Build one method's model, and test it."""
        if method.model is not None:
            return self._test_estimator(method)
        if method.plan is None and method.name == SINGLE:
            return self._test_best_single()
        tested = self._pruned(method.plan) if method.plan else self._baseline(method)
        found = self._scores(tested.score) | tested.measures()
        if method.plan is not None:
            self._kept.setdefault(repr(method.size), found["n_members"])
        return found

    def _baseline(self, method: Method) -> TestedEnsemble:
        if method.name == WHOLE:
            return self._first_of(self._predicted(self._plan())[0].pool, None)
        if (n_members := self._kept.get(repr(method.size))) is None:
            raise ValueError(
                f"No criterion gave n_estimators={method.size!r} a size to match."
            )
        if method.name == FRESH:
            return self._first_of(self._fresh_pool, n_members)
        return self._pruned(self._plan("random", n_members))

    def _plan(self, criterion: CriterionLike | None = None, size: Size = 1) -> Plan:
        voting = self.settings.voting
        return make_plan(criterion, size, voting=voting, task=self.train.task)

    def _predicted(self, plan: Plan) -> _Predicted:
        """Return the pool's predictions, and any rows that it was kept from seeing.

        A `Tolerance` hides rows from training, so its methods share a second pool.
        """
        hides = plan.tolerance is not None and not all_frozen(self.pool)
        if hides not in self._shared:
            try:
                self._shared[hides] = self._collect(plan.tolerance if hides else None)
            except Exception as error:  # Kept, so that no other method tries again.
                self._shared[hides] = error
        if isinstance(found := self._shared[hides], Exception):
            raise found
        return found

    def _collect(self, tolerances: Tolerances | None) -> _Predicted:
        """Get the predictions by the steps of ``fit``, and so with all its checks."""
        data, prefit = self.train, all_frozen(self.pool)
        # `compare_criteria` has checked the frozen models against all the rows.
        settings = OutOfSampleSettings(
            prefit=prefit,
            cv="fresh" if prefit else self.settings.selection_cv,
            keep_frozen=True,
            voting=self.settings.voting,
            seed=self.seed,
            split_seed=self.seed,
        )
        data, validation = split_for_pool(self.pool, data, settings, tolerances)
        return predict_out_of_sample(self.pool, data, settings), validation

    @cached_property
    def _fresh_pool(self) -> Pool:
        # A new ensemble's first members are a new ensemble, so one serves all sizes.
        template = SeededPool(self.pool, self.seed, self.train.task)
        assert template.inner is not None
        template.inner.core.set_params(
            n_estimators=max(self._kept.values()), random_state=self.seed ^ 1
        )
        return Trainer(template, self.train).fit()

    def _first_of(self, pool: Pool, count: int | None) -> TestedEnsemble:
        """Return the first members of a pool, or all, with their parent's weights."""
        ensemble = whole_ensemble(pool, self._plan().rule_for(pool), count)
        if self.settings.voting == "auto":
            ensemble.threshold = vote_threshold(pool, self.train.inputs, ensemble)
        return TestedEnsemble(ensemble, self.test, self._cache, self._classes)

    def _pruned(self, plan: Plan) -> TestedEnsemble:
        predicted, validation = self._predicted(plan)
        start = perf_counter()
        pruned = prune(predicted, plan, self.seed, validation=validation)
        seconds, is_shrunk = perf_counter() - start, pruned.is_shrunk
        return TestedEnsemble(
            pruned.ensemble, self.test, self._cache, self._classes, seconds, is_shrunk
        )

    def _test_best_single(self) -> Record:
        """Choose anew for each metric, so that one metric never affects another."""
        chosen: list[TestedEnsemble] = []

        def score(metric: Scoring) -> float:
            chosen.append(self._pruned(self._plan(self._single_by(metric))))
            return chosen[-1].score(metric)

        scores = self._scores(score)
        return scores | chosen[0].measures() if chosen else scores

    def _single_by(self, metric: Scoring) -> CriterionLike:
        predicted = self._predicted(self._plan())[0]
        if not is_made_of_a_metric(metric):
            return ScorerOfFeatures(metric, Features(predicted.data.X, predicted.rows))
        if not isinstance(metric, str):
            return Scorer(metric)
        # As a criterion, this name stands for one that refuses a hard vote.
        if metric == "neg_log_loss" and self._plan().rule_for(predicted.pool) == HARD:
            return Scorer(metric)
        # These two rank all members as the metric does, without a call for each.
        if metric in _SQUARED_ERRORS:  # Classes may be numbers too, such as grades.
            return Scorer(metric) if self.train.task.has_classes else "individual_error"
        return "individual_accuracy" if metric == "accuracy" else metric

    def _test_estimator(self, method: Method) -> Record:
        model, train, test = method.model, self.train, self.test
        X_test = test.X
        # A model may change its rows in place, so it gets copies.
        if not all_frozen([model]):
            [(_, model)] = as_used([(method.name, model)], train.task, self.seed)
            steps, X = cut_columns(model, train)  # For precomputed distances.
            model.fit(deepcopy(X), train.y.copy())
            for step in steps:
                X_test = step.transform(X_test)

        def score(metric: Scoring) -> float:
            return float(get_scorer(metric)(model, deepcopy(X_test), test.y))

        scores = self._scores(score)
        n_members, n_nodes = count_parts(model)
        return scores | {"n_members": n_members, "n_nodes": n_nodes}

    def _scores(self, score: Callable[[Scoring], float]) -> Record:
        """Return every metric's score. One that is undefined loses no other."""
        metrics = self.settings.metrics
        found: Record = {"error": None}
        for name, key in score_keys(list(metrics)).items():
            try:
                found[key] = float(score(metrics[name]))
                if not np.isfinite(found[key]):
                    raise ValueError(
                        f"The test score is {found[key]}. Check that each class occurs."
                    )
            except Exception as error:
                culprit = f" (scoring={name!r})" if len(metrics) > 1 else ""
                found[key] = None
                found["error"] = found["error"] or _describe(error) + culprit
        return found
