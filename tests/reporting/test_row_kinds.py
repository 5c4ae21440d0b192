import base64
import io
import re

import numpy as np
import pytest
from reference import arrays, signal
from report_page import ROW_SECTIONS, page_of

import bigpca
from bigpca.errors import InputError
from bigpca.readers.schema import Coordinate

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")
pytest.importorskip("cftime")
pytest.importorskip("xarray")

import cftime
import pandas as pd
import xarray as xr
from matplotlib import colormaps, dates, image

from bigpca import plots
from bigpca.reporting.dates import Calendar


def table(n, **labels):
    return pd.DataFrame(signal(n, 4, rank=2), columns=list("abcd")).assign(**labels)


@pytest.mark.parametrize(
    ("units", "calendar", "last", "tick", "number"),
    [
        ("days since 1850-01-01", "360_day", 36_000, "1900", 18_000),
        ("days since 0001-01-01", "noleap", 365e4, "4000", None),
        ("days since 2001-02-25", "360_day", 8, "2001-02-30", 5),
        ("hours since 2001-01-01", "all_leap", 8000, "2001-03", 60 * 24),
        ("hour since 0000-01-01 00:00:00", "standard", 8400, "Mar", 60 * 24),
        ("seconds since 2024-03-01 23:00", "julian", 7200, "00:00\n2024-03-02", 3600),
    ],
)
def test_ticks_are_dates_of_the_calendar(units, calendar, last, tick, number):
    times = Coordinate(("time",), np.array([0, last]), {"units": units, "calendar": calendar})
    found = Calendar.of(times)
    ticks = {text: day for day, text in found.ticks(*found.days(times.values), most=12).items()}
    number = number or cftime.date2num(cftime.DatetimeNoLeap(int(tick), 1, 1), units)
    assert 4 <= len(ticks) <= 13
    assert ticks[tick] == pytest.approx(found.days(np.array(number)), abs=1e-6)


def test_a_time_axis_gives_each_row_its_date(out):
    time = xr.date_range("1850-01-01", periods=60, freq="MS", calendar="360_day", use_cftime=True)
    field = xr.DataArray(signal(60, 6), {"time": time}, ("time", "x"))
    field[20] = np.nan
    bigpca.run(field, out, k=2, remove="month")
    x, y = plots.scores_over_time(out).axes[1].lines[-1].get_data()
    np.testing.assert_allclose(x, -120 * 360 + 30 * np.arange(60))
    np.testing.assert_array_equal(y, arrays(out)["scores"][:, 1])
    page = page_of(out, data=field)
    assert page.sections == ROW_SECTIONS | {"times"} and "row" not in page.drawn()
    assert page.drawn().count("1853-01") == page.drawn().count("time (360_day calendar)") == 2


def test_times_that_are_no_dates_stay_numbers(out):
    time = ("time", np.arange(20) + 0.5, {"units": "months since 1960-01-01"})
    bigpca.run(xr.DataArray(signal(20, 6), {"time": time}, ("time", "x")), out, k=1)
    [axes] = plots.scores_over_time(out).axes
    assert axes.get_xlabel() == "time (months since 1960-01-01)"
    np.testing.assert_array_equal(axes.lines[-1].get_xdata(), time[1])


@pytest.mark.parametrize("as_text", [False, True])
def test_a_spike_keeps_its_date_among_many_shuffled_rows(out, as_text):
    times = pd.Series(pd.date_range("2020-01-01", periods=70_000, freq="h")).sample(frac=1)
    times.iloc[3] = pd.NaT
    rows = table(70_000, when=(times.dt.strftime("%Y-%m-%d %H:%M") if as_text else times).values)
    rows.loc[69_000, "c"] += 50
    bigpca.run(rows, out, k=2, index="when")
    largest, _, worst, _ = plots.error_over_time(out).axes[0].lines
    day = dates.date2num(times.iloc[69_000])
    assert np.nanmax(largest.get_ydata()) == arrays(out)["reconstruction_error"][69_000]
    assert largest.get_xdata()[np.nanargmax(largest.get_ydata())] == pytest.approx(day, abs=2)
    assert worst.get_xdata()[0] == pytest.approx(day, abs=1e-6)


def test_one_hot_pixel_shows_in_a_large_image(out):
    values = signal(900 * 700, 4, rank=2).astype("f4").reshape(900, 700, 4)
    values[801, 123, 2] += 50
    values[:100, :100] = np.nan
    coords = {"y": 4e6 - 30 * np.arange(900), "x": 5e5 + 30 * np.arange(700)}
    scene = xr.DataArray(values, coords, ("y", "x", "band")).transpose("band", "x", "y")
    bigpca.run(scene, out, k=2, sample_dims=["x", "y"])
    figure = plots.anomaly_map(out)
    mesh, rings = figure.axes[0].collections
    assert mesh.get_array().max() == np.nanmax(arrays(out)["reconstruction_error"])
    assert rings.get_offsets()[-1].tolist() == [coords["x"][123], coords["y"][801]]
    # And in the dots that a page holds, whose lines go from the bottom up.
    png = re.search(r'base64,([^"]+)', figure.svg())[1]
    dots = image.imread(io.BytesIO(base64.b64decode(png)))
    hottest = np.argwhere(np.abs(dots - colormaps["inferno"](1.0)).max(axis=-1) < 0.01)
    np.testing.assert_allclose(hottest.mean(0) / dots.shape[:2], (99 / 900, 123 / 700), atol=0.01)
    assert dots[-10, 10, 3] == 0 and dots.shape[0] / dots.shape[1] == pytest.approx(9 / 7, abs=0.02)


def test_images_of_several_times(out):
    values = signal(3 * 8 * 9, 5).reshape(8, 3, 9, 5)
    coords = {"time": pd.date_range("2020-01-01", periods=3)}
    scenes = xr.DataArray(values, coords, ("y", "time", "x", "band"))
    bigpca.run(scenes, out, k=3, sample_dims=["y", "time", "x"])
    scores = arrays(out)["scores"]
    composite, *images = (axes.collections[0].get_array() for axes in plots.score_images(out).axes)
    np.testing.assert_allclose(np.dstack(images), scores.mean(axis=1))
    for channel, each in enumerate(images):
        assert np.corrcoef(composite[..., channel].ravel(), each.ravel())[0, 1] > 0.98
    series = plots.scores_over_time(out).axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(series, scores[..., 0].mean(axis=(0, 2)))
    assert page_of(out).sections == ROW_SECTIONS | {"pixels", "times"}


def test_each_category_has_its_colour(out):
    names = np.array(["_a $x$", "<b>", ""])
    rows = table(90, site=names[np.arange(90) % 3])
    rows["a"] += 1000 * (np.arange(90) % 3)
    rows.loc[0, list("abcd")] = np.nan
    bigpca.run(rows, out, k=2, index="site")
    [axes] = plots.scores_by_label(out).axes
    [dots], legend = axes.collections, axes.get_legend()
    for handle, centre in zip(legend.legend_handles, (1000, 0, -1000), strict=True):
        is_near = np.abs(dots.get_offsets()[:, 0] - centre) < 400
        assert is_near.any() and (dots.get_facecolors()[is_near] == handle.get_color()).all()
    assert {"no label (30)", "<b> (30)", "_a $x$ (29)"} <= set(page_of(out).drawn())


def test_cells_are_coloured_by_their_file_and_by_what_was_removed(tmp_path, out):
    anndata = pytest.importorskip("anndata")
    for seed, name in enumerate(("ill", "well")):
        obs = pd.DataFrame({"batch": pd.Categorical(["p", "q"] * 10)})
        obs.index = pd.Index([f"cell{i}" for i in range(20)], dtype=object)
        anndata.AnnData(signal(20, 6, seed=seed), obs).write_h5ad(tmp_path / f"{name}.h5ad")
    bigpca.run(str(tmp_path / "*.h5ad"), out, k=1, remove="batch")
    legends = [axes.get_legend() for axes in plots.scores_by_label(out).axes]
    keys = {each.get_title().get_text(): [t.get_text() for t in each.texts] for each in legends}
    assert keys == {"batch": ["p (20)", "q (20)"], "file": ["ill.h5ad (20)", "well.h5ad (20)"]}


def test_a_figure_says_what_the_rows_lack(out):
    bigpca.run(table(50, name=[f"row {i}" for i in range(50)]), out, k=1, index="name")
    lacking = {"times": plots.scores_over_time, "pixels": plots.anomaly_map}
    for needs, plot in (lacking | {"categories": plots.scores_by_label}).items():
        with pytest.raises(InputError, match=needs):
            plot(out)


def test_a_climatology_of_year_0_has_a_trend_and_months(out):
    time = ("time", 366 + 730.485 * np.arange(12), {"units": "hour since 0000-01-01 00:00:00"})
    bigpca.run(xr.DataArray(signal(12, 6), {"time": time}, ("time", "x")), out, k=1, remove="trend")
    [axes] = plots.scores_over_time(out).axes
    assert "Jul" in [label.get_text() for label in axes.get_xticklabels()]
    assert abs(np.corrcoef(*axes.lines[-1].get_data())[0, 1]) < 1e-9
