"""A server that imports torch once, and runs each script that fork_client.py sends in a fork.

Its argument is the path of its socket. So that training takes seconds, `fit` and the experiments
get only a few short sentences from each split of a corpus.
"""

import gc
import json
import os
import runpy
import socket
import socketserver
import sys
import traceback
from importlib import import_module

import factbank_db

SENTENCES_IN_A_SPLIT = 4
SLOW_MODULES = (
    "tests.tiny",
    "spacy",
    "fact_train.harness.training",
    "fact_train.experiments",
    "fact_baselines",
)


def load_few_sentences(*arguments, **keywords):
    splits = factbank_db.load_corpus(*arguments, **keywords)
    return {split: _shortest(records) for split, records in splits.items()}


def _shortest(records):
    """Return the shortest records, and prefer those with a source, which every task can use."""

    def order(record):
        has_source = any(attitude.source for attitude in record.attitudes)
        return not has_source, len(record.text)

    kept_ids = {record.id for record in sorted(records, key=order)[:SENTENCES_IN_A_SPLIT]}
    return [record for record in records if record.id in kept_ids]


class ForkingServer(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    """Handles each connection in a fork of its own."""


class ScriptHandler(socketserver.StreamRequestHandler):
    """Takes over a client's streams, folder and environment, and answers with the exit status."""

    def handle(self):
        _, streams, _, _ = socket.recv_fds(self.request, 1, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
        job = json.loads(self.rfile.readline())
        os.chdir(job["folder"])
        os.environ.update(job["environment"])
        sys.argv = job["arguments"]
        status = _run_script(sys.argv[0])
        sys.stdout.flush()
        sys.stderr.flush()
        self.wfile.write(str(status).encode())


def _run_script(path):
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int):
            return stop.code
        if stop.code is not None:
            print(stop.code, file=sys.stderr)
            return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def main(address):
    for name in SLOW_MODULES:
        import_module(name)
    for name in ("fact_train.harness.data", "fact_train.experiments.run_cache"):
        import_module(name).load_corpus = load_few_sentences
    gc.freeze()
    with ForkingServer(address, ScriptHandler) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])
