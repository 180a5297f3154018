"""Send a batch's requests to an OpenAI-compatible server, and write the batch's output file.

Each reply is appended to the file as it arrives, with a hash of its request. That is all the state
there is, so a later run sends only the requests that have no answer yet.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Literal, TextIO
from urllib.parse import urlsplit

import msgspec

from fact_eval.files import at_line, atomic_writer, check_outputs, is_stream, iter_lines, name_of
from fact_eval.files.batch import is_batch_output, reply_of, setting_in
from fact_eval.files.jsonl import json_objects
from fact_eval.notebooks import items_of
from fact_eval.options import CONCURRENCY, KEY_VARIABLE, RETRIES, TIMEOUT_SECONDS
from fact_eval.problems import FactError, shown

try:
    import filelock
    import openai
    from tqdm import tqdm
except ImportError as error:
    raise FactError(
        f"`ask` needs the library {error.name}. In a clone of the repository, run "
        "`pip install './packages/fact-eval[ask]'`."
    ) from None

#: One line of a batch's output file.
_Line = dict[str, Any]

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
#: A shorter key is a placeholder such as `anything`, which an answer may hold as a plain word.
_SHORTEST_REAL_KEY = 16
#: After this many requests in a row have used up their retries, the server is taken to be down.
_MOST_OUTAGES_IN_A_ROW = 10


class _Request(msgspec.Struct):
    custom_id: str
    url: Literal["/v1/chat/completions", "/chat/completions"]
    body: dict[str, Any]

    @property
    def hash(self) -> str:
        return blake2b(json.dumps(self.body, sort_keys=True).encode(), digest_size=8).hexdigest()

    @property
    def setting(self) -> dict[str, str]:
        first = self.body["messages"][0]
        return setting_in(str(first.get("content"))) if first.get("role") == "system" else {}


class _CheckedBody(msgspec.Struct):
    model: str
    messages: list[dict[str, Any]]
    stream: bool | None = None


def ask(
    requests: str | Path | Iterable[Mapping[str, Any]],
    out: str | Path,
    *,
    base_url: str,
    key_variable: str | None = None,
    concurrency: int = CONCURRENCY,
    retries: int = RETRIES,
    timeout: float = TIMEOUT_SECONDS,
    proxy: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Send each request that has no answer in the file `out` yet, and add its reply to that file.

    Return how many `requests` there are and how many were `sent`, the `tokens` of this run and of
    the whole file, and the `incomplete` requests, which failed, were refused or were cut off.
    Raise FactError if the server cannot be used. Every reply up to then is kept.
    """
    if concurrency < 1 or retries < 0 or timeout <= 0:
        raise FactError(
            "A limit is too low. Give a concurrency and a timeout above 0, and 0 or more retries."
        )
    _check_address(base_url, "--base-url")
    key = _key_for(base_url, key_variable)
    if is_stream(out):
        raise FactError(f"{out}: A run cannot be resumed from a stream. Name a file to write.")
    check_outputs([out], [requests] if isinstance(requests, str | Path) else [])
    by_id = _read_requests(requests)
    with _client(base_url, key, retries, timeout, proxy) as client, _lock_of(out):
        earlier = _earlier_lines(out)
        answered = [line for line in earlier if reply_of(line).kind != "failed"]
        _check_same_requests(answered, by_id, out)
        with atomic_writer(out) as stream:
            stream.writelines(json.dumps(line) + "\n" for line in answered)
        pending = _pending(by_id, earlier, answered)
        with (
            open(out, "a", encoding="utf-8", newline="") as stream,
            _progress_bar(len(answered), len(by_id), progress) as bar,
        ):
            sender = _Sender(client, key, stream, bar)
            sender.send_all(pending, concurrency)
    if sender.why_stopped:
        raise FactError(f"{base_url}: {sender.why_stopped}")
    return _summary(len(by_id), answered, sender.lines)


def _check_address(address: str, option: str) -> None:
    """Raise FactError unless this is a plain HTTP address. It is not shown, as it may be secret."""
    try:
        parts = urlsplit(address)
        is_http = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_http = False
    if not is_http or not address.isprintable():
        raise FactError(f"{option} is not a web address. Give one like http://127.0.0.1:8000/v1.")
    if option == "--base-url" and ("@" in parts.netloc or parts.query):
        raise FactError(
            "--base-url has a password or a query. Leave that out, and put the key in the "
            f"environment variable {KEY_VARIABLE}."
        )


def _key_for(base_url: str, variable: str | None) -> str:
    """Return the key for a server, or an empty string if there is none.

    The usual variable may be set for another service, so it never crosses a network unencrypted.
    """
    address = urlsplit(base_url)
    if variable is None and address.scheme == "http" and address.hostname not in _THIS_MACHINE:
        return ""
    key = os.environ.get(variable or KEY_VARIABLE, "").strip()
    if variable and not key:  # The name is not shown, as the user may have given the key itself.
        raise FactError(
            "The environment variable that --key-variable names is not set. Set it to the key, "
            "and give its name without a dollar sign."
        )
    if not (key.isascii() and key.isprintable()):
        raise FactError("The key has a character that no key has. Copy it again.")
    return key


def _client(
    base_url: str, key: str, retries: int, timeout: float, proxy: str | None
) -> openai.OpenAI:
    if proxy is not None:
        _check_address(proxy, "--proxy")
    # A redirect, or a proxy from the environment, would take the sentences to another host.
    connection = openai.DefaultHttpxClient(follow_redirects=False, trust_env=False, proxy=proxy)
    return openai.OpenAI(
        base_url=base_url,
        api_key=key or "none",
        max_retries=retries,
        timeout=openai.Timeout(timeout, connect=min(timeout, 10)),
        http_client=connection,
    )


@contextmanager
def _lock_of(out: str | Path) -> Iterator[None]:
    """Keep other runs away from an output file, since two runs would pay for each answer twice."""
    path = Path(out).resolve()
    lock = filelock.FileLock(path.with_name(f".{path.name[:100]}.lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise FactError(
            f"{out}: Another `ask` is writing this file. Wait for it to end, or stop it."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes the file only when the lock is released.
            os.unlink(lock.lock_file)
        lock.release()


def _progress_bar(done: int, total: int, is_shown: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else 5  # A log gets fewer lines than a terminal.
    return tqdm(
        initial=done, total=total, unit=" requests", mininterval=seconds, disable=not is_shown
    )


def _read_requests(source: str | Path | Iterable[Mapping[str, Any]]) -> dict[str, _Request]:
    """Return every request by its id, so that a faulty one is found before any is paid for."""
    lines: Iterable[tuple[int, Mapping[str, Any]]]
    if isinstance(source, str | Path):
        name = name_of(source)
        lines = json_objects(iter_lines(source), name)
    else:
        name, lines = "The list", enumerate(items_of(source), 1)
    requests: dict[str, _Request] = {}
    for number, fields in lines:
        try:
            request = msgspec.convert(fields, _Request)
            body = msgspec.convert(request.body, _CheckedBody)
            json.dumps(request.body, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            problem = f"This is not a chat request ({error}). Write it with `fact-eval prompt`."
            raise at_line(name, number, problem) from None
        if body.stream or not body.messages:
            problem = 'The request has "stream" or no "messages". Write it with `fact-eval prompt`.'
            raise at_line(name, number, problem)
        if requests.setdefault(request.custom_id, request) is not request:
            problem = f"The id {shown(request.custom_id)} occurs twice. Give each its own id."
            raise at_line(name, number, problem)
    if not requests:
        raise FactError(f"{name}: There are no requests. Write them with `fact-eval prompt`.")
    return requests


def _earlier_lines(out: str | Path) -> list[_Line]:
    """Return the lines of earlier runs, without a last line that a killed run left half written."""
    if not os.path.exists(out):
        return []
    written = Path(out).read_bytes().split(b"\n")
    lines = []
    for number, text in enumerate(written, 1):
        line = None
        with suppress(ValueError, RecursionError):
            line = json.loads(text)
        is_half_written = line is None and number == len(written) and text.startswith(b"{")
        if isinstance(line, dict) and is_batch_output(line) and "request_hash" in line:
            lines.append(line)
        elif text.strip() and not is_half_written:
            problem = "`ask` did not write this line, so it cannot resume. Name another --out file."
            raise at_line(out, number, problem)
    return lines


def _check_same_requests(
    answered: Sequence[_Line], requests: Mapping[str, _Request], out: str | Path
) -> None:
    changed = []
    for line in answered:
        request = requests.get(line["custom_id"])
        if request is None or request.hash != line["request_hash"]:
            changed.append(line["custom_id"])
    if changed:
        raise FactError(
            f"{out}: The requests have changed or are gone for {len(changed):,} of the answers in "
            f"this file, such as {shown(changed[0])}. Name another --out file, or use the earlier "
            "requests."
        )


def _pending(
    requests: Mapping[str, _Request], earlier: Sequence[_Line], answered: Sequence[_Line]
) -> list[_Request]:
    """Return the requests to send. Those that failed come last, so they hold up no others."""
    tried = {line["custom_id"] for line in earlier}
    done = {line["custom_id"] for line in answered}
    pending = [request for id, request in requests.items() if id not in done]
    return sorted(pending, key=lambda request: request.custom_id in tried)


class _Sender:
    """Sends requests from several threads, and writes each reply before it takes the next."""

    def __init__(self, client: openai.OpenAI, key: str, stream: TextIO, bar: "tqdm[Any]") -> None:
        self.lines: list[_Line] = []
        self.why_stopped: str | None = None
        self._client = client
        self._key = key
        self._stream = stream
        self._bar = bar
        self._tokens = 0
        self._outages_in_a_row = 0
        self._writing = threading.Lock()
        self._stopping = threading.Event()

    def send_all(self, requests: Sequence[_Request], concurrency: int) -> None:
        """Send the requests. After Ctrl-C, wait for those that are already being paid for."""
        # Unlike concurrent.futures, this pool lets the program end at a second Ctrl-C.
        with ThreadPool(concurrency) as pool:
            work = pool.map_async(self._send_and_write, requests, chunksize=1)
            try:
                while not work.ready():
                    work.wait(0.2)  # On Windows, Ctrl-C does not end a wait without a limit.
            except KeyboardInterrupt:
                self._stopping.set()
                self._bar.write(
                    "\nWaiting for the requests that were already sent. Press Ctrl-C again to "
                    "drop them. Run the same command to resume.",
                    file=sys.stderr,
                )
                while not work.ready():
                    work.wait(0.2)
                raise
            work.get()

    def _send_and_write(self, request: _Request) -> None:
        if self._stopping.is_set():
            return
        try:
            line = self._send(request)
            with self._writing:
                self._stream.write(json.dumps(line) + "\n")
                self._stream.flush()
                self._count(line)
        except Exception:
            self._stopping.set()  # If the disk is full, further answers would be paid for and lost.
            raise

    def _send(self, request: _Request) -> _Line:
        line: _Line = {
            "id": f"ask-{os.urandom(8).hex()}",
            "custom_id": request.custom_id,
            "response": None,
            "error": None,
            "request_hash": request.hash,
            "setting": request.setting,
        }
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=request.body["model"], messages=[], extra_body=request.body
            ).http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            message = self._without_key(f"{error.message} {error.__cause__ or ''}")
            return line | {"error": {"code": "no_response", "message": message}}
        try:
            body = response.json()
        except (ValueError, RecursionError):
            body = response.text
        safe_body = self._without_key(body)
        if len(self._key) < _SHORTEST_REAL_KEY and isinstance(body, dict) and "choices" in body:
            safe_body["choices"] = body["choices"]
        line["response"] = {
            "status_code": response.status_code,
            "request_id": self._without_key(response.headers.get("x-request-id", "")),
            "body": safe_body,
        }
        return line

    def _without_key(self, value: Any) -> Any:
        """Return a JSON value with the key hidden. Servers repeat it in their errors."""
        if isinstance(value, dict):
            return {name: self._without_key(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._without_key(inner) for inner in value]
        if isinstance(value, str) and self._key:
            return value.replace(self._key, "[key]")
        return value

    def _count(self, line: _Line) -> None:
        self.lines.append(line)
        self._tokens += sum(_tokens_of([line]).values())
        self._bar.set_postfix_str(f"{self._tokens:,} tokens", refresh=False)
        self._bar.update()
        status = line["response"]["status_code"] if line["response"] else None
        is_outage = status is None or status == 429 or status >= 500
        self._outages_in_a_row = self._outages_in_a_row + 1 if is_outage else 0
        advice = self._advice_to_stop(status)
        if advice and not self.why_stopped:
            reason = str(reply_of(line).reason).rstrip(".")
            self.why_stopped = f"The request {shown(line['custom_id'])} failed ({reason}). {advice}"
            self._stopping.set()

    def _advice_to_stop(self, status: int | None) -> str | None:
        """Return what the user should do, if the other requests would fail in the same way."""
        if status == 401:
            return f"Put the key in {KEY_VARIABLE}, or name its variable with --key-variable."
        if status == 404:
            return "Check the name of the model, and --base-url, which usually ends in /v1."
        if status is not None and 300 <= status < 400:
            return "A redirect is never followed, so give the final address as --base-url."
        if status is None and len(self.lines) == 1:
            return "Check --base-url and --timeout, and that the server is running."
        if self._outages_in_a_row >= _MOST_OUTAGES_IN_A_ROW:
            return "Wait for the server or lower --concurrency, and run the same command to resume."
        return None


def _tokens_of(lines: Iterable[_Line]) -> dict[str, int]:
    tokens = {"prompt": 0, "completion": 0}
    for line in lines:
        for kind in tokens:
            with suppress(KeyError, TypeError):  # A failure has no usage, and some servers omit it.
                tokens[kind] += line["response"]["body"]["usage"][f"{kind}_tokens"]
    return tokens


def _summary(total: int, earlier: Sequence[_Line], new: Sequence[_Line]) -> dict[str, Any]:
    lines = [*earlier, *new]
    incomplete = []
    for line in sorted(lines, key=lambda line: line["custom_id"]):
        reply = reply_of(line)
        if reply.kind != "answered":
            incomplete.append({"id": line["custom_id"], "kind": reply.kind, "reason": reply.reason})
    return {
        "requests": total,
        "sent": len(new),
        "tokens": {"run": _tokens_of(new), "file": _tokens_of(lines)},
        "incomplete": incomplete,
    }
