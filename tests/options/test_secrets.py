"""Keys, passwords and signatures reach storage, and nothing that is shown or stored."""

import pickle

import pytest
from reference import signal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import bigpca
from bigpca.errors import InputError
from bigpca.options.secrets import public_url

WITH_SECRETS = [
    {"storage_option": {"secret": "hush"}},
    {"storage_option": ["region=eu", "secret=hush"]},
    {"storage_option": "secret=hush"},
    {"scratch": "s3://me:hush@box/tmp"},
    {"scheduler": "tcp://me:hush@127.0.0.1:1"},
    {"sample_weights": "https://127.0.0.1/w.npy?sig=hush"},
    {"feature_weights": "https://hush@127.0.0.1/w.npy"},
]


@pytest.mark.parametrize("parameters", WITH_SECRETS)
def test_no_repr_shows_a_secret(parameters):
    pca = bigpca.PCA(**parameters)
    for estimator in (pca, clone(pca), make_pipeline(pca), GridSearchCV(pca, {"ddof": [0]})):
        assert "hush" not in f"{estimator!r}{estimator_html_repr(estimator)}"
    assert "hush" not in repr(pca.get_params())
    [(name, value)] = parameters.items()
    assert name in repr(pca)
    assert getattr(pickle.loads(pickle.dumps(clone(pca))), name) == value


def test_a_saved_model_holds_no_secret(tmp_path, out):
    clone(bigpca.PCA(2, storage_option={"secret": "hush"})).fit(signal(30, 6)).save(out)
    assert not any(b"hush" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://me:pw@host/a@b.npy?sig=1", "https://host/a@b.npy"),
        ("https://token@host/a.npy", "https://host/a.npy"),
        ("abfss://box@me.dfs.core.windows.net/a", "abfss://box@me.dfs.core.windows.net/a"),
        ("az://box/a.npy?sv=1&sig=2", "az://box/a.npy"),
        ("s3://box/why?/a.npy", "s3://box/why?/a.npy"),
        ("why?.npy", "why?.npy"),
    ],
)
def test_the_public_part_of_a_url(url, public):
    assert public_url(url) == public


@pytest.mark.parametrize(
    "keywords",
    [
        {"input": "az://box/a.csv?sv=1&sig=hush"},
        {"input": "ftp://me:hush@127.0.0.1/a.csv"},
        {"output": "https://127.0.0.1/out.zarr?sig=hush"},
        {"storage_option": "hush"},
        {"storage_optoin": {"secret": "hush"}},
    ],
)
def test_no_refusal_shows_a_secret(out, keywords):
    keywords = {"input": signal(30, 6), "output": out, **keywords}
    with pytest.raises((InputError, TypeError)) as caught:
        bigpca.fit(keywords.pop("input"), keywords.pop("output"), **keywords)
    assert "hush" not in str(caught.value)
