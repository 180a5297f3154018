"""The output files of services that run a model: OpenAI's batches, and lm-evaluation-harness.

A batch service returns only an id and the model's reply. So a request of `fact-eval prompt` states
its setting, such as `{"heads": "gold"}`, and has the model repeat whatever would change a figure.
`fact-eval ask` also copies the setting from each request to its line of output.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from fact_eval.files import Lines
from fact_eval.files.jsonl import answer_at, json_objects, value_at
from fact_eval.files.values import MAX_OUTPUT_CHARACTERS, read_id, read_output
from fact_eval.problems import FactError, faults_at, shown
from fact_eval.projections import PROJECTIONS
from fact_eval.records import PredictionNotes, Record, with_notes

#: A line with one of these fields is about a sentence, and is not itself an answer.
SERVICE_KEYS = frozenset({"custom_id", "filtered_resps", "resps"})

_SETTING_VALUES = {"format": "json", "heads": "gold", "projection": "|".join(PROJECTIONS)}
_SETTING_PATTERNS = {
    name: re.compile(rf'"{name}"\s*:\s*"({values})"') for name, values in _SETTING_VALUES.items()
}
_LONGEST_REASON = 300


class BatchReply(NamedTuple):
    """What came of one request."""

    kind: Literal["answered", "cut_off", "refused", "failed"]
    answer: str = ""
    #: Why the request failed or was refused.
    reason: str | None = None


def setting_in(text: str) -> dict[str, str]:
    """Return the parts of a setting that a prompt or an answer states. It need not be JSON."""
    matches = {name: pattern.search(text) for name, pattern in _SETTING_PATTERNS.items()}
    return {name: match[1] for name, match in matches.items() if match}


def is_batch_output(fields: Mapping[str, Any]) -> bool:
    """Return whether a line is one of a batch's output file, or of its file of errors."""
    if "custom_id" not in fields:
        return False
    response = fields.get("response")
    if isinstance(response, dict):
        return "body" in response or "status_code" in response
    return response is None and bool(fields.get("error"))


def read_batch_output(lines: Lines, name: str, field: str | None = None) -> Iterator[Record]:
    """Yield a prediction for each request. A request that failed may have been answered later."""
    replies: dict[str, BatchReply] = {}
    setting: dict[str, str] = {}
    for number, fields in json_objects(lines, name):
        with faults_at(f"{name}, line {number}"):
            if not is_batch_output(fields):
                raise FactError('The line has no "custom_id" with a "response". Remove it.')
            id, reply = read_id(fields["custom_id"], "custom_id"), reply_of(fields, field)
            if id not in replies or replies[id].kind == "failed":
                replies[id] = reply
            elif reply.kind != "failed":
                raise FactError(
                    f"The request {shown(id)} was answered twice. Keep one of the answers."
                )
            stated = setting_in(json.dumps(fields.get("setting"))) or setting_in(reply.answer)
            _add_setting(setting, stated)
    for id, reply in replies.items():
        record = Record(
            id,
            "",
            projection=setting.get("projection", "chains"),
            output=reply.answer,
            format=setting.get("format"),
            states_chains=setting.get("projection") == "chains",
        )
        notes = PredictionNotes(
            gold_heads="heads" in setting,
            truncated=reply.kind == "cut_off",
            refusal=reply.reason,
            request_failed=reply.kind == "failed",
        )
        yield with_notes(record, notes)


def _add_setting(setting: dict[str, str], stated: Mapping[str, str]) -> None:
    for name, value in stated.items():
        if setting.setdefault(name, value) != value:
            raise FactError(
                f"This answer has the {name} {value}, and an earlier one has {setting[name]}. "
                "Keep the answers to each file of requests in a file of their own."
            )


def reply_of(fields: Mapping[str, Any], field: str | None = None) -> BatchReply:
    """Return what one line of a batch's output says. `field` is where the answer is, if given."""
    response = fields.get("response") or {}
    body, status = response.get("body"), response.get("status_code", 200)
    error = fields.get("error") or value_at(body, "error")
    is_success = status in (200, "200")
    if error or not is_success:
        start = "" if is_success else f"HTTP {status}: "
        return BatchReply("failed", reason=_one_line(start + _error_text(error or body)))

    choice = value_at(body, "choices.0")
    ending = value_at(choice, "finish_reason")
    refusal = value_at(choice, "message.refusal")
    if ending in ("error", "abort"):
        return BatchReply("failed", reason="The server gave up during the answer.")
    if refusal or ending == "content_filter":
        return BatchReply("refused", reason=_one_line(refusal or "A content filter stopped it."))
    if not field and not isinstance(choice, dict):
        return BatchReply("failed", reason="The response is not a chat completion.")

    answer = answer_at(fields, field) if field else _usual_answer(choice)
    text = answer if isinstance(answer, str) else read_output(answer)
    text = text.encode(errors="replace").decode()  # A token limit can cut a character in two.
    if len(text) > MAX_OUTPUT_CHARACTERS:
        text = text.rpartition("</think>")[-1]
    is_cut_off = ending == "length" or value_at(body, "status") == "incomplete"
    if is_cut_off or len(text) > MAX_OUTPUT_CHARACTERS:
        return BatchReply("cut_off", text[:MAX_OUTPUT_CHARACTERS])
    # An empty string is a valid answer in the tuple formats, but not in JSON.
    is_json = value_at(fields, "setting.format") == "json"
    if answer is None or (is_json and not text.strip()):
        return BatchReply("refused", reason="The reply has no text.")
    return BatchReply("answered", text)


def _usual_answer(choice: dict[str, Any]) -> Any:
    content = value_at(choice, "message.content")
    if isinstance(content, list):  # Some servers give the answer in parts.
        return "".join(str(value_at(part, "text") or "") for part in content)
    return choice.get("text") if content is None else content


def _error_text(error: object) -> str:
    for path in ("message", "error.message", "detail", "code"):
        if isinstance(error, dict) and value_at(error, path):
            return str(value_at(error, path))
    return str(error or "The server gave no reason.")


def _one_line(reason: object) -> str:
    return " ".join(str(reason).split())[:_LONGEST_REASON].encode(errors="replace").decode()


def is_harness_sample(names: Iterable[str]) -> bool:
    """Return whether a line with these fields is a sample that lm-evaluation-harness logged."""
    return "doc_id" in names and ("filtered_resps" in names or "resps" in names)


def harness_prediction(fields: Mapping[str, Any], field: str) -> dict[str, Any]:
    """Return a sample's answer as `output`, with the `id` and the `text` that its document has.

    The rest of the document is left out, because it holds the gold answer.
    """
    answer = answer_at(fields, field)
    # The harness keeps the one string that a model wrote in one list or in two.
    while isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], list | str):
        answer = answer[0]
    prediction = {"output": answer}
    for name, path in (("id", "doc.id"), ("id", "doc.custom_id"), ("text", "doc.text")):
        if value_at(fields, path) is not None:
            prediction[name] = value_at(fields, path)
    return prediction
