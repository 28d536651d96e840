"""The model that pruning leaves: members, their weights and a vote rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..._predictions.rules import VoteRule
from ..._utils.typing import Array, Data
from .adapters import Member
from .predict import Poll
from .unpack import Pool


@dataclass(eq=False)
class FittedEnsemble:
    """The chosen members, in order of selection."""

    members: list[Member]
    weights: Array
    rule: VoteRule
    positions: Array
    """Where each member stood in the pool."""
    sample_rows: Data = None
    """A few of the user's rows, on which an export is checked. They are never saved."""

    def in_pool_order(self) -> "FittedEnsemble":
        """Return the same ensemble in the order in which its parent adds up."""
        order = np.argsort(self.positions)
        members = [self.members[at] for at in order]
        return FittedEnsemble(
            members, self.weights[order], self.rule, self.positions[order]
        )

    def feature_importances(self) -> Array:
        """Return the weighted mean of the members' importances, which sums to 1."""
        if len({tuple(map(id, member.route.steps)) for member in self.members}) > 1:
            raise AttributeError("The members have different preprocessing.")
        spread = []
        for member in self.members:
            own = np.asarray(member.estimator.feature_importances_, np.float64)
            own = own / (own.sum() or 1.0)  # LightGBM and CatBoost use other scales.
            if member.features is not None:
                own = np.bincount(member.features, own, member.route.n_features or 0)
            spread.append(own)
        total = self.weights @ np.array(spread)
        return total / (total.sum() or 1.0)

    def vote(self, poll: Poll) -> Array:
        """Return the vote on the rows of a poll, of shape (rows, classes)."""
        ordered = self.in_pool_order()  # So that it rounds as the export does.
        return self.rule.vote(poll.answers(ordered.members, self.rule), ordered.weights)

    def staged_votes(self, poll: Poll) -> Iterator[Array]:
        """Yield the vote of the first 1, 2, ... members. The last equals `vote`."""
        answers = list(poll.answers(self.members, self.rule))
        yield from islice(self.rule.staged(answers, self.weights), len(answers) - 1)
        order = np.argsort(self.positions)
        yield self.rule.vote((answers[at] for at in order), self.weights[order])


def whole_ensemble(
    pool: Pool, rule: VoteRule, count: int | None = None
) -> FittedEnsemble:
    """Return a pool's members, or its first `count`, with their parent's weights."""
    voters = np.flatnonzero(pool.whole_weights[:count])
    members = [pool.members[at] for at in voters]
    return FittedEnsemble(members, pool.whole_weights[voters], rule, voters)
