"""Requests to a language model, and the output files of the services that answer them."""

import json
import random

import pytest
from msgspec.structs import replace

from fact_eval import (
    PROJECTIONS,
    Attitude,
    FactError,
    Record,
    compare,
    comparison_table,
    errors,
    mention_at,
    narrow,
    prompt,
    score,
    word_spans,
    write_records,
)
from tests.fact_eval_tests.samples import record, run, wu

GOLD = [
    wu(),
    record(
        "Ana denied that prices rose in the north.",
        ("denied", "CT+"),
        ("rose", "UU"),
        ("Ana", "rose", "CT-"),
        id="2",
    ),
    record("It fell.", ("fell", "CT+"), id="3"),
]
TRAIN = [record(f"Ship {n} sank.", ("sank", "CT+"), id=f"t{n}") for n in range(20)]


def completion(content, ending="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return {"choices": [choice | {"finish_reason": ending}], "usage": usage}


def batch_line(id, content, ending="stop", **message):
    response = {"status_code": 200, "body": completion(content, ending, **message)}
    return {"id": f"batch_req_{id}", "custom_id": id, "response": response, "error": None}


def right_answer(sentence, **options):
    """Return the answer that a prompt shows when the sentence is its example."""
    other = replace(GOLD[2], text="Nothing fell apart here.", attitudes=())
    (request,) = prompt([other], "m", examples=[sentence], shots=1, **options)
    return request["body"]["messages"][-2]["content"]


def right_lines(**options):
    return [batch_line(each.id, right_answer(each, **options)) for each in GOLD]


def saved(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def last_message(request):
    return request["body"]["messages"][-1]["content"]


def test_the_command_prints_a_batch_request_for_each_sentence(tmp_path):
    write_records(GOLD, tmp_path / "gold.jsonl")
    options = ["--max-tokens", 9, "--temperature", 0, "--set", "top_p=0.5", "--set", "user=x"]
    printed = run("prompt", tmp_path / "gold.jsonl", "--model", "m", *options).stdout
    requests = list(map(json.loads, printed.splitlines()))
    parameters = {"max_completion_tokens": 9, "temperature": 0, "top_p": 0.5, "user": "x"}
    assert requests == prompt(GOLD, "m", parameters=parameters)
    for request, sentence in zip(requests, GOLD, strict=True):
        assert list(request) == ["custom_id", "method", "url", "body"]
        assert (request["custom_id"], request["url"]) == (sentence.id, "/v1/chat/completions")
        assert last_message(request) == f"Sentence: {sentence.text}"
    refused = run(
        "prompt", tmp_path / "gold.jsonl", "--model", "m", "--out", tmp_path / "gold.jsonl"
    )
    assert "also an input" in refused.stderr


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_an_answer_in_the_asked_form_fits_the_strict_schema_and_scores_1(projection):
    body = prompt(GOLD, "m", projection=projection)[0]["body"]
    schema = body["response_format"]["json_schema"]["schema"]
    item_schema = schema["properties"]["attitudes"]["items"]
    answer = json.loads(right_answer(GOLD[0], projection=projection))
    for part, value in ((schema, answer), (item_schema, answer["attitudes"][0])):
        assert list(value) == part["required"] == list(part["properties"])
        assert part["additionalProperties"] is False
    assert ("PR-" in body["messages"][0]["content"]) == (projection != "opinion")
    gold = [narrow(each, projection) for each in GOLD]
    result = score(gold, right_lines(projection=projection), match="span")
    groups = [result[name] for name in ("full", "author", "triplet", "source_target")]
    assert {group["f1"] for group in groups if group} == {1}


def test_an_answer_can_name_any_occurrence_of_a_repeated_word():
    chance = random.Random(1)
    gold = []
    for number in range(60):
        words = chance.choices(["a", "b", "a#2", "#", "GEN", "2", "é"], k=8)
        text = " ".join(words)
        mentions = [mention_at(text, *span) for span in word_spans(text)]
        attitudes = [
            Attitude(tuple(chance.sample(mentions, chance.randrange(3))), target, "PR-")
            for target in chance.sample(mentions, 3)
        ]
        gold.append(Record(str(number), text, tuple(attitudes)))
    lines = [batch_line(each.id, right_answer(each)) for each in gold]
    assert score(gold, lines, match="span")["raw"]["full"]["f1"] == 1


@pytest.mark.parametrize("projection", ["chains", "author", "source-target"])
@pytest.mark.parametrize("targets", [None, "gold"])
def test_requests_do_not_depend_on_gold_labels_or_sources(projection, targets):
    def changed(sentence):
        own = [replace(each, label="PR-") for each in sentence.attitudes if not each.source]
        return replace(sentence, attitudes=tuple(reversed(own)), extra={"answer": "secret"})

    options = {"projection": projection, "targets": targets, "examples": TRAIN}
    assert prompt(GOLD, "m", **options) == prompt(map(changed, GOLD), "m", **options)


def test_examples_are_seeded_and_never_a_gold_sentence_in_any_spelling():
    first, again, other = (prompt(GOLD, "m", examples=TRAIN, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first[0]["body"]["messages"]) == 1 + 2 * 5 + 1
    texts = [
        "IT  FELL .",
        "Michael Wu sold the houses and said he ’d double his money",
        "-LRB- It fell -RRB-",
        "On Monday, Ana denied that prices rose in the north. She left.",
        "Ana denied that prices rose",
    ]
    train = [*(record(text, id=text) for text in texts), TRAIN[0], replace(TRAIN[0], id="twin")]
    assert "Ship" in prompt(GOLD, "m", examples=train, shots=1)[0]["body"]["messages"][1]["content"]
    with pytest.raises(FactError, match="only 1 distinct"):
        prompt(GOLD, "m", examples=train, shots=2)


def test_a_template_is_the_whole_prompt_and_a_sentence_stays_text(tmp_path):
    (tmp_path / "t").write_text('Label {"a": 1}: {{ text }} {{ targets }}\n')
    gold = [record("He {{ 7 * 7 }} <left> & left.", ("left", "CT+"))]
    (request,) = prompt(gold, "m", template=tmp_path / "t", targets="gold", schema=False)
    assert last_message(request) == f'Label {{"a": 1}}: {gold[0].text} ["left#1"]'
    assert "response_format" not in request["body"]


@pytest.mark.parametrize(
    ("template", "targets", "message"),
    [
        ("{{ text }} {{ attitudes }}", None, "'attitudes' is unknown"),
        ("{text}", None, "does not show the sentence"),
        ("{{ text }}", "gold", "does not show the targets"),
        ("{{ text }} {{ targets }}", None, "'targets' is undefined"),
        ("x\n{{ text ", None, "line 2: This is not valid Jinja"),
        ("It fell. => fell true\n{{ text }}", None, "holds the gold sentence '3'"),
        ("ana denied that prices rose in the North\n{{ text }}", None, "gold sentence '2'"),
    ],
)
def test_a_template_that_could_mislead_is_refused(tmp_path, template, targets, message):
    (tmp_path / "t").write_text(template)
    with pytest.raises(FactError, match=message):
        prompt(GOLD, "m", template=tmp_path / "t", targets=targets)


def test_only_targets_that_come_from_gold_put_the_result_on_gold_heads():
    def says_gold(targets):
        schema = prompt(GOLD, "m", targets=targets)[0]["body"]["response_format"]["json_schema"]
        return "heads" in schema["schema"]["required"]

    system = [*GOLD[:2], record("It fell.", ("It", "UU"), id="3")]
    assert says_gold("gold")
    assert says_gold(GOLD)
    assert says_gold([narrow(each, "author") for each in GOLD])
    assert says_gold([replace(each, extra={"gold_heads": True}) for each in system])
    assert not says_gold(system)
    partly_labelled = [replace(each, exhaustive=False) for each in GOLD]
    assert last_message(prompt(partly_labelled, "m", targets=system)[2]).endswith('["It"]')
    with pytest.raises(FactError, match="no prediction for the gold sentence '3'"):
        prompt(GOLD, "m", targets=system[:2])

    lines = right_lines(targets="gold")
    answer = json.loads(right_answer(GOLD[2], targets="gold"))
    answer["attitudes"].append({"source": [], "target": "It", "label": "UU"})
    lines[2] = batch_line("3", json.dumps(answer))
    assert score(GOLD, lines) == score(GOLD, lines, gold_heads=True)
    assert "heads:gold" in score(GOLD, lines)["signature"]
    assert "heads:predicted" in score(GOLD, right_lines())["signature"]


FAILURES = [
    {"response": None, "error": {"code": "batch_expired", "message": "Too late."}},
    {"response": {"status_code": 429, "body": {"error": {"message": "Too late."}}}, "error": None},
    {"response": {"status_code": 400, "body": None}, "error": "Too late."},
    {"response": {"status_code": 400, "body": None}, "error": {"error": {"message": "Too late."}}},
    {"response": {"status_code": 200, "body": {"error": {"message": "Too late."}}}},
]


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_request_is_scored_only_on_request_or_once_it_is_answered(failure):
    lines = [{"custom_id": "3", **failure}, *reversed(right_lines()[:2])]
    with pytest.raises(FactError, match=r"failed: 1 \('3'\).*Too late"):
        score(GOLD, lines)
    result = score(GOLD, lines, missing="empty")
    assert result["counts"]["failed"] == 1
    assert result["signature"].endswith("missing:empty|failed:1")
    for merged in ([*lines, right_lines()[2]], [right_lines()[2], *lines]):
        assert score(GOLD, merged) == score(GOLD, right_lines())


def test_refused_and_cut_off_answers_are_named_by_every_command(tmp_path):
    lines = [
        batch_line("1", right_answer(GOLD[0])[:-20], "length"),
        batch_line("2", None, refusal="I cannot."),
        batch_line("3", '{"attitudes": [{"sou\ud83d', "length"),
    ]
    gold, out = tmp_path / "gold.jsonl", saved(tmp_path / "out.jsonl", lines)
    write_records(GOLD, gold)
    right = saved(tmp_path / "right.jsonl", right_lines())
    for command in (
        ["score", gold, out],
        ["score", gold, out, "--field", "response.body.choices.0.message.content"],
        ["errors", gold, out],
        ["errors", gold, right, out],
        ["compare", gold, right, out, "--resamples", 10],
    ):
        printed = run(*command).stdout
        assert "cut off: 2 ('1' and '3')" in printed
        assert "refused: 1 ('2'), the first with the reason 'I cannot.'" in printed
        assert "|cut-off:" in printed
    assert errors(GOLD, lines)["correct"] == 3
    table = comparison_table(compare(GOLD, {"llm": lines}, resamples=10), "latex")
    assert "answers that were cut off (2)" in table


def test_a_runaway_answer_counts_as_cut_off_and_a_long_thought_does_not():
    thought = f"<think>{'hm ' * 20_000}</think>{right_answer(GOLD[1])}"
    lines = [right_lines()[0], batch_line("2", thought), batch_line("3", "a " * 30_000)]
    assert score(GOLD, lines)["incomplete"] == [{"id": "3", "kind": "cut_off", "reason": None}]


def test_files_that_cannot_be_one_systems_answers_are_refused():
    with pytest.raises(FactError, match="line 4: The request '1' was answered twice"):
        score(GOLD, right_lines() * 2)
    with pytest.raises(FactError, match="These are requests"):
        score(GOLD, prompt(GOLD, "m"))
    mixed = [right_lines(projection="author")[0], *right_lines(projection="source-target")[1:]]
    with pytest.raises(FactError, match="has the projection source-target"):
        score(GOLD, mixed)


@pytest.mark.parametrize("field", ["filtered_resps", "filtered_resps.0", "resps", "resps.0.0"])
@pytest.mark.parametrize("key", ["id", "text"])
def test_harness_samples_pair_by_their_document_and_not_by_their_number(field, key):
    samples = []
    for number, sentence in enumerate(reversed(GOLD)):
        answer = "[]" if sentence.id == "3" else right_answer(sentence)
        sample = {"doc_id": number, "doc": {key: getattr(sentence, key)}}
        sample |= {"target": right_answer(sentence), "resps": [[answer]]}
        samples.append(sample | {"filtered_resps": [answer], "filter": "none"})
    assert score(GOLD, samples, field=field)["full"]["recall"] == 7 / 8
    with pytest.raises(FactError, match="--field filtered_resps"):
        score(GOLD, samples)
