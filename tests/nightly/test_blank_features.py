"""A sensor that is blank on the first night."""

import numpy as np
import pytest
from day_files import day, write
from reference import assert_model, attributes
from round_trips import remarks

import bigpca

DAYS = [day(seed, height=200) for seed in range(3)]
DAYS[0][:, 2] = np.nan
ROWS = np.vstack(DAYS)


@pytest.fixture(params=[".npy", ".csv"])
def begin(request, tmp_path, model):
    """A model of the blank night, and two more nights that it has yet to see."""

    def make(**options):
        folder = tmp_path / "days"
        write(folder / f"0{request.param}", DAYS[0])
        assert bigpca.update(folder, model, k=2, **options)["masked_columns"] >= 1
        for number in (1, 2):
            write(folder / f"{number}{request.param}", DAYS[number])
        return folder

    return make


def test_it_is_the_error_of_a_fit_from_scratch(begin, model, out):
    folder = begin()
    before = attributes(model)
    with pytest.raises(bigpca.InputError, match=r"have values for '?[2d]"):
        bigpca.update(folder, model)
    with pytest.raises(bigpca.InputError) as from_scratch:
        bigpca.fit(folder, out, k=2)
    with pytest.raises(bigpca.InputError) as refitting:
        bigpca.update(folder, model, refit=True)
    assert str(refitting.value) == str(from_scratch.value)
    assert attributes(model) == before
    min(folder.iterdir()).unlink()
    bigpca.update(folder, model, refit=True)
    assert_model(model, ROWS[200:])


@pytest.mark.parametrize("refit", [False, True])
def test_its_gaps_are_filled_as_in_a_fit_from_scratch(refit, begin, model, out):
    summary = bigpca.update(begin(missing="mean"), model, refit=refit, scores=out)
    assert (summary["masked_columns"], summary["rows_added"]) == (0, 400)
    assert refit or "now includes" in remarks(summary)
    assert_model(model, np.where(np.isnan(ROWS), np.nanmean(ROWS, axis=0), ROWS))


def test_the_old_model_judges_the_night_on_which_it_wakes(begin, model):
    folder = begin(missing="mean", max_outliers=0.2)
    write(max(folder.iterdir()), DAYS[2] + np.array([50, 0, 0, 0]))
    with pytest.raises(bigpca.GateError):
        bigpca.update(folder, model)


def test_rows_are_dropped_only_on_request(begin, model):
    folder = begin(missing="drop-rows")
    with pytest.raises(bigpca.InputError, match=r"have values.*\n.*refit"):
        bigpca.update(folder, model)
    bigpca.update(folder, model, refit=True)
    assert_model(model, ROWS[200:])


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    "options", [{"missing": "drop-columns"}, {"feature_weights": [1, 1, 0, 1]}], ids=str
)
def test_a_feature_that_any_fit_would_mask_stays_so(options, refit, begin, model):
    summary = bigpca.update(begin(**options), model, refit=refit)
    assert (summary["masked_columns"], summary["n_samples"]) == (1, 600)
