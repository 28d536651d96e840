"""Match the headers of a member's columns to the classes."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from .._core.predictions.tasks import is_text
from .._core.utils.checks import show
from .._core.utils.typing import Array

Headers = dict[str, list[str]]
"""For each member whose columns had headers, those in the order of the classes."""

_ZERO_AND_ONE = [
    ("0", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("neg", "pos"),
    ("negative", "positive"),
]
_PROBABILITY_OF = re.compile(r"\b(p|pr|prob\w*|pred\w*|score|class|is|of|oof)\b")
_OF_A_CLASS = re.compile(r"\b(p|pr|prob\w*|class)\b")


class ClassColumns:
    """Decides which column of each member holds which class, and keeps a record.

    Parameters
    ----------
    labels : the classes in their order, if they are known.
    earlier : what was decided for the same members in another table.
    is_declared : whether the user said that `labels` is the order of the columns.
    """

    def __init__(
        self,
        labels: Array | None,
        earlier: Mapping[str, list[str]],
        is_declared: bool = False,
    ) -> None:
        self.labels, self._earlier, self._is_declared = labels, earlier, is_declared
        self.headers: Headers = {}
        self._by_position: dict[frozenset[str], tuple[str, list[str]]] = {}

    def order(self, member: str, headers: list[str]) -> list[int]:
        """Return the column of each class, or ask for it."""
        for names in self._names(member, len(headers)):
            if order := _match(headers, names):
                self.headers[member] = [headers[at] for at in order]
                return order
        in_place = list(range(len(headers)))
        counts = ([str(start + at) for at in in_place] for start in (0, 1))
        if not any(_match(headers, count) == in_place for count in counts):
            self._check_declared(member, headers)
            self.headers[member] = headers
        return in_place

    def _check_declared(self, member: str, headers: list[str]) -> None:
        labels, earlier = self.labels, self._earlier.get(member)
        its_columns = f"The columns {show(headers)} of {member!r}"
        fix = "Name each column after its label, or pass arrays in the classes' order."
        if earlier is not None:
            raise ValueError(
                f"{its_columns} match neither the classes nor the columns "
                f"{show(earlier)} that it was chosen on. {fix}"
            )
        if labels is not None and len(labels) != len(headers):
            raise ValueError(
                f"{its_columns} are neither one column of predictions nor one for each "
                "class. Drop any other column, and name the id in id_column=. If they "
                "are all classes, list every label in classes=."
            )
        if labels is not None and not self._is_declared:
            raise ValueError(
                f"{its_columns} do not match the labels {show(labels)} one to one. "
                "Drop any column that is no prediction, and name the id in id_column=. "
                "Name class columns after their labels, or order them by classes=."
            )
        stems = _stems(list(map(_letters, headers)))
        first, known = self._by_position.setdefault(frozenset(stems), (member, stems))
        if known != stems:
            raise ValueError(
                f"{its_columns} are those of {first!r} in another order, and do not "
                f"name the labels, so neither order can be trusted. {fix}"
            )

    def names_first_of_two(self, member: str, header: str) -> bool:
        """Tell whether a lone column, such as "p_no", is the first class's."""
        labels = self.labels
        if labels is None or len(labels) != 2:
            return False
        first, second = (_letters(str(label)) for label in labels)
        subject = _PROBABILITY_OF.sub("", _words(header)).replace(" ", "")
        is_first = bool(first) and subject == first != second
        if labels.dtype.kind not in "iuf":
            return is_first
        # In "oof_0" or "pred_0", the number is rather that of a model or a fold.
        if is_first and _OF_A_CLASS.search(_words(header)):
            one, other = labels.tolist()
            raise ValueError(
                f"A lone column is read as the probability of the class {other}, but "
                f"that of {member!r} is called {header!r}. If it is of the class "
                f"{one}, subtract it from 1. In either case, rename it or pass it as "
                "an array."
            )
        return False

    def _names(self, member: str, width: int) -> Iterator[list[str]]:
        """Yield the ways to spell the classes of so many columns."""
        labels = self.labels
        if labels is not None and len(labels) and not is_text(labels):
            labels = padded_codes(labels, width)
        if labels is not None and len(labels) == width:
            yield list(map(str, labels))
            if set(labels.tolist()) == {0, 1}:
                yield from ([words[int(x)] for x in labels] for words in _ZERO_AND_ONE)
            elif labels.dtype.kind in "iuf":  # The sign of -1 must not be lost.
                yield from ([str(kind(x)) for x in labels] for kind in (int, float))
        if member in self._earlier:
            yield self._earlier[member]


def padded_codes(labels: Array, width: int) -> Array:
    """Return 0 to `width` - 1 if sorted labels from 0 on are only some of those."""
    are_codes = labels.dtype.kind in "iu" and labels[0] == 0 and labels[-1] < width
    return np.arange(width) if are_codes and len(labels) < width else labels


def _match(headers: list[str], names: list[str]) -> list[int] | None:
    """Return the header of each name, if they differ by one prefix and one suffix."""
    # The strictest comes first, since labels such as "A" and "A+" differ in little.
    for spell in str, _without_separators, _letters:
        own, sought = (_stems(list(map(spell, each))) for each in (headers, names))
        position = {stem: at for at, stem in enumerate(own)}
        if len(position) == len(own) == len(sought) and position.keys() == set(sought):
            return [position[stem] for stem in sought]
    return None


def _stems(texts: list[str]) -> list[str]:
    """Return texts without the characters that all start or end with."""
    while all(texts) and len({text[0] for text in texts}) == 1:
        texts = [text[1:] for text in texts]
    while all(texts) and len({text[-1] for text in texts}) == 1:
        texts = [text[:-1] for text in texts]
    return texts


def _words(text: str) -> str:
    """Spell "probVeryGood" and "prob_very-good" alike, and so "01", "1.0" and "1"."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    text = re.sub(r"(?<!\d)0*(\d+)(\.0+\b)?", r" \1 ", text)
    return " ".join(re.findall(r"[^\W_]+", text))


def _letters(text: str) -> str:
    return _words(text).replace(" ", "")


def _without_separators(text: str) -> str:
    return re.sub(r"[\s_.]", "", text.casefold())
