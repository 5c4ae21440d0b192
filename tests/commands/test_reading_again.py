"""Commands that go back to a result's input read it as the call that scored it did."""

import numpy as np
import pandas as pd
import pytest
import zarr
from reference import arrays, signal

import bigpca

ROWS = signal(120, 5)


def table():
    frame = pd.DataFrame(ROWS, columns=list("abcde"))
    return frame.assign(
        time=pd.date_range("2000", periods=120, freq="MS"), id=[f"r{i}" for i in range(120)]
    )


def check_commands(result, data, ids, tmp_path):
    bigpca.export(result, tmp_path / "kept.csv", keep="id")
    assert pd.read_csv(tmp_path / "kept.csv").id.tolist() == list(ids)
    assert not bigpca.report(result, tmp_path / "report.html", data=data)["remarks"]


def test_a_run_on_selected_rows(out, tmp_path):
    table().to_csv(data := tmp_path / "in.csv", index=False)
    bigpca.run(data, out, k=2, index="time", select="month=12:2", remove="month")
    check_commands(out, data, table().id, tmp_path)


@pytest.mark.parametrize(
    ("other", "options"),
    [
        (table().replace(ROWS[3, 0], -999), {"nodata": -999}),
        (table().drop(columns="e"), {"join": "outer"}),
        (table(), {"select": "time=2003:2005", "index": "time"}),
    ],
)
def test_a_transform_with_options_of_its_own(other, options, model, out, tmp_path):
    bigpca.fit(table(), model, k=2, missing="mean")
    other.to_csv(data := tmp_path / "in.csv", index=False)
    bigpca.transform(data, out, model=model, **options)
    check_commands(out, data, other.id, tmp_path)
    errors = arrays(out)["reconstruction_error"]
    row = 3 if "nodata" in options else 40
    explained = bigpca.explain(data, model=out, row=row)
    assert explained["reconstruction_error"] == pytest.approx(errors[row])


def test_a_transform_of_another_variable(model, out, tmp_path):
    group = zarr.open_group(data := tmp_path / "in.zarr", mode="w")
    for name, values in {"x": ROWS, "y": ROWS[::-1] + 1, "id": np.arange(120)}.items():
        group.create_array(name, data=values)
    bigpca.fit(data, model, k=2, variable="x")
    bigpca.transform(data, out, model=model, variable="y")
    check_commands(out, data, range(120), tmp_path)


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize("steps", [{}, {"normalize_l2": True}])
def test_the_column_of_weights_is_never_a_feature(steps, has_names, out, tmp_path):
    frame = pd.DataFrame(np.insert(ROWS, 2, np.arange(120) % 3 + 1, axis=1), columns=list("abwcde"))
    for name, rows in {"with": frame, "without": frame.drop(columns="w")}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False, header=has_names)
    bigpca.run(tmp_path / "with.csv", out, k=2, sample_weights="w" if has_names else "2", **steps)
    for name in ("with", "without"):
        scores = bigpca.load(out).transform(tmp_path / f"{name}.csv")
        np.testing.assert_allclose(scores, arrays(out)["scores"], atol=1e-12)
