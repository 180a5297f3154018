import os
import signal

import pytest

# Tiny models are slower on several threads than on one, and subprocesses inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def tiny_t5_model(tmp_path_factory):
    from tests.tiny import tiny_t5

    return tiny_t5(tmp_path_factory.mktemp("tiny-t5"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from tests.tiny import tiny_roberta

    return tiny_roberta(tmp_path_factory.mktemp("tiny-roberta"))


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    from tests.toy import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpora") / "toy")


@pytest.fixture(scope="session")
def memorized_run(tmp_path_factory, tiny_t5_model, toy_corpus):
    """The folder of a tiny generative run that knows `tests.toy.TOY` by heart."""
    from fact_train import fit
    from tests.toy import by_heart

    return fit(by_heart(tiny_t5_model, toy_corpus), tmp_path_factory.mktemp("memorized")).path
