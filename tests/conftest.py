import gc
import json
import os
import signal
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
from click.testing import CliRunner
from cluster_fixtures import (  # noqa: F401
    _reused_address,
    _started_cluster,
    cluster,
    cluster_address,
    empty_address,
    own_cluster,
)
from hypothesis import HealthCheck, settings
from scheduling import schedule
from support import SAMPLE, read_jsonl, unavailable
from tiny_models import save_cross_encoder, save_sentence_model

import searchlab
from searchlab.checkpoints import model_cache
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import ALIASES, DEFAULT_MODEL
from searchlab.commands.main import cli
from searchlab.encoders.backends import open_image_encoder
from searchlab.encoders.native import NativeModel
from searchlab.jobs import weigh_vectors
from searchlab.ranking import dense_weight, vector_source

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure():
    """As the command line does. With torch loaded, a full scan for cycles takes a second."""
    gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    schedule(items)


def pytest_collection_finish():
    gc.freeze()  # The libraries and the tests stay to the end, so no scan need visit them.


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    os.environ["SEARCHLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))
    os.environ.pop("SEARCHLAB_HOME", None)
    os.environ.pop("SEARCHLAB_CLUSTER_AUTH", None)
    os.environ.pop("SEARCHLAB_API_KEY", None)


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_model_kept_by_embed():
    """It would keep the encoder that it chose under another test's patches."""
    for load in NativeModel, open_image_encoder:
        model_cache._slots.pop(load, None)


@pytest.fixture
def _hearing_ctrl_c():
    """A suite that a script starts in the background inherits an ignored SIGINT."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("SEARCHLAB_DATA") or Path(__file__).parents[2] / "shared/data")
    if not (folder / "ir").is_dir():
        unavailable(f"the public collections are not in {folder}; set SEARCHLAB_DATA")
    return folder


@pytest.fixture(scope="session")
def hub():
    def fetch(name, **options):
        try:
            return fetch_model(searchlab.full_name(name), **options)
        except searchlab.SearchlabError as error:
            return unavailable(str(error))

    return fetch


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A small model with random weights, which reads 48 tokens."""
    return save_sentence_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session", autouse=True)
def _full_weight():
    """Random models earn no weight, and tests of fusion would then see only words."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector_source, "expected_weight", lambda *_: 1)
        patch.setattr(weigh_vectors, "measured_weight", lambda *_: 1)
        yield


@pytest.fixture
def earned_weights(monkeypatch):
    """Each model gets the weight that it would get outside the tests."""
    monkeypatch.setattr(vector_source, "expected_weight", dense_weight.expected_weight)
    monkeypatch.setattr(weigh_vectors, "measured_weight", dense_weight.measured_weight)


@pytest.fixture(autouse=True)
def _no_accidental_download(request, monkeypatch):
    """With no vectors, `rerank`, `compare` and judging would fetch the default model."""
    default, open_unstored = ALIASES[DEFAULT_MODEL], vector_source.unstored_model

    def guarded(index, name):
        if name == default and "hub" not in request.fixturenames:
            pytest.fail("This would download the default model; use `tiny_default` or `hub`.")
        return open_unstored(index, name)

    monkeypatch.setattr(vector_source, "unstored_model", guarded)


@pytest.fixture
def tiny_default(tiny, monkeypatch):
    """The tiny model stands in for the default one, in this process."""
    monkeypatch.setitem(ALIASES, DEFAULT_MODEL, str(tiny))
    return tiny


@pytest.fixture(scope="session")
def tiny_cross(tmp_path_factory):
    return save_cross_encoder(tmp_path_factory.mktemp("cross"))


@pytest.fixture(scope="session")
def sample(tmp_path_factory, tiny):
    """The sample corpus, embedded by the tiny model. Not to be changed."""
    index = searchlab.Index(tmp_path_factory.mktemp("sample"))
    index.update(read_jsonl(SAMPLE / "corpus.jsonl"))
    index.embed(tiny)
    return index


@pytest.fixture
def command():
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, [str(part) for part in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def as_json(command):
    return lambda *arguments: json.loads(command(*arguments, "--format", "json").stdout)
