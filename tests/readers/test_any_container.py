"""The same values give one result, or one error, in any container and through any interface."""

from itertools import permutations

import numpy as np
import pytest
from command_line import invoke
from containers import CAN_BE_UNWRITTEN, CONTAINERS, DIMS, ENCODINGS, FILES, OFFSET, SCALE, Cube
from reference import arrays, signal, svd

import bigpca

K, N_ROWS = 3, 60
SEEDS = range(len(ENCODINGS))


def draw(seed, gaps):
    """The cube of a seed, in one to three parts. Each part is stored in a way of its own."""
    random = np.random.default_rng(seed)
    rows = OFFSET + SCALE * np.round(signal(N_ROWS, 12, seed=seed) / SCALE)
    rows[:, random.choice(12, seed % 3, replace=False)] = np.nan  # a land mask
    if gaps:
        usable = np.flatnonzero(~np.isnan(rows[0]))
        rows[random.choice(range(3, N_ROWS), 4, replace=False), random.choice(usable, 4)] = np.nan
    starts = [0, *sorted(random.choice(range(15, 50, 10), (seed + 1) % 3, replace=False))]
    orders, pieces = list(permutations(DIMS)), np.split(rows, starts[1:])
    parts = [
        Cube(
            values.reshape(-1, 3, 4),
            first_day=start,
            encoding=ENCODINGS[(seed + number) % len(ENCODINGS)],
            dims=orders[random.integers(len(orders))],
            shuffle=seed + number,
        )
        for number, (start, values) in enumerate(zip(starts, pieces, strict=True))
    ]
    return rows, parts


def put(container, parts, folder):
    """What bigpca is given for each part, once the format's own library agrees on its values."""
    folder.mkdir()
    inputs = []
    for number, part in enumerate(parts):
        data, read_back = CONTAINERS[container](part, folder / f"part-{number + 9}")
        if not part.unwritten:
            np.testing.assert_array_equal(read_back, part.rows)
        inputs.append(data)
    return inputs


def whole(inputs):
    return inputs if len(inputs) > 1 else inputs[0]


def stored(path):
    found = arrays(path)
    return found["explained_variance"], found["scores"], found["reconstruction_error"]


def scored(pca, inputs):
    scores = np.concatenate([np.asarray(pca.transform(data)) for data in inputs])
    return pca.explained_variance_, scores, np.asarray(pca.reconstruction_error(whole(inputs)))


def by_run(inputs, folder, missing):
    bigpca.run(whole(inputs), folder / "run.zarr", k=K, missing=missing)
    return stored(folder / "run.zarr")


def by_estimator(inputs, folder, missing):
    return scored(bigpca.PCA(K, missing=missing).fit(whole(inputs)), inputs)


def by_iterator(inputs, folder, missing):
    return scored(bigpca.PCA(K, missing=missing).fit(iter(inputs)), inputs)


def by_partial_fit(inputs, folder, missing):
    pca = bigpca.PCA(K, missing=missing)
    for data in inputs:
        pca.partial_fit(data)
    return scored(pca, inputs)


def by_command_line(inputs, folder, missing):
    invoke("run", folder / "input", folder / "cli.zarr", "-k", K, "--missing", missing)
    return stored(folder / "cli.zarr")


def by_update(inputs, folder, missing):
    for count in range(1, len(inputs) + 1):
        bigpca.update(inputs[:count], folder / "model.zarr", k=K, missing=missing)
    bigpca.transform(inputs, folder / "scores.zarr", model=folder / "model.zarr")
    return stored(folder / "scores.zarr")


def interfaces(container):
    common = [by_run, by_estimator, by_partial_fit]
    return [*common, by_update] if container in FILES else [*common, by_iterator]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_one_result(container, seed, tmp_path):
    rows, parts = draw(seed, gaps=seed % 2)
    inputs = put(container, parts, tmp_path / "input")
    rows = rows[:, ~np.isnan(rows).all(axis=0)]
    kept = np.isfinite(rows).all(axis=1)
    reference = svd(rows[kept])
    for interface in [*interfaces(container), *[by_command_line] * (container in FILES)]:
        values, scores, errors = interface(inputs, tmp_path, "drop-rows" if seed % 2 else "error")
        case = {"err_msg": interface.__name__, "rtol": 1e-9, "atol": 1e-9}
        np.testing.assert_allclose(values, reference.values[:K], **case)
        # A component's sign follows from the order of the features, which is the first part's.
        np.testing.assert_allclose(abs(scores[kept]), abs(reference.scores(K)), **case)
        np.testing.assert_allclose(errors[kept], reference.errors(K), **case)
        assert np.isnan(scores[~kept]).all()


@pytest.mark.parametrize("container", CONTAINERS)
def test_one_error_for_a_missing_value(container, tmp_path):
    seed = list(CONTAINERS).index(container)
    first = draw(seed, gaps=False)[1][0]
    first.values[7, 1:] = np.nan
    inputs = put(container, [first], tmp_path / "input")
    for interface in interfaces(container):
        with pytest.raises(bigpca.InputError, match=r"holds NaN at row 7\b(.|\n)*drop-rows"):
            interface(inputs, tmp_path, "error")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("container", CAN_BE_UNWRITTEN)
def test_one_error_for_rows_that_were_never_written(container, seed, tmp_path):
    rows, [first, *_] = draw(seed, gaps=False)
    part = Cube(rows.reshape(-1, 3, 4), encoding=first.encoding, dims=first.dims, unwritten=15)
    inputs = put(container, [part], tmp_path / "input")
    for interface in interfaces(container):
        with pytest.raises(bigpca.InputError, match="no stored chunk for rows 45 to 59"):
            interface(inputs, tmp_path, "drop-rows")
