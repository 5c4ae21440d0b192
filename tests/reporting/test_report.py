import html
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr
from reference import arrays, signal, summary_of
from report_page import MODEL_SECTIONS, ROW_SECTIONS, Page, page_of

import bigpca
from bigpca.errors import BudgetError, InputError, OutputExistsError
from bigpca.options import DECLARED
from bigpca.options.declaration import Group

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

from bigpca import plots
from bigpca.reporting import bins
from bigpca.reporting import data as subject
from bigpca.reporting.steps import WORDS

HOSTILE = [
    "<script>document.title='x'</script>",
    "</svg><img src=x onerror=f()>",
    r"$\frac{a$ costs \$5",
    "温度 🌡 {{ 7*7 }}",
    "two\nlines\x07",
]


def spiked(n, row):
    rows = signal(n, 12, rank=2)
    rows[row, 7] += 5
    return rows


def test_a_single_spike_shows_everywhere(store, out):
    rows = spiked(300_000, 212_345).astype("f4")
    rows[100_000] += 40 * (rows[0] - rows[1])
    rows[70_000:72_000] = np.nan
    bigpca.run(store(rows), out, n_components=2)
    stored = arrays(out)
    errors, t2 = stored["reconstruction_error"], stored["t2"]

    x, y = plots.error_along_rows(out).axes[0].lines[0].get_data()
    assert np.nanmax(y) == np.nanmax(errors) and np.isnan(y).any()
    assert np.abs(x[y == errors[212_345]] - 212_345) < 300_000 / bins.STRETCHES
    spikes = {plots.error_against_t2: (t2[212_345], errors[212_345])}
    spikes[plots.scores] = stored["scores"][100_000]
    for plot, spike in spikes.items():
        axes = plot(out).axes[0]
        [dots] = axes.collections
        assert dots.get_array().sum() == 298_000
        assert len(dots.get_array()) > 300  # the other rows are not squeezed into a corner
        gaps = axes.transData.transform(dots.get_offsets()) - axes.transData.transform(spike)
        assert np.hypot(*gaps.T).min() < 3 and axes.bbox.contains(*axes.transData.transform(spike))

    page = page_of(out)
    assert page.sections == ROW_SECTIONS
    worst = {row[0]: row[-1] for row in page.worst()[:2]}
    assert worst.keys() == {"212345", "100000"} and worst["212345"].startswith("7")


@pytest.mark.parametrize("height", [1, 7, 1000, 5000])
def test_summaries_do_not_depend_on_the_batches(height):
    values = np.random.default_rng(0).exponential(size=2400)
    values[::7] = np.nan
    trace, worst = bins.Trace(len(values)), bins.WorstRows(4, 1, 1)
    for start in range(0, len(values), height):
        part = values[start : start + height]
        trace.add(start, part)
        worst.add(start, part, 0 * part)
    np.testing.assert_array_equal(
        trace.statistics.largest, np.nanmax(values.reshape(-1, 3), axis=1)
    )
    np.testing.assert_allclose(trace.statistics.mean, np.nanmean(values.reshape(-1, 3), axis=1))
    assert worst.positions.tolist() == np.argsort(-values)[:4].tolist()


@pytest.fixture
def hostile(tmp_path, out):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    table = pandas.DataFrame(signal(60, 5, rank=2), columns=HOSTILE)
    table["<b>id"] = [f"{HOSTILE[0]}{i}" for i in range(60)]
    table.to_parquet(tmp_path / "table.parquet")
    bigpca.run(tmp_path / "table.parquet", out, n_components=1, index="<b>id")
    return out


def test_names_stay_text(hostile):
    page = page_of(hostile)
    assert all(row[1] == f"<b>id={HOSTILE[0]}{row[0]}" for row in page.worst())
    drawn = " ".join(page.drawn())
    assert all(name in drawn for name in HOSTILE[1:4])
    plots.loadings(hostile).savefig(io.BytesIO(), format="png", bbox_inches="tight")


def test_names_stay_text_in_a_browser(hostile, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    bigpca.report(hostile, tmp_path / "page.html")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    words = [browser, *flags, (tmp_path / "page.html").as_uri()]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120, check=True)
    page = Page(done.stdout)
    page.assert_inert()
    assert page.sections == ROW_SECTIONS and "<title>out.zarr" in page.source
    assert all(name in html.unescape(page.source) for name in HOSTILE[:4])


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.ones((20, 3), int), {"n_components": 1}),
        (signal(50, 3, rank=2), {"n_components": 3, "whiten": True, "dtype": "float16"}),
        (signal(50, 3, rank=2) * 1e-60, {"n_components": 1}),
    ],
    ids=["no variance", "no error", "tiny"],
)
def test_degenerate_results(store, out, rows, options):
    bigpca.run(store(rows), out, **options)
    page = page_of(out)
    assert "scores" in page.sections and "--data" not in page.source


def test_results_without_scores(store, out, tmp_path):
    first, merged, rebuilt = (tmp_path / f"{name}.zarr" for name in ("first", "merged", "rebuilt"))
    bigpca.fit(store(signal(50, 6)), first, n_components=1)
    bigpca.run(store(signal(50, 6, seed=1)), out, n_components=1)
    bigpca.merge(first, out, merged)
    bigpca.reconstruct(out, rebuilt)
    assert page_of(merged).sections == page_of(rebuilt).sections == MODEL_SECTIONS
    with pytest.raises(InputError, match="holds no scores"):
        plots.scores(first)
    with pytest.raises(InputError, match="not been updated"):
        plots.drift(first)
    with pytest.raises(InputError, match="from 0 to 0"):
        plots.loadings(first, [1])


def test_nightly_scores_go_by_their_row_numbers(store, out, tmp_path):
    days, model = str(tmp_path / "day*.zarr"), tmp_path / "model.zarr"
    for day, rows in enumerate(np.split(spiked(600, 555), 3)):
        store(rows, name=f"day{day}.zarr")
        bigpca.update(days, model, n_components=2, scores=out)
    page = page_of(out, data=days)
    assert page.sections == ROW_SECTIONS | {"drift"}
    assert page.worst()[0][0] == "555" and page.worst()[0][-1].startswith("7")
    assert plots.error_along_rows(out).axes[0].lines[0].get_xdata()[0] == 400
    assert len(plots.drift(model).axes[2].lines[0].get_xdata()) == 2
    with pytest.raises(InputError, match='data="INPUT"'):
        plots.worst_rows(out)


def test_features_come_only_from_the_rows_that_were_scored(store, out, tmp_path):
    rows, model = spiked(200, 33), tmp_path / "model.zarr"
    data = store(rows)
    bigpca.fit(store(signal(200, 12, rank=2, seed=1)), model, n_components=2)
    bigpca.transform(data, out, model=model)
    zarr.open_array(data)[33] = rows[34]
    page = page_of(out)
    assert "not the row that was scored" in page.source and len(page.worst()[0]) == 3
    with pytest.raises(InputError, match="not the row that was scored"):
        page_of(out, data=data)
    shutil.rmtree(data)
    with pytest.raises(InputError, match="could not be read"):
        plots.worst_rows(out)
    assert plots.worst_rows(out, rows).axes[0].get_yticklabels()[0].get_text() == "7"


def cube():
    xarray = pytest.importorskip("xarray")
    coords = {
        "time": np.arange("2020-01-01", "2020-01-31", dtype="M8[D]").astype("M8[ns]"),
        "depth": [5, 50],
        "lon": [0, 90, 180, 200, 270],
        "lat": [40.0, 10.0, -20.0],
    }
    return xarray.DataArray(signal(30, 30).reshape(30, 2, 5, 3), coords, list(coords))


def test_maps_have_coordinates_and_blank_cells(out):
    values = cube().transpose("time", "depth", "lat", "lon").copy()
    values[:, :, 0, 1] = np.nan
    values[:, 1] *= 10
    bigpca.run(
        values.to_dataset(name="a").assign(b=values[:, 0].drop_vars("depth")),
        out,
        n_components=1,
        variable=["a", "b"],
    )
    deep, flat = plots.loadings(out).axes
    assert deep.get_title("left").endswith("a, depth=50") and flat.get_title("left").endswith("b")
    assert deep.get_ylim() == (-35, 55) and deep.xaxis.get_major_formatter()(200) == "160°W"
    assert np.argwhere(deep.collections[0].get_array().mask).tolist() == [[0, 1]]


def test_rows_on_several_axes_are_labelled(out):
    values = cube()
    values[17, 1, 3, 2] += 300
    bigpca.run(values, out, n_components=1, sample_dims=["time", "depth"])
    row, label, *_, features = page_of(out, data=values).worst()[0]
    assert (row, label) == ("35", "time=2020-01-18, depth=50")
    assert features.startswith("lon=200, lat=-20.0")


@pytest.mark.parametrize("shape", [(1_000_000,), (600, 500, 3)])
def test_a_peak_shows_among_a_million_features(out, shape):
    rows = np.random.default_rng(0).standard_normal((4, *shape), "f4")
    rows.reshape(4, -1)[:, 654_321] *= 1e4
    bigpca.fit(rows, out, n_components=1)
    figure = plots.loadings(out)
    [axes] = figure.axes
    drawn = axes.lines[-1].get_ydata() if axes.lines else axes.collections[0].get_array()
    assert drawn.max() > 0.9 and len(figure._repr_svg_()) < 5e5


def test_a_model_without_limits_says_why(store, out):
    bigpca.run(store(signal(6, 5, rank=2)), out, n_components=1)
    page = page_of(out)
    assert "it takes 10 rows to set a limit" in page.source and len(page.worst()) == 6
    assert "e+100" not in page.source and "limit" not in page.drawn()
    assert plots.error_along_rows(out).axes[1].get_ylim()[1] < 2 * arrays(out)["t2"].max()


def test_every_step_has_words():
    steps = {name for name, option in DECLARED.items() if option.group is Group.PREPROCESSING}
    assert steps <= WORDS.keys()


def test_the_steps_are_listed_and_rows_that_they_left_out_counted(store, out):
    counts = np.random.default_rng(0).poisson(np.linspace(1, 9, 40), (90, 40))
    counts[:7, 3:] = 0
    steps = {"min_nonzero": 10, "normalize_total": "median", "log1p": True, "top_variable": 12}
    bigpca.run(store(counts), out, k=2, standardize=True, clip=10, **steps)
    page = page_of(out)
    assert re.findall("<li><bdi>(.*)</bdi>", html.unescape(page.source)) == [
        "Leave out rows with fewer than 10 non-zero values",
        "Scale each row to the median total",
        "Take log(1 + x)",
        "Keep the 12 most variable features",
        "Subtract each feature's mean",
        "Scale each feature to unit variance",
        "Clip at 10 standard deviations",
    ]
    assert "the 7 that were left out" in page.source
    assert all(int(row[0]) >= 7 and "value" in row[-1] for row in page.worst())


def test_the_output_harms_nothing(store, out, tmp_path):
    data, page = store(signal(30, 6)), tmp_path / "page.html"
    bigpca.fit(data, out, n_components=1)
    assert summary_of("report", out, page)["output"] == str(page)
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        bigpca.report(out, page)
    page.write_text("<p>mine")
    with pytest.raises(OutputExistsError, match="never replaced"):
        bigpca.report(out, page, overwrite=True)
    for inside in (out, data):
        with pytest.raises(InputError, match="overlaps"):
            bigpca.report(out, Path(inside, "page.html"), data=data)
    with pytest.raises(BudgetError):
        bigpca.report(out, tmp_path / "other.html", memory=subject.DRAWING_BYTES)


def test_an_absent_chunk_is_remarked_on_once(store, out, tmp_path):
    data = store(signal(200, 6), chunks=(50, 3))
    os.remove(f"{data}/c/1/1")
    bigpca.run(data, out, k=2)
    summary = bigpca.report(out, tmp_path / "report.html")
    assert summary["remarks"] == []
    assert (tmp_path / "report.html").read_text("utf-8").count("absent chunk") == 1
