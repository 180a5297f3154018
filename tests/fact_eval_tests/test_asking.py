"""`fact-eval ask` against a local server that fails in the ways that real ones do."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from fact_eval import FactError, ask, prompt, score
from fact_eval.asking import _key_for
from tests.fact_eval_tests.samples import record, run
from tests.fact_eval_tests.test_prompts import completion, saved

GOLD = [record(f"Ship {n} sank.", ("sank", "CT+"), id=str(n)) for n in range(12)]
REQUESTS = prompt(GOLD, "m")
RIGHT = completion('{"attitudes": [{"source": [], "target": "sank", "label": "CT+"}]}')
KEY = "sk-invented/for+tests-0123456789"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        id = body["messages"][-1]["content"].split()[2]
        self.server.calls.append(id)
        self.server.last = body, self.headers
        status, reply, headers = self.server.reply(id)
        if status is None:
            return
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in {"retry-after-ms": 1, "Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def start_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    servers = []

    def start():
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.calls, server.reply = [], lambda id: (200, RIGHT, {})
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out.jsonl"


def arguments(server, out, *more):
    requests = saved(out.parent.parent / "requests.jsonl", REQUESTS)
    return list(map(str, ["ask", requests, "--base-url", server.url, "--out", out, *more]))


def test_each_request_is_sent_once_as_it_is_and_the_output_scores(server, out):
    summary = ask(REQUESTS[:5], out, base_url=server.url, concurrency=1)
    assert server.last[0] == REQUESTS[4]["body"]
    assert server.last[1]["Authorization"] == f"Bearer {KEY}"
    assert summary["tokens"]["run"] == {"prompt": 50, "completion": 15}
    printed = run(*arguments(server, out)).stderr
    assert "12/12" in printed
    assert "this run: 70 in, 21 out" in printed
    assert "whole file: 120 in, 36 out" in printed
    assert ask(REQUESTS, out, base_url=server.url)["sent"] == 0
    assert list(out.parent.iterdir()) == [out]
    assert sorted(server.calls) == sorted(each.id for each in GOLD)
    assert score(GOLD, out)["full"]["f1"] == 1


def test_the_setting_is_kept_when_the_model_ignores_the_form(server, out, tmp_path):
    ask(prompt(GOLD, "m", targets="gold", projection="author"), out, base_url=server.url)
    assert "heads:gold" in score(GOLD, out)["signature"]
    assert "projection:author|" in score(GOLD, out)["signature"]
    server.reply = lambda id: (200, completion("I like ships."), {})
    system = [record(each.text, ("Ship", "UU"), id=each.id) for each in GOLD]
    ask(prompt(GOLD, "m", targets=system), tmp_path / "other", base_url=server.url)
    result = score(GOLD, tmp_path / "other")
    assert (result["gold_heads"], result["malformed"]) == (False, 12)


def test_rate_limits_are_waited_out_and_only_failures_are_sent_again(server, out):
    special = {
        "2": (500, "<html>Down</html>", {}),
        "3": (400, {"error": {"message": "Too long."}}, {}),
        "4": (200, "<html>Log in</html>", {}),
        "5": (200, completion('{"attitudes": [', "length"), {}),
        "6": (200, completion(None, refusal="No."), {}),
        "7": (200, completion(""), {}),
    }

    def reply(id):
        if id == "1" and server.calls.count(id) < 3:
            return 429, {"error": {"message": "Slow down."}}, {}
        return special.get(id, (200, RIGHT, {}))

    server.reply = reply
    result = run(*arguments(server, out, "--retries", 2))
    assert result.exit_code == 1
    assert "failed: 3 ('2', '3' and '4')" in result.stderr
    assert "cut off: 1 ('5')" in result.stderr
    assert "refused: 2 ('6' and '7')" in result.stderr
    assert [server.calls.count(id) for id in "1234"] == [3, 3, 1, 1]
    special.clear()
    server.calls.clear()
    assert run(*arguments(server, out)).exit_code == 0
    assert sorted(server.calls) == ["2", "3", "4"]
    assert len(out.read_text().splitlines()) == 12


@pytest.mark.parametrize(
    ("status", "calls", "advice"),
    [(401, 1, "--key-variable"), (404, 1, "/v1"), (None, 1, "running"), (429, 10, "resume")],
)
def test_a_fault_that_every_request_would_meet_stops_the_run(server, out, status, calls, advice):
    server.reply = lambda id: (status, {"error": {"message": "No."}}, {})
    with pytest.raises(FactError, match=advice):
        ask(REQUESTS, out, base_url=server.url, concurrency=1, retries=0)
    assert len(server.calls) == calls


def test_no_other_server_is_contacted(server, start_server, out, monkeypatch):
    other = start_server()
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    server.reply = lambda id: (307, "", {"Location": f"{other.url}/chat/completions"})
    assert "redirect" in run(*arguments(server, out)).stderr
    assert "Missing option '--base-url'" in run("ask", "requests", "--out", out).stderr
    with pytest.raises(FactError, match="not a web address"):
        ask(REQUESTS, out, base_url="")
    assert other.calls == []
    ask(REQUESTS, out, base_url=server.url, proxy=other.url.removesuffix("/v1"))
    assert len(other.calls) == 12


@pytest.mark.parametrize("status", [200, 400, 401])
def test_a_key_that_the_server_repeats_is_written_nowhere(server, out, status):
    body = completion(None, refusal=KEY) if status == 200 else {"error": {"message": f"Bad {KEY}"}}
    server.reply = lambda id: (status, json.dumps(body).replace("/", "\\/"), {"x-request-id": KEY})
    written = run(*arguments(server, out)).output + out.read_text()
    assert "[key]" in written
    assert "for+tests" not in written


def test_which_key_is_used(server, out, monkeypatch):
    assert _key_for("https://server.invalid/v1", None) == KEY
    assert _key_for("http://server.invalid/v1", None) == ""
    assert _key_for("http://server.invalid/v1", "OPENAI_API_KEY") == KEY
    assert KEY not in run(*arguments(server, out, "--key-variable", KEY)).output
    monkeypatch.setenv("PLACEHOLDER", "sank\n")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
    ask(REQUESTS, out, base_url=server.url, key_variable="PLACEHOLDER")
    assert server.last[1]["Authorization"] == "Bearer sank"
    assert score(GOLD, out)["full"]["f1"] == 1


def test_changed_requests_and_other_files_are_refused_before_anything_is_sent(server, out):
    ask(REQUESTS[:2], out, base_url=server.url)
    before = out.read_bytes()
    for requests in (prompt(GOLD, "another"), REQUESTS[1:]):
        with pytest.raises(FactError, match="have changed or are gone"):
            ask(requests, out, base_url=server.url)
    assert out.read_bytes() == before
    for content in ("my notes", '{"id": "1", "text": "Gold."}', '{"id": "1",\n"text": "a"}'):
        out.write_text(content)
        with pytest.raises(FactError, match="did not write this line"):
            ask(REQUESTS, out, base_url=server.url)
        assert out.read_text() == content
    with pytest.raises(FactError, match="line 13: This is not a chat request"):
        ask([*REQUESTS, {"id": "1", "text": "Gold."}], out, base_url=server.url)
    assert len(server.calls) == 2


@pytest.mark.skipif(os.name == "nt", reason="it sends POSIX signals")
@pytest.mark.parametrize("ending", ["Ctrl-C", "Ctrl-C twice", "kill"])
def test_an_interrupted_run_resumes_without_paying_twice(server, out, ending):
    reached, release = threading.Event(), threading.Event()

    def reply(id):
        if id == "5":
            reached.set()
            release.wait(60)
        return 200, RIGHT, {}

    server.reply = reply
    command = [Path(sys.executable).with_name("fact-eval")]
    command += arguments(server, out, "--concurrency", 1)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert reached.wait(60)
        assert "Another `ask`" in run(*arguments(server, out)).stderr
        if ending == "kill":
            process.kill()
            out.write_text(out.read_text() + out.read_text()[:70])
        else:
            process.send_signal(signal.SIGINT)
            assert any("Waiting for" in line for line in process.stderr)
        if ending == "Ctrl-C twice":
            process.send_signal(signal.SIGINT)
        if ending == "Ctrl-C":
            release.set()
        assert process.wait(30) != 0
    release.set()
    assert len(server.calls) == 6
    ask(REQUESTS, out, base_url=server.url)
    sent_twice = [id for id, count in Counter(server.calls).items() if count > 1]
    assert sent_twice == ([] if ending == "Ctrl-C" else ["5"])
    assert score(GOLD, out)["full"]["f1"] == 1


def test_without_the_extra_only_ask_fails_and_it_tells_the_install_command(server, out):
    code = "import sys; sys.modules['openai'] = None; from fact_eval import *"
    code += "; from fact_eval.cli import cli; cli()"
    command = [sys.executable, "-c", code, *arguments(server, out)]
    printed = subprocess.run(command, capture_output=True, text=True).stderr
    assert printed.startswith("Error: `ask` needs the library openai.")
    assert "pip install './packages/fact-eval[ask]'" in printed
