import shutil

import pytest
from click.testing import CliRunner

from factbank_db import import_corpus
from factbank_db.cli import cli
from tests.support import INVENTED_FACTBANK


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def db(tmp_path):
    """The default store, holding the invented release as `factbank`."""
    import_corpus("factbank", INVENTED_FACTBANK, "factbank")
    return tmp_path / "facts.db"


@pytest.fixture
def release(tmp_path):
    """A copy of the invented release's annotation folder, free to damage."""
    return shutil.copytree(INVENTED_FACTBANK / "data" / "annotation", tmp_path / "release")


@pytest.fixture
def run():
    """Run the command, and return its output. With `fails`, return its one-line error."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.stderr.splitlines()[-1] if fails else result.stdout

    return run
