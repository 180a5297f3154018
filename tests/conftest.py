import os

import pytest

# Tiny models are slower on several threads than on one, and subprocesses inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def tiny_t5_model(tmp_path_factory):
    from tests.tiny import tiny_t5

    return tiny_t5(tmp_path_factory.mktemp("tiny-t5"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from tests.tiny import tiny_roberta

    return tiny_roberta(tmp_path_factory.mktemp("tiny-roberta"))
