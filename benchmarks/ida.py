"""The benchmark of Rätsch, Onoda and Müller (2001), read from files or generated."""

import gzip
from pathlib import Path

import numpy as np

from skdiversity import datasets

PUBLISHED_AT = (
    "github.com/tdiethe/gunnar_raetsch_benchmark_datasets (doi:10.5281/zenodo.18110)"
)
SHAPES = {  # Rows, features, and Rätsch's number of training rows.
    "banana": (5300, 2, 400),
    "breast_cancer": (277, 9, 200),
    "diabetis": (768, 8, 468),
    "flare_solar": (1066, 9, 666),
    "german": (1000, 20, 700),
    "heart": (270, 13, 170),
    "ringnorm": (7400, 20, 400),
    "thyroid": (215, 5, 140),
    "titanic": (2201, 3, 150),
    "twonorm": (7400, 20, 400),
    "waveform": (5000, 21, 400),
}
GENERATORS = {
    "ringnorm": datasets.make_ringnorm,
    "twonorm": datasets.make_twonorm,
    "waveform": datasets.make_waveform,
}


def generate(name, rng):
    """Draw a set with classes of ±1. For waveform, that is one kind against two."""
    X, y = GENERATORS[name](SHAPES[name][0], random_state=rng)
    return X, np.where(y == 1, 1, -1)


def read(path, n_features):
    """Read a header line, then rows of comma-separated features and a class of ±1."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            header = file.readline().replace('"', "").lower().split(",")
            table = np.loadtxt(
                file, delimiter=",", quotechar='"', comments=None, ndmin=2
            )
        if header[-1].strip() != "class" or table.shape[1] != n_features + 1:
            raise ValueError(
                f"expected a header and {n_features} features, then 'class'"
            )
        if set(table[:, -1]) != {-1, 1} or not np.isfinite(table).all():
            raise ValueError("expected finite numbers and the classes -1 and 1")
    except ValueError as error:
        raise SystemExit(
            f"{path} is not plain comma-separated UTF-8 data: {error}"
        ) from error
    return table[:, :-1], table[:, -1].astype(int)


def load(folder):
    """Return every set in a folder or, without one, the three that have definitions."""
    if folder is None:
        print(
            f"Generating three data sets. All eleven are published at {PUBLISHED_AT}."
        )
        rng = np.random.default_rng(0)
        return {name: generate(name, rng) for name in GENERATORS}
    data_sets = {}
    for name, (_, n_features, _) in SHAPES.items():
        paths = sorted(Path(folder).glob(f"{name}.csv*"))
        if not paths:
            raise SystemExit(
                f"{folder} has no {name}.csv or .csv.gz. See {PUBLISHED_AT}."
            )
        data_sets[name] = read(paths[0], n_features)
    return data_sets
