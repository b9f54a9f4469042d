import csv
import ctypes.util
import os
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from genrestream.sources.demo import four_on_the_floor
from genrestream.training.augmentation import in_a_room, through_aac_or_mp3
from genrestream.training.corpus import Track
from genrestream.training.dataset import load_dataset
from genrestream.training.grouping import lead_artist
from genrestream.training.recipes import RECIPES
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from tests.servers import Daemon, FakeServer, endless_file
from tests.sources.cards import Card
from tests.support import encoded, program, write_wav

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
expect.set_options(timeout=45_000)
# A shell's background job ignores Ctrl-C, and would hand that down to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # pytest's workers share the cores


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need the corpus, and divide the tests among pytest's processes by file.

    All tests that need the held-out model run in one process, so that it is trained only once.
    """
    for item in items:
        group = "model" if "held_out_model" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
        if "corpus" in item.fixturenames:
            item.add_marker(pytest.mark.corpus)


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


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test touches the user's history, token, weights or cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DATA", "CACHE", "WEIGHTS"):
            patch.setenv(f"GENRESTREAM_{name}", str(tmp_path_factory.mktemp(name.lower())))
        patch.setenv("GENRESTREAM_NO_FETCH", "1")  # so `default` is `light`
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture(scope="session", autouse=True)
def lean_commands(tmp_path_factory):
    """They lack SciPy, as users' do, and start no helpers, which would slow each of them down."""
    (folder := tmp_path_factory.mktemp("site")).joinpath("scipy.py").write_text("raise ImportError")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


@pytest.fixture
def with_scipy(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")


@pytest.fixture
def every_core(monkeypatch):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")


@pytest.fixture(scope="session")
def gtzan(corpus):
    """A function from splits to their clips."""
    with (corpus / "gtzan.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))

    def clips(*splits, genre=None):
        return [
            Track(corpus / row["path"], row["label"], row["artist"])
            for row in rows
            if row["split"] in splits and genre in (None, row["label"])
        ]

    return clips


@pytest.fixture(scope="session")
def held_out_model(gtzan, tmp_path_factory):
    """The file of a light model that has heard none of the artists of the `valid` clips."""
    recipe, unheard = RECIPES["light"], {lead_artist(clip.artist) for clip in gtzan("valid")}
    clips = [clip for clip in gtzan("train") if lead_artist(clip.artist) not in unheard]
    path = tmp_path_factory.mktemp("model") / "held-out.npz"
    conditions = (in_a_room, through_aac_or_mp3)  # all six would take minutes
    recipe.train(load_dataset(clips, recipe.families, conditions)).save(path)
    return path


@pytest.fixture(scope="session")
def clip(gtzan):
    """A function from a genre to one of its `valid` clips."""
    return lambda genre, index=0: gtzan("valid", genre=genre)[index].path


@pytest.fixture(scope="session")
def beat():
    """A minute of our own synthesised music, for tests that need no right answer."""
    return four_on_the_floor(128, 60)


@pytest.fixture(scope="session")
def beat_wav(beat, tmp_path_factory):
    return write_wav(tmp_path_factory.mktemp("audio") / "beat.wav", beat)


@pytest.fixture(scope="session")
def beat_mp3(beat_wav):
    """As a station would send it: bare frames."""
    return encoded(beat_wav, "-ar 44100 -ac 2 -b:a 128k -id3v2_version 0 -write_xing 0 -f mp3")


@pytest.fixture
def listen(tmp_path):
    """Starts `genrestream listen`, each with the test's own data folder, and stops it after."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Daemon(arguments, tmp_path / "data", **options)
        )


@pytest.fixture
def endless(tmp_path_factory):
    """Makes a file last for ever, so that no test races a daemon that exits at its end."""
    with ExitStack() as stack:
        yield lambda path, **options: stack.enter_context(
            endless_file(path, tmp_path_factory.getbasetemp(), **options)
        )


@pytest.fixture
def unmeasured(monkeypatch):
    """For commands that could not write their coverage, or that it would only slow down."""
    monkeypatch.delenv("COVERAGE_PROCESS_START", raising=False)


@pytest.fixture
def station():
    with FakeServer() as server:
        yield server


@pytest.fixture
def card():
    if not ctypes.util.find_library("portaudio"):
        pytest.skip("PortAudio is not installed")
    with tempfile.TemporaryDirectory() as home:  # a socket's path has to be short
        yield Card(home)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens pages, and fails the test if any of them complains."""
    context, complaints = browser.new_context(), []

    def note(message):
        """The browser itself logs each refusal, and each attempt to reach a daemon that is down."""
        if not any(words in message.text for words in open_page.forgiven):
            complaints.append(message.text)

    context.on("console", note)
    context.on("weberror", lambda error: complaints.append(str(error.error)))

    def open_page(url, script=None):
        page = context.new_page()
        if script:
            page.add_init_script(script)
        page.goto(url)
        return page

    open_page.complaints, open_page.forgiven = complaints, ["WebSocket connection", "net::ERR_"]
    yield open_page
    context.close()
    assert complaints == []
