import os

import pytest
from genrestream import GenrestreamError
from genrestream.encoders import MUSICNN, weights


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    path = tmp_path_factory.mktemp("download") / MUSICNN.source.file_name
    try:
        path.write_bytes(MUSICNN.source.download(path, lambda size: None))
    except GenrestreamError:
        pytest.skip("the package index cannot be reached")
    return path


@pytest.fixture
def installed(wheel, tmp_path_factory, monkeypatch):
    """The weights of musicnn are at hand, for this test alone."""
    monkeypatch.setenv("GENRESTREAM_WEIGHTS", str(tmp_path_factory.getbasetemp() / "musicnn"))
    if not weights.is_installed(MUSICNN):
        weights.install(MUSICNN, wheel)


@pytest.fixture
def machine(station, tmp_path):
    """A new user's environment, whose package index and Hugging Face mirror are `station`."""
    theirs = ("PIP", "UV", "HF_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return env | {
        "GENRESTREAM_NO_FETCH": "0",
        "GENRESTREAM_DATA": str(tmp_path / "data"),
        "GENRESTREAM_WEIGHTS": str(tmp_path / "weights"),
        "GENRESTREAM_CACHE": str(tmp_path / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_CACHE_DIR": "1",
        "PIP_INDEX_URL": station.url,
        "HF_ENDPOINT": station.url,
    }
