"""What users wrote against any release keeps working."""

import inspect
import json
import lzma
from functools import reduce

import pytest
from releases import DATA

import skdiversity


def signatures(release):
    return json.loads((DATA / f"release-{release}" / "signatures.json").read_text())


@pytest.mark.parametrize(
    ("release", "later_name", "old_module"),
    [
        (1, "criteria.Objective", b"skdiversity._classifier"),
        (2, "ShrunkClassifier", b"skdiversity._estimator.report_table"),
    ],
)
def test_the_pinned_files_are_the_releases_own(release, later_name, old_module):
    assert later_name not in signatures(release)
    files = list((DATA / f"release-{release}").glob("*.xz"))
    assert files
    assert all(old_module in lzma.decompress(path.read_bytes()) for path in files)


@pytest.mark.parametrize("release", [1, 2])
def test_public_names_and_signatures_still_hold(release):
    for name, released in signatures(release).items():
        item = reduce(getattr, name.split("."), skdiversity)
        if released is None:
            continue
        now = dict(inspect.signature(item).parameters)
        positions = list(now)
        for position, entry in enumerate(released.split()):
            key, _, rest = entry.partition(":")
            kind, _, default = rest.partition("=")
            parameter = now.pop(key)
            assert parameter.kind == int(kind), (name, key)
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                assert positions[position] == key, (name, key)
            if default:
                assert repr(parameter.default).replace(" ", "") == default, (name, key)
        for added in now.values():
            is_variadic = added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)
            assert is_variadic or added.default is not added.empty, (name, added)
