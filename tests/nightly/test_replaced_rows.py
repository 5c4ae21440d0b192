"""A decision is for the rows that an alert told of, and a skip for the rows that were skipped."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from day_files import day, write
from reference import arrays, assert_model

import bigpca
from bigpca.readers import contents

FIRST = day(0, 900)


def good(seed):
    return day(seed, 200)


def shifted(rows, where=slice(None), by=3, column=1):
    rows = rows.copy()
    rows[where, column] += by
    return rows


def with_sentinel(rows):
    return shifted(rows, 150, -9999, column=2)


class Site:
    def __init__(self, folder, suffix):
        self.folder, self.suffix, self.model = folder / "days", suffix, folder / "model.zarr"

    def path(self, name):
        return self.folder / f"{name}{self.suffix}"

    def update(self, files=(), **options):
        """Writes the files first. An alert's summary has its words as `text`."""
        for name, rows in dict(files).items():
            write(self.path(name), rows)
        try:
            return bigpca.update(self.folder, self.model, **options)
        except bigpca.GateError as alert:
            return {**alert.summary, "text": str(alert)}

    def holds(self, *parts):
        assert_model(self.model, np.vstack(parts))


@pytest.fixture(params=[".csv", ".parquet", ".npy", "long .npy"])
def site(request, tmp_path, monkeypatch):
    if "long" in request.param:  # then only a checksum covers the sentinels
        monkeypatch.setattr(contents, "KNOWN_ROWS", 100)
    site = Site(tmp_path, request.param.split()[-1])
    site.update({0: FIRST}, k=2, max_outliers=0.2)
    return site


def stems(paths):
    return [Path(path).stem for path in paths]


@pytest.mark.parametrize("only", [None, "1", "flagged"])
def test_accepting_held_rows_does_not_take_an_edit_that_no_alert_told_of(only, site):
    site.update({1: shifted(good(1))})
    only = site.path(1) if only == "1" else only
    summary = site.update({0: with_sentinel(FIRST)}, accept=True, only=only)
    assert stems(summary["changed_files"]) == ["0"] and "Restore them first" in summary["text"]
    site.holds(FIRST)
    site.update({0: FIRST}, accept=True)
    site.holds(FIRST, shifted(good(1)))


def test_an_alert_tells_of_both_and_a_decision_may_name_the_changed_file(site):
    edited = shifted(FIRST, slice(400), column=2)
    summary = site.update({0: edited, 1: with_sentinel(good(1))})
    assert "flagged rows" in summary["gate"] and "that changed" in summary["gate"]
    assert (stems(summary["held_files"]), stems(summary["changed_files"])) == (["1"], ["0"])
    assert site.update(accept=True, only=site.path(1))["changed_files"]
    assert not site.update(accept=True, only=site.path(0))["changed_files"]
    site.update(skip=True)
    site.holds(edited)


def test_an_edit_after_the_alert_needs_an_alert_of_its_own(site):
    edited = shifted(FIRST, slice(400))
    site.update({0: edited})
    assert site.update({0: with_sentinel(edited)}, accept=True)["changed_files"]
    site.update(accept=True)
    site.holds(with_sentinel(edited))


def test_a_harmless_edit_does_not_stand_in_the_way(site):
    site.update({1: shifted(good(1))})
    assert site.update({0: shifted(FIRST, 5, 0.001)}, accept=True)["rows_added"] == 200
    site.holds(shifted(FIRST, 5, 0.001), shifted(good(1)))


def test_restoring_old_rows_ends_their_hold(site):
    assert site.update({0: with_sentinel(FIRST)})["changed_files"]
    assert site.update({0: FIRST, 1: good(1)})["rows_added"] == 200


def test_accepting_a_file_that_was_replaced_has_it_judged(site):
    site.update({1: shifted(good(1)), 2: shifted(good(2))})
    summary = site.update({2: with_sentinel(shifted(good(2)))}, accept=True)
    assert stems(summary["held_files"]) == ["2"] and "replaced" in summary["remarks"][0]
    assert site.update({2: good(2)}, accept=True)["rows_added"] == 200
    site.holds(FIRST, shifted(good(1)), good(2))


def test_skipping_a_file_that_was_replaced_alerts_once_more(site):
    assert not site.update({1: shifted(good(1))})["passes_now"]
    summary = site.update({1: good(1)}, skip=True)
    assert summary["passes_now"] and "earlier night" in summary["text"]
    assert "trouble" not in summary and "nothing was skipped" in summary["remarks"][0]
    assert site.update(skip=True)["rows_skipped"] == 200


def test_an_alert_follows_its_file_and_forgets_one_that_is_taken_out(site):
    site.update({1: with_sentinel(good(1)), 2: good(2)})
    site.path(1).rename(site.path(5))
    assert site.update()["trouble"]["began"]["file"] == str(site.path(5))
    site.path(5).unlink()
    summary = site.update()
    assert summary["passes_now"] and "trouble" not in summary


def skipping_flagged(site, rows, out):
    site.update({1: rows}, scores=out)
    flagged = arrays(out)["outlier"]
    assert site.update(skip=True, only="flagged")["rows_skipped"] == flagged.sum()
    return flagged


def test_skipped_rows_stay_out_through_an_edit_until_they_are_mended(site, out):
    flagged = skipping_flagged(site, with_sentinel(good(1)), out)
    edited = shifted(good(1), 0, 0.001)
    site.update({1: with_sentinel(edited)})
    site.holds(FIRST, edited[~flagged])
    assert flagged[149:153].tolist() == [False, True, True, False]
    flagged[150:152] = False  # the whole stretch comes back
    for options in ({"files": {1: edited}}, {"refit": True}):
        site.update(**options)
        site.holds(FIRST, edited[~flagged])


def test_another_fault_in_the_place_of_skipped_rows_stays_out(site):
    site.update({0: np.vstack([FIRST, shifted(good(1))])})
    site.update(skip=True)
    summary = site.update({0: np.vstack([FIRST, shifted(good(2), column=3)])})
    assert "200 stay out" in summary["remarks"][0]
    site.holds(FIRST)


def test_deleting_skipped_rows_loses_no_others(site, out):
    flagged = skipping_flagged(site, shifted(good(1), slice(10, 30), -9999), out)
    site.update({1: np.delete(good(1), slice(10, 30), axis=0)}, refit=True)
    site.holds(FIRST, good(1)[~flagged])


@pytest.mark.parametrize("n_later", [0, 50])
@pytest.mark.parametrize("n_inserted", [-3, 1, 400])
@pytest.mark.parametrize("fault", [shifted(good(1)), np.tile(FIRST[-1], (200, 1))])
def test_skipped_rows_are_followed_when_rows_before_them_come_or_go(
    fault, n_inserted, n_later, site
):
    later = good(2)[:n_later]
    site.update({0: np.vstack([FIRST, fault])})
    assert site.update(skip=True)["rows_skipped"] == 200
    site.update({0: np.vstack([FIRST, fault, later])})
    inserted, after = day(3, 400)[: max(n_inserted, 0)], FIRST[50 - min(n_inserted, 0) :]
    first = np.vstack([FIRST[:50], inserted, after])
    site.update({0: np.vstack([first, fault, later])}, refit=n_inserted < 0)
    site.holds(first, later)
    site.update({0: np.vstack([first, fault, later, good(4)])})
    site.holds(first, later, good(4))


@pytest.mark.parametrize("edit", [lambda rows: shifted(rows, 0, 0.01), lambda rows: rows[:-1]])
def test_a_skipped_fault_that_is_edited_is_not_diluted_by_its_file(edit, site):
    fault = shifted(good(1))
    site.update({0: np.vstack([FIRST, fault])}, max_outliers=0.3)
    site.update(skip=True)
    site.update({0: np.vstack([FIRST, edit(fault)])})
    site.holds(FIRST)
    assert "and 0 stay out" in site.update({0: np.vstack([FIRST, good(1)])})["remarks"][0]
    site.holds(FIRST, good(1))


def test_good_rows_that_slide_into_a_skipped_stretch_still_count(site):
    fault, later = shifted(good(1)), good(2)
    site.update({0: np.vstack([FIRST, fault])})
    site.update(skip=True)
    site.update({0: np.vstack([FIRST, fault, later])})
    site.update({0: np.vstack([FIRST, fault[:100], later[:100]])}, refit=True)
    is_flagged = bigpca.PCA(2).fit(np.vstack([FIRST, later])).outlier(later[:100])
    site.holds(FIRST, later[:100][~is_flagged])


def test_a_mended_sentinel_is_not_found_again_among_new_rows(site, out):
    first, later = good(1), shifted(good(2), slice(150))
    first[100] = later[150] = -9999
    site.update({0: np.vstack([FIRST, first])})
    site.update(skip=True, only="flagged")
    summary = site.update({0: np.vstack([FIRST, good(1), later])}, scores=out)
    assert summary["held_rows"] == len(arrays(out)["row"]) == 200


@pytest.mark.parametrize("shift", [1, 7, 10, 40])
def test_equal_sentinels_are_each_followed(shift, site, out):
    rows = good(1)
    rows[[100, 110, 120, 190]] = -9999
    flagged = skipping_flagged(site, rows, out)
    site.update({1: np.vstack([good(2)[:shift], rows])})
    site.holds(FIRST, good(2)[:shift], rows[~flagged])


def test_a_mended_night_leaves_a_window_with_its_neighbours(tmp_path):
    site, nights = Site(tmp_path, ".npy"), [FIRST, shifted(good(1)), good(2), good(3)]
    for count in range(1, 5):
        if "gate" in site.update({0: np.vstack(nights[:count])}, k=2, max_outliers=0.5, window=2):
            site.update(skip=True)
    site.update({0: np.vstack([FIRST, *map(good, range(1, 5))])})
    site.holds(good(3), good(4))


def test_skipped_rows_stay_out_after_a_rollback_and_an_edit(site):
    site.update({0: np.vstack([FIRST, good(1)])})
    site.update({0: np.vstack([FIRST, good(1), shifted(good(2))])})
    site.update(skip=True)
    bigpca.rollback(site.model)
    edited = shifted(FIRST, 3, 0.01)
    site.update({0: np.vstack([edited, good(1), shifted(good(2))])}, accept=True)
    site.holds(edited, good(1))


def test_a_held_file_that_is_renamed_and_edited_stays_held(site):
    fault = shifted(good(1), slice(60))
    site.update({1: fault})
    site.path(1).unlink()
    summary = site.update({9: shifted(fault, 7, 0.01), 2: good(2), 3: good(3), 4: good(4)})
    assert stems(summary["held_files"]) == ["2", "3", "4", "9"]
    site.holds(FIRST)


def test_lifting_the_gate_lets_in_only_the_rows_that_were_held(site):
    site.update({1: shifted(good(1))})
    assert stems(site.update({2: with_sentinel(good(2))}, max_outliers=1)["held_files"]) == ["2"]
    site.holds(FIRST, shifted(good(1)))


@pytest.mark.parametrize("stored", [None, 0.9])
def test_gates_that_trip_on_their_first_night_stay_set(stored, tmp_path):
    site, baseline = Site(tmp_path, ".npy"), tmp_path / "baseline.zarr"
    site.update({0: FIRST}, k=2, max_outliers=stored)
    bigpca.fit(FIRST, baseline, k=2)
    faults = {number: shifted(good(number), slice(100), by=1) for number in (1, 2)}
    site.update(faults, max_outliers=0.2, baseline=baseline)
    assert stems(site.update()["held_files"]) == ["1", "2"]
    assert stems(site.update(skip=True, only="1.npy")["held_files"]) == ["2"]
    site.update(skip=True)
    assert "baseline_angle" in site.update({3: good(3)})
    site.holds(FIRST, good(3))


@pytest.mark.parametrize("name", [1, 7])
def test_a_skipped_file_that_comes_back_stays_out(name, site, tmp_path):
    site.update({1: good(1)})
    bigpca.rollback(site.model)
    site.update(skip=True)
    site.path(1).rename(tmp_path / "away")
    site.update({2: good(2)})
    (tmp_path / "away").rename(site.path(name))
    site.update({3: good(3)})
    site.holds(FIRST, good(2), good(3))


def test_a_skipped_file_is_judged_anew_in_a_window_although_it_begins_alike(tmp_path):
    site = Site(tmp_path, ".npy")
    site.update({0: FIRST}, k=2, max_outliers=0.2, window=5)
    site.update({1: with_sentinel(good(1))})
    site.update(skip=True)
    site.update({1: good(1)})
    site.holds(FIRST, good(1))


def test_a_skipped_night_of_a_store_is_learned_once_it_is_written_again(store, model):
    data = store(FIRST, (64, 4))
    bigpca.update(data, model, k=2, max_outliers=0.2)
    array = zarr.open_array(data)
    for rows in (shifted(good(1)), good(2), shifted(good(3))):
        array.append(rows)
        try:
            bigpca.update(data, model)
        except bigpca.GateError:
            bigpca.update(data, model, skip=True)
    array[900:1100] = good(1)
    bigpca.update(data, model)
    assert_model(model, np.vstack([FIRST, good(1), good(2)]))


def test_skipped_rows_are_not_scored_again_after_a_rollback(site, out):
    site.update({1: good(1)})
    site.update({2: shifted(good(2))})
    site.update(skip=True)
    bigpca.rollback(site.model)
    summary = site.update(scores=out)
    assert arrays(out)["row"].tolist() == list(range(900, 1100)) and not summary["passes_now"]


@pytest.mark.parametrize("n_nights", [0, 1])
def test_a_first_fit_of_many_days_is_no_usual_night(n_nights, tmp_path):
    site = Site(tmp_path, ".npy")
    site.update({number: good(number) for number in range(7)}, k=2, max_outliers=0.5)
    site.update({7: good(7)} if n_nights else {})
    summary = site.update({8: good(8), 9: good(9), 10: np.tile(good(9)[-1], (200, 1))})
    assert "feed is dead" in summary["gate"]
    assert summary["trouble"]["began"]["file"] == str(site.path(10))


def test_nor_is_a_file_of_history(site):
    summary = site.update({1: good(1), 2: np.tile(good(1)[-1], (200, 1)), 3: good(3)})
    assert "feed is dead" in summary["gate"]
