"""The benchmark of Rätsch, Onoda and Müller (2001), read from files or generated."""

import gzip
from pathlib import Path

import numpy as np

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


def twonorm(rng, n_rows):
    """Breiman's two unit Gaussians, at plus and minus 2 / sqrt(20) on every axis."""
    y = rng.choice([-1, 1], n_rows)
    return rng.normal(size=(n_rows, 20)) + y[:, None] * 2 / np.sqrt(20), y


def ringnorm(rng, n_rows):
    """A Gaussian of variance 4 around a unit one at 2 / sqrt(20) on every axis."""
    y, noise = rng.choice([-1, 1], n_rows), rng.normal(size=(n_rows, 20))
    return np.where(y[:, None] > 0, 2 * noise, noise + 2 / np.sqrt(20)), y


def waveform(rng, n_rows):
    """Breiman's noisy mixtures of two of three triangles: one kind against the rest."""
    triangles = np.maximum(6 - np.abs(np.arange(1, 22) - np.c_[[7, 15, 11]]), 0)
    kind, share = rng.integers(3, size=n_rows), rng.random((n_rows, 1))
    first, second = triangles[np.array([[0, 1], [0, 2], [1, 2]])[kind].T]
    X = share * first + (1 - share) * second + rng.normal(size=(n_rows, 21))
    return X, np.where(kind == 1, 1, -1)


GENERATORS = {make.__name__: make for make in (ringnorm, twonorm, waveform)}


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
        return {name: make(rng, SHAPES[name][0]) for name, make in GENERATORS.items()}
    data_sets = {}
    for name, (_, n_features, _) in SHAPES.items():
        paths = sorted(Path(folder).glob(f"{name}.csv*"))
        if not paths:
            raise SystemExit(
                f"{folder} has no {name}.csv or .csv.gz. See {PUBLISHED_AT}."
            )
        data_sets[name] = read(paths[0], n_features)
    return data_sets
