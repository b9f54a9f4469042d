import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has the corpus and every program, so there a skip can only hide a fault."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {call.excinfo.value}"
    return report


@pytest.fixture(scope="session")
def corpus():
    """The folder of real, labelled audio."""
    folder = os.environ.get("GENRESTREAM_CORPUS")
    if not folder or not (Path(folder) / "gtzan.csv").exists():
        pytest.skip("set GENRESTREAM_CORPUS to the corpus folder (see docs/development.md)")
    return Path(folder).resolve()
