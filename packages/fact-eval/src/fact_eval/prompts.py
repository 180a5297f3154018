"""Write the requests that ask a language model for the attitudes of each sentence.

A request is a line of OpenAI's batch format. Of a gold sentence it holds only the id, the text
and, if the user asks for that, the targets.
"""

import json
import random
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from fact_eval.answers.parsing import numbered_mention
from fact_eval.files import at_line, read_text
from fact_eval.inputs import Source, gold_records
from fact_eval.labels import LABELS, MEANINGS, label_of
from fact_eval.mentions import in_sentence_order, position
from fact_eval.options import SEED, SHOTS, Options
from fact_eval.problems import FactError, listing, shown
from fact_eval.projections import coverage_of, narrow, narrower_projections
from fact_eval.records import AUTHOR, Attitude, Record, bare_mention, notes_of
from fact_eval.scoring.pairs import first_of, pairs_of
from fact_eval.scoring.reading import placed_attitudes, read_answer

_URL = "/v1/chat/completions"

_JINJA = SandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True)
_INSTRUCTIONS = """\
You annotate event factuality. Report how the sentence presents each event, whatever you know to \
be true. Each thing that you report is an attitude: one source's view of one target.

A target is the head word of an event or state: the main verb of a clause, the head of the \
predicate after a copula, or a noun for a particular happening. Auxiliaries and modals are not \
targets.
{% if has_targets %}
The targets are listed after the sentence. Report on those only, and write them as they are listed.
{% endif %}

{% if coverage.sources %}
A word of speech, belief, knowledge, perception, desire or intention brings in its holder as a \
source, and so does "according to". That source has a view only of the targets within what is \
said, believed or wanted. Name a source by the head word of its phrase: a surname, a common noun, \
or the pronoun as it stands. Write GEN for a holder that is only implied, and DUMMY for the \
speaker of a quotation whom the sentence does not name.
{% endif %}
{% if coverage.chains %}
Give the author's attitude to every target, with [] as its source. Give every other source as a \
chain, outermost first: if A says that B believes something, B's view has the source ["A", "B"]. \
A target has an attitude at each level, from the author down to its innermost source.
{% elif projection == "opinion" %}
Give each holder of an opinion with the target of that opinion. Write AUTHOR for the writer.
{% elif coverage.sources %}
Give only the attitudes of sources other than the author. Where one source reports the view of \
another, name only the innermost source.
{% elif projection == "legacy-2017" %}
Give one attitude for each target. Use the view of a source in the sentence that takes a stand on \
it, or the author's view if there is no such source.
{% else %}
Give only the author's attitude to each target.
{% endif %}
{% if coverage.labels %}

The label says how the event is presented:
{% for label, meaning in labels.items() %}
{{ label }}: {{ meaning }}
{% endfor %}
PR+ and PR- also cover what is only possible. UU covers conditions, questions, wishes, plans and \
orders, and whatever a source merely passes on from another. Tense does not matter.
{% endif %}

Copy each word exactly from the sentence. If the same word stands there more than once, add # and \
the number of the occurrence that you mean, counted from 1, as in said#2.

Answer with one JSON object in this form, and nothing else. The list may be empty.
{{ form }}"""
_QUESTION = """\
Sentence: {{ text }}{% if targets is defined %}

Targets: {{ targets }}{% endif %}"""
_TEMPLATE_VARIABLES = ("text", "targets", "instructions")
#: Whatever is no letter or digit, and the Penn Treebank's names for brackets, such as -LRB-.
_NOT_SPELLING = re.compile(r"-[lr][rsc]b-|[\W_]")
#: A sentence with fewer letters than this may stand inside another text by chance.
_DISTINCTIVE_LETTERS = 20


class _TargetList(list[str]):
    """The targets of a sentence. A template can loop over them, or print them as JSON."""

    def __str__(self) -> str:
        return json.dumps(self, ensure_ascii=False)


@dataclass(frozen=True)
class _AnswerForm:
    """The JSON object that the model is asked for."""

    projection: str
    #: The parts of the setting that the answer repeats. See `fact_eval.files.batch`.
    repeated: dict[str, str]

    def _item(
        self, chain: object, innermost: object, target: object, label: object
    ) -> dict[str, Any]:
        """Return those of an attitude's fields that the projection asks for."""
        coverage = coverage_of(self.projection)
        item = {"source": chain if coverage.chains else innermost} if coverage.sources else {}
        item["target"] = target
        if coverage.labels:
            item["label"] = label
        return item

    def written(self, attitudes: Iterable[tuple[list[str], str, str | None]]) -> str:
        """Return the answer that gives each of these chains, targets and labels."""
        items = [
            self._item(chain, chain[-1] if chain else AUTHOR, target, label)
            for chain, target, label in attitudes
        ]
        return json.dumps({**self.repeated, "attitudes": items}, ensure_ascii=False)

    def response_format(self) -> dict[str, Any]:
        """Return the schema of the answer, in the form that structured outputs take."""
        word = {"type": "string"}
        label = {"type": "string", "enum": list(LABELS)}
        item = self._item({"type": "array", "items": word}, word, word, label)
        fixed = {name: {"type": "string", "enum": [value]} for name, value in self.repeated.items()}
        attitudes = {"type": "array", "items": _strict_object(item)}
        schema = _strict_object({**fixed, "attitudes": attitudes})
        return {
            "type": "json_schema",
            "json_schema": {"name": "attitudes", "strict": True, "schema": schema},
        }


def _strict_object(properties: dict[str, Any]) -> dict[str, Any]:
    """Return an object's schema. Strict mode needs every field required, and no other allowed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def prompt(
    gold: Source,
    model: str,
    *,
    projection: str | None = None,
    targets: Source | None = None,
    examples: Source | None = None,
    shots: int | None = None,
    seed: int = SEED,
    template: str | Path | None = None,
    schema: bool = True,
    parameters: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Return a request for each gold sentence, as the lines that `fact-eval prompt` prints.

    `targets` is "gold", or another system's predictions. `shots` solved sentences are drawn from
    `examples`. `template` is the path of a Jinja template. `parameters`, such as `temperature`,
    are added to the body of each request.
    """
    sentences = list(gold_records(gold))
    own_projection = _projection_of(sentences)
    projection = projection or own_projection
    narrow(sentences[0], projection)  # This raises FactError if gold could not score the answers.
    given, on_gold_heads = _given_targets(sentences, targets, projection)
    repeated = {}
    if projection != own_projection:
        repeated["projection"] = projection
    if on_gold_heads:
        repeated["heads"] = "gold"
    form = _AnswerForm(projection, repeated)
    instructions = _JINJA.from_string(_INSTRUCTIONS).render(
        projection=projection,
        coverage=coverage_of(projection),
        labels=MEANINGS,
        has_targets=targets is not None,
        form=form.written([(["WORD"], "WORD", "LABEL")]),
    )
    question = _question_template(template, sentences, targets is not None)

    def user_message(record: Record, listed: _TargetList | None) -> dict[str, str]:
        variables: dict[str, Any] = {"text": record.text, "instructions": instructions}
        if targets is not None:
            variables["targets"] = listed
        try:
            return {"role": "user", "content": question.render(variables)}
        except Exception as error:  # A template is the user's own program.
            raise FactError(
                f"{template}: The template fails on sentence {shown(record.id)} ({error}). Mend it."
            ) from None

    opening = []
    if template is None:
        setting = _setting_line({"format": "json", "projection": projection, **repeated})
        opening.append({"role": "system", "content": f"{setting}\n\n{instructions}"})
    elif repeated:
        opening.append({"role": "system", "content": _setting_line(repeated)})
    for example in _drawn_examples(examples, sentences, shots, seed):
        opening.append(user_message(example, _gold_targets(example, projection)))
        opening.append({"role": "assistant", "content": _solution(example, form)})

    shared = {"response_format": form.response_format()} if schema else {}
    shared |= _checked_parameters(model, parameters or {})
    requests = []
    for sentence in sentences:
        messages = [*opening, user_message(sentence, given.get(sentence.id))]
        body = {"model": model, "messages": messages, **shared}
        requests.append({"custom_id": sentence.id, "method": "POST", "url": _URL, "body": body})
    return requests


def _setting_line(setting: Mapping[str, str]) -> str:
    return f"The setting of this task is {json.dumps(setting)}."


def _checked_parameters(model: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    if not model.strip():
        raise FactError("The model's name is empty. Give the name that the server knows it by.")
    for name in ("model", "messages", "stream"):
        if name in parameters:
            raise FactError(f"The parameter {name!r} cannot be set. Leave it out.")
    return dict(parameters)


def _projection_of(sentences: Sequence[Record]) -> str:
    """Return the projection of gold. Raise FactError if the sentences cannot form one batch."""
    if not sentences:
        raise FactError("The gold data has no sentences. Give a file that has some.")
    if len({sentence.id for sentence in sentences}) < len(sentences):
        raise FactError("Two gold sentences have the same id. Give each sentence its own id.")
    projections = sorted({sentence.projection for sentence in sentences})
    if len(projections) > 1:
        raise FactError(
            f"Gold mixes the projections {listing(projections)}. Give a file for each of them."
        )
    return projections[0]


def _given_targets(
    sentences: list[Record], targets: Source | None, projection: str
) -> tuple[dict[str, _TargetList], bool]:
    """Return the targets to list for each sentence's id, and whether they come from gold."""
    if targets is None:
        return {}, False
    if isinstance(targets, str) and targets == "gold":
        return {sentence.id: _gold_targets(sentence, projection) for sentence in sentences}, True
    options = Options()
    given = {}
    unanswered = []
    was_given_gold, is_copy_of_gold = False, True
    for pair in pairs_of(sentences, targets, options):
        sentence, record = pair.gold, pair.predicted
        if record is None or notes_of(record).request_failed:
            unanswered.append(sentence)
            continue
        # `pair.normalized` may hold only gold's targets, and so would give them away.
        _, reading, _ = read_answer(record, options)
        in_text = [each for each in reading.attitudes if each.target.start is not None]
        given[sentence.id] = _target_list(in_text, sentence.text)
        was_given_gold |= notes_of(record).gold_heads
        was_given_gold |= sentence.exhaustive and not record.exhaustive
        if record.projection in narrower_projections(sentence.projection):
            sentence = narrow(sentence, record.projection)
        is_copy_of_gold &= set(reading.attitudes) == set(sentence.attitudes)
    if unanswered:
        raise FactError(
            f"--targets has no prediction for the gold sentence {first_of(unanswered)}. "
            "Give predictions for every sentence."
        )
    return given, was_given_gold or is_copy_of_gold


def _gold_targets(record: Record, projection: str) -> _TargetList:
    # Without the author's targets, the list would give away which events have another source.
    if coverage_of(projection).author:
        record = narrow(record, projection)
    return _target_list(placed_attitudes(record.attitudes, record.text), record.text)


def _target_list(attitudes: Iterable[Attitude], text: str) -> _TargetList:
    """Return each target once and in sentence order, which says nothing of sources or labels."""
    mentions = dict.fromkeys(bare_mention(attitude.target) for attitude in attitudes)
    return _TargetList(numbered_mention(each, text) for each in sorted(mentions, key=position))


def _solution(example: Record, form: _AnswerForm) -> str:
    text = example.text
    attitudes = placed_attitudes(narrow(example, form.projection).attitudes, text)
    items = []
    for attitude in in_sentence_order(attitudes):
        label = label_of(attitude)
        if label is None and coverage_of(form.projection).labels:
            raise FactError(
                f"The example {shown(example.id)} has an attitude with no label. "
                "Give labelled sentences as examples."
            )
        chain = [numbered_mention(source, text) for source in attitude.source]
        items.append((chain, numbered_mention(attitude.target, text), label))
    return form.written(items)


def _drawn_examples(
    examples: Source | None, sentences: Sequence[Record], shots: int | None, seed: int
) -> list[Record]:
    """Return distinct examples, none of which is a gold sentence, holds one or is part of one."""
    if examples is None:
        if shots:
            raise FactError("--shots needs sentences to draw from. Name them with --examples.")
        return []
    wanted = SHOTS if shots is None else shots
    candidates = list(gold_records(examples))
    random.Random(seed).shuffle(candidates)
    taken = {_letters(sentence.text) for sentence in sentences}
    drawn: list[Record] = []
    for candidate in candidates:
        if len(drawn) >= wanted:
            break
        letters = _letters(candidate.text)
        if letters not in taken and not any(_overlap(letters, other) for other in taken):
            taken.add(letters)
            drawn.append(candidate)
    if len(drawn) < wanted:
        raise FactError(
            f"--examples has only {len(drawn):,} distinct sentences that are not in gold, and "
            f"{wanted:,} are needed. Give a training file with more, or lower --shots."
        )
    return drawn


def _letters(text: str) -> str:
    """Return a text's letters and digits, which tokenizing, case and accents leave unchanged."""
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFKD", text).casefold())


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return len(shorter) >= _DISTINCTIVE_LETTERS and shorter in longer


def _question_template(
    path: str | Path | None, sentences: Sequence[Record], has_targets: bool
) -> jinja2.Template:
    """Return the template of the user's message, after checking what it shows to the model."""
    if path is None:
        return _JINJA.from_string(_QUESTION)
    source = read_text(path)
    try:
        template = _JINJA.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        problem = f"This is not valid Jinja ({error.message}). Mend the template."
        raise at_line(path, error.lineno, problem) from None
    used = jinja2.meta.find_undeclared_variables(_JINJA.parse(source))
    unknown = sorted(used.difference(_TEMPLATE_VARIABLES))
    if unknown:
        raise FactError(
            f"{path}: The variable {unknown[0]!r} is unknown. "
            f"Use only {listing(_TEMPLATE_VARIABLES)}."
        )
    if "text" not in used:
        raise FactError(f"{path}: The template does not show the sentence. Add {{{{ text }}}}.")
    if has_targets and "targets" not in used:
        raise FactError(f"{path}: The template does not show the targets. Add {{{{ targets }}}}.")
    written = _letters(source)
    for sentence in sentences:
        letters = _letters(sentence.text)
        is_quoted = len(sentence.text.split()) > 1 and sentence.text in source
        is_retyped = len(letters) >= _DISTINCTIVE_LETTERS and letters in written
        if sentence.attitudes and (is_quoted or is_retyped):
            raise FactError(
                f"{path}: The template holds the gold sentence {first_of([sentence])}, and so may "
                "give its answer away. Use an example that is not in gold."
            )
    return template
