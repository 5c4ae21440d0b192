"""What a fitted estimator says of its input and its model."""

import copy
import pickle
import pickletools

import anndata
import numpy as np
import pandas as pd
import pytest
from reference import signal, svd
from sklearn import decomposition
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bigpca
from bigpca import PCA

FRAME = pd.DataFrame(signal(200, 6), columns=list("abcdef"))
CHOICES = {
    "exclude": (FRAME, {"exclude": ["a"]}),
    "columns": (FRAME, {"columns": list("bcdef")}),
    "a text column": (FRAME.assign(a="text"), {}),
    "an index": (FRAME.assign(a=np.arange(200)), {"index": "a"}),
    "weights": (FRAME.assign(a=1.0), {"sample_weights": "a"}),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_the_input_is_described_with_the_columns_that_are_left_out(choice, out):
    frame, options = CHOICES[choice]
    pca = PCA(2, **options).fit(frame)
    pca.save(out)
    for each in (pca, bigpca.load(out), pickle.loads(pickle.dumps(pca))):
        assert (each.n_features_in_, list(each.feature_names_in_)) == (6, list("abcdef"))
        assert each.components_.shape == (2, 5)
    columns = ColumnTransformer([("p", PCA(2, **options), list(frame))])
    scores = columns.set_output(transform="pandas").fit_transform(frame)
    assert list(scores) == list(columns.get_feature_names_out()) == ["p__pca0", "p__pca1"]
    np.testing.assert_allclose(scores, svd(FRAME[list("bcdef")]).scores(2), atol=1e-9)


@pytest.mark.parametrize("options", [{"exclude": ["a"]}, {"columns": ["b", "d", "e"]}])
def test_names_come_out_of_a_pipeline(options):
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), PCA(2, **options))
    assert list(pipeline.fit(FRAME).get_feature_names_out()) == ["pca0", "pca1"]


def test_a_matrix_may_have_all_the_tables_columns_or_only_the_features():
    pca = PCA(2, exclude="c").fit(FRAME)
    for table in (FRAME, FRAME.drop(columns="c"), FRAME, FRAME.drop(columns="c")):
        np.testing.assert_allclose(pca.transform(table.to_numpy()), pca.transform(FRAME))
    with pytest.raises(bigpca.InputError, match="X has 4 features"):
        pca.transform(np.ones((1, 4)))


def test_other_inputs_are_described_whole():
    cells = anndata.AnnData(FRAME.to_numpy(), var=pd.DataFrame(index=list("abcdef")))
    assert list(PCA(2, exclude="a").fit(cells).feature_names_in_) == list("abcdef")
    for unnamed in (FRAME.to_numpy(), pd.DataFrame(FRAME.to_numpy())):
        pca = PCA(2, exclude=0).fit(unnamed)
        assert pca.n_features_in_ == 6 and not hasattr(pca, "feature_names_in_")


@pytest.mark.parametrize("k", [1, 3, 6])
def test_covariance_and_precision_are_scikit_learns(k):
    theirs = decomposition.PCA(k, svd_solver="full").fit(FRAME)
    for ours in (PCA(k).fit(FRAME), PCA(k, whiten=True).fit(FRAME)):
        np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-10)
        np.testing.assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-8)


def test_covariance_and_precision_with_masks_scales_and_no_variance():
    frame = FRAME.assign(b=np.nan, f=FRAME.a * 2)
    pca, present = PCA(None, standardize=True).fit(frame), np.ix_(*[[0, 2, 3, 4, 5]] * 2)
    correlation = frame.corr().to_numpy()
    np.testing.assert_allclose(pca.get_covariance(), correlation, atol=1e-10)
    inverse = np.linalg.pinv(correlation[present], rcond=1e-10)
    np.testing.assert_allclose(pca.get_precision()[present], inverse, rtol=1e-7, atol=1e-7)


def test_fitted_attributes_are_refused_rather_than_ignored():
    pca = PCA(2).fit(FRAME)
    before = pca.transform(FRAME)
    names = [name for name in dir(pca) if name.endswith("_") and name[0] != "_"]
    assert len(names) == 15
    for name in names:
        value = getattr(pca, name)
        with pytest.raises(AttributeError, match=f"{name} cannot be assigned"):
            setattr(pca, name, value)
        if isinstance(value, np.ndarray):
            with pytest.raises(ValueError, match="read-only"):
                value[0] = 0
    np.testing.assert_array_equal(pca.transform(FRAME), before)


def test_a_pickle_names_no_class_but_the_estimator():
    pca = PCA(2, standardize=True, missing="mean").fit(FRAME)
    pca.transform(FRAME.to_numpy())
    strings = {arg for _, arg, _ in pickletools.genops(pickle.dumps(pca)) if isinstance(arg, str)}
    assert {text for text in strings if text.startswith("bigpca.")} == {"bigpca.estimator"}
    more = signal(100, 6, seed=1)
    np.testing.assert_array_equal(
        copy.deepcopy(pca).partial_fit(more).components_, pca.partial_fit(more).components_
    )


def test_scores_past_float16_are_an_error_in_every_way_in(store):
    rows = 1e5 * signal(200, 6)
    pca = PCA(2, dtype="float16").fit(rows)
    pca.transform(pca.mean_[None])  # the next call finds its set-up ready
    for data in (rows, rows.tolist(), store(rows)):
        with pytest.raises(bigpca.InputError, match="which float16 cannot hold"):
            np.asarray(pca.transform(data))
