"""The model that pruning leaves: members, their weights and a vote rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .._pool.adapters import Member
from .._pool.predict import Poll
from .._predictions.rules import VoteRule
from .._utils.typing import Array


@dataclass(eq=False)
class FittedEnsemble:
    """The chosen members, in order of selection."""

    members: list[Member]
    weights: Array
    rule: VoteRule
    positions: Array
    """Where each member stood in the pool."""

    def in_pool_order(self) -> "FittedEnsemble":
        """Return the same ensemble in the order in which its parent adds up."""
        order = np.argsort(self.positions)
        members = [self.members[at] for at in order]
        return FittedEnsemble(
            members, self.weights[order], self.rule, self.positions[order]
        )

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
