"""Running a page's examples word for word, with no network and in seconds.

The names of pretrained models lead to the tiny test models. The address 127.0.0.1:8000 is replaced
by that of a small chat server. Commands that import torch run in fork_server.py.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.end_to_end.manual.blocks import OUTPUT_MARK, read_blocks
from tests.support import ROOT

T5_NAMES = ("google/flan-t5-small", "google/flan-t5-base", "google/flan-t5-large")
ENCODER_NAMES = (
    "FacebookAI/roberta-base",
    "FacebookAI/roberta-large",
    "distilbert/distilroberta-base",
    "google-bert/bert-large-cased",
)
DOCUMENTED_CHAT_ADDRESS = "127.0.0.1:8000"
FORKED_COMMANDS = ("fact", "fact-train", "fact-baselines")
SECONDS_FOR_AN_EXAMPLE = 900

_SCRIPTS = Path(sys.executable).parent
_CLIENT = Path(__file__).with_name("fork_client.py")
_IMPORTS_TORCH = re.compile(r"fact_train|fact_baselines|fact_cli|spacy")
#: These settings of the person who runs the tests must not reach an example.
_PERSONAL_PREFIXES = ("HF_", "HUGGINGFACE_", "TRANSFORMERS_", "OPENAI_", "WANDB_", "MLFLOW_")


@dataclass(frozen=True)
class ExampleRunner:
    environment: dict[str, str]
    chat_address: str
    #: The command that runs a script in the fork server.
    fork_command: list[str]

    def run_page(self, text, folder):
        """Run a page's examples in `folder`. Return each block of output, and what was printed."""
        outputs = []
        printed = ""
        for block in read_blocks(text):
            if block.runs:
                printed = self._run(block, folder)
            elif block.mark == OUTPUT_MARK:
                outputs.append((block, printed))
        return outputs

    def _run(self, block, folder):
        code = block.body.replace(DOCUMENTED_CHAT_ADDRESS, self.chat_address)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as script:
            script.write(code)
            script.flush()
            done = subprocess.run(
                [*self._interpreter(block), script.name],
                cwd=folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                timeout=SECONDS_FOR_AN_EXAMPLE,
            )
        assert done.returncode == 0, f"line {block.line}:\n{code}\n{done.stderr}"
        return done.stdout

    def _interpreter(self, block):
        if block.language == "sh":
            return ["bash", "-euo", "pipefail"]
        if _IMPORTS_TORCH.search(block.body):
            return self.fork_command
        return [sys.executable]


@contextmanager
def example_runner(tiny_t5, tiny_encoder):
    """Start the two servers, and yield an ExampleRunner that uses them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _fill_hub_cache(folder / "hub", T5_NAMES, tiny_t5)
        _fill_hub_cache(folder / "hub", ENCODER_NAMES, tiny_encoder)
        fork_command = [sys.executable, "-S", str(_CLIENT), str(folder / "socket")]
        _write_forking_commands(folder / "bin", fork_command)
        environment = _environment(folder)
        with _fork_server(folder / "socket", environment), _chat_server() as chat_address:
            yield ExampleRunner(environment, chat_address, fork_command)


def _environment(folder):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_PERSONAL_PREFIXES)}
    return kept | {
        "PATH": os.pathsep.join([str(folder / "bin"), str(_SCRIPTS), os.environ["PATH"]]),
        "HF_HOME": str(folder),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "PYTHONUTF8": "1",
        "COLUMNS": "100",
    }


def _fill_hub_cache(cache, names, model):
    revision = "0" * 40
    for name in names:
        repository = cache / f"models--{name.replace('/', '--')}"
        shutil.copytree(model, repository / "snapshots" / revision)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(revision)


def _write_forking_commands(folder, fork_command):
    folder.mkdir()
    for name in FORKED_COMMANDS:
        command = shlex.join([*fork_command, str(_SCRIPTS / name)])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)


@contextmanager
def _fork_server(address, environment):
    command = [sys.executable, "-m", "tests.end_to_end.manual.fork_server", str(address)]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, start_new_session=True
    ) as server:
        try:
            assert server.stdout.readline() == b"ready\n", "The fork server did not start."
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


class _ChatHandler(BaseHTTPRequestHandler):
    """Answers every request as a language model that finds no event would."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": '{"attitudes": []}'}
        reply = {
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def _chat_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _ChatHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
