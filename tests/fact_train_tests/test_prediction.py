"""The `predict` command, on a tiny real model."""

import json
import pickle
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from datasets import Dataset
from filelock import FileLock

from fact_eval import FactError, attitude_rows, score, write_records
from fact_train import Predictor, read_sentences
from fact_train.cli import cli
from fact_train.harness.family import Refused
from fact_train.prediction import Job, iter_predictions, predict_files
from tests.toy import TOY

LINES = "".join(f"{record.text}\n" for record in TOY)
TOO_LONG = "rain " * 600 + "fell."


@pytest.fixture
def predict(memorized_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.txt").write_text(LINES)

    def predict(*arguments, input=None, run=memorized_run, status=0):
        words = ["predict", str(run), *arguments, "--precision", "fp32", "--device", "cpu"]
        result = CliRunner().invoke(cli, words, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return predict


def changed_run(run, folder, **settings):
    shutil.copytree(run, folder)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["config"] |= settings
    (folder / "run.json").write_text(json.dumps(manifest))
    return folder


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def rows(record):
    return [
        " > ".join(m["text"] for m in (*a["source"], a["target"])) + " " + a["label"]
        for a in record["attitudes"]
    ]


def summary(lines):
    return [(record["id"], rows(record)) for record in parsed(lines)]


def test_records_lines_and_standard_input_give_the_same_attitudes(predict, tmp_path):
    write_records(TOY, "gold.jsonl")
    expected = [rows(record) for record in parsed((tmp_path / "gold.jsonl").read_text())]
    for result in (predict("gold.jsonl"), predict("toy.txt"), predict("-", input=LINES)):
        assert [rows(record) for record in parsed(result.stdout)] == expected


JIANT = {"text": "The mill may shut .", "idx": 0, "file_idx": 41}
CONLL = "0\tWu\t_\n1\tsaid\t3.0\n2\tprices\t_\n3\trise\t0.0\n\n0\tThe\t_\n1\tyard\t_\n"


@pytest.mark.parametrize(
    "content", [json.dumps(JIANT | {"targets": [{"span1": [3, 4], "label": 1.0}]}), CONLL]
)
def test_gold_heads_of_a_corpus_file_score_against_it(predict, tmp_path, content):
    (tmp_path / "gold").write_text(content)
    predict("gold", "--gold-heads", "--out", "out.jsonl")
    assert score("gold", "out.jsonl")["mae"] is not None


def test_a_document_is_split_and_a_quotation_is_not_the_authors(predict, tmp_path):
    text = "Okafor sold\n  the yard.\n\n“The mill may shut. She has not left. The yard.”\n"
    (tmp_path / "news.txt").write_text(text, encoding="utf-8")
    records = parsed(predict("news.txt").stdout)
    assert rows(records[0]) == ["sold CT+"]
    assert rows(records[2]) == ["left UU", "DUMMY > left CT-"]
    assert records[2]["output"]  # the model's own, as it was shown the marks
    assert all(
        row.endswith("UU") or row.startswith("DUMMY") for r in records[1:] for row in rows(r)
    )
    for record in records:
        for target in (attitude["target"] for attitude in record["attitudes"]):
            assert (
                text[record["document_start"] :][target["start"] : target["end"]] == target["text"]
            )


def test_gold_heads_keep_their_offsets_in_a_quoted_sentence(predict):
    target = {"text": "left", "start": 14, "end": 18}
    record = {
        "text": "She has\n  not left.",
        "attitudes": [{"target": target}],
        "quoted": [[0, 19]],
    }
    (predicted,) = parsed(predict("-", "--gold-heads", input=json.dumps(record)).stdout)
    target["phrase"] = [0, 18]
    assert [attitude["target"] for attitude in predicted["attitudes"]] == [target, target]


def test_marks_written_as_entities_give_the_same_attitudes(predict):
    text = 'Wu said: "The yard. She has not left." "The mill may shut," Wu said.'
    escaped = parsed(predict(input=text.replace('"', "&quot;")).stdout)
    assert list(map(rows, escaped)) == list(map(rows, parsed(predict(input=text).stdout)))
    targets = [(r["text"], a["target"]) for r in escaped for a in r["attitudes"]]
    assert targets and all(text[t["start"] : t["end"]] == t["text"] for text, t in targets)


def test_a_prediction_says_if_the_run_was_trained_on_its_sentence(predict):
    result = predict(input=f"{TOY[0].text}\nNobody has seen this.\n")
    assert [record.get("trained_on") for record in parsed(result.stdout)] == [True, None]
    assert "1 that the run was trained on" in result.stderr


@pytest.fixture(scope="module")
def predictor(memorized_run):
    return Predictor.load(memorized_run, precision="fp32")


@pytest.mark.parametrize(
    ("sentences", "settings", "message"),
    [
        ({"body": ["The yard."]}, {}, 'no column "text"'),
        (["The yard.", float("nan")], {}, "Sentence 2 is a float"),
        ([{"body": "The yard."}], {}, 'no column "text"'),
        (["The yard."], {"gold_heads": True}, "lists no target"),
        (TOY, {"gold_heads": True, "decoding": "free"}, "needs grounded decoding"),
        (["The yard."], {"decoding": "fre"}, "Did you mean 'free'"),
        (["The yard."], {"min_confidence": 50}, "no probability"),
        (["The yard."], {"task": "opinion"}, r"Choose from: [^,]*\.$"),
    ],
)
def test_a_predictor_refuses_what_it_would_get_wrong(predictor, sentences, settings, message):
    with pytest.raises(FactError, match=message):
        predictor.predict(sentences, **settings)


@pytest.mark.parametrize("holder", [list, lambda texts: pd.DataFrame({"text": texts})])
def test_a_predictor_warns_of_several_sentences_in_one_text(predictor, caplog, holder):
    predictor.predict(holder(["The yard.", "The yard. The mill may shut."]))
    assert "Text 2 seems to hold several sentences" in caplog.text


def test_a_predictor_says_what_reads_a_text_file_or_a_folder(predictor, tmp_path):
    (tmp_path / "news.txt").write_text("The yard.\n")
    for path in (tmp_path, tmp_path / "news.txt"):
        with pytest.raises(FactError, match=r"use fact_train\.prediction\.Job"):
            predictor.predict(path)


def test_a_job_takes_the_paths_of_a_glob(memorized_run, tmp_path):
    (tmp_path / "news.txt").write_text("The yard.\n")
    job = Job(memorized_run, tmp_path.glob("*.txt"))
    assert [record.id for record in iter_predictions(job)] == ["news.txt:1"]


def test_a_predictor_pickles_as_its_run_and_settings(predictor):
    pickled = pickle.dumps(predictor)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).predict(TOY) == predictor.predict(TOY)


def test_shards_joined_are_the_whole(predict):
    shares = [predict("toy.txt", "--shard", f"{index}/3").stdout for index in (1, 2, 3)]
    assert all(shares) and summary("".join(shares)) == summary(predict("toy.txt").stdout)
    assert len(parsed(predict("--shard", "2/3", input=LINES).stdout)) == 2


def test_min_confidence_drops_attitudes_or_says_that_it_cannot(predict):
    def confidences(*options):
        records = parsed(predict("toy.txt", *options).stdout)
        return sorted(a["confidence"] for record in records for a in record["attitudes"])

    every = confidences()
    kept = confidences("--min-confidence", str(every[-1]))
    assert kept == [confidence for confidence in every if confidence == every[-1]] != every
    free = predict("toy.txt", "--min-confidence", "0.5", "--decoding", "free", status=1)
    assert "no confidence" in free.stderr


def test_a_refused_sentence_is_named_and_the_rest_are_written(predict, tmp_path, memorized_run):
    (tmp_path / "long.txt").write_text(f"The yard.\n{TOO_LONG}\n{'a' * 30_000}.\nThe yard.\n")
    result = predict("long.txt", status=1)
    assert [record["id"] for record in parsed(result.stdout)] == ["long.txt:1", "long.txt:4"]
    assert "long.txt:2" in result.stderr and "long.txt:3" in result.stderr
    predict("long.txt", "--rejected", "no.jsonl")
    predict("long.txt", "--out", "out.jsonl", status=1)
    rejected = parsed((tmp_path / "no.jsonl").read_text())
    assert rejected == parsed((tmp_path / "out.rejected.jsonl").read_text())
    assert rejected[0]["text"] == TOO_LONG and "limit" in rejected[0]["refusal"]
    with pytest.raises(Refused, match=r"long\.txt:2"):
        list(iter_predictions(Job(memorized_run, "long.txt")))


@pytest.mark.parametrize("gold", [{}, {"attitudes": []}])
@pytest.mark.parametrize("name", ["refusal", "truncated", "quoted", "output"])
def test_a_users_field_with_one_of_our_names_is_kept(predict, name, gold):
    line = json.dumps({"id": "1", "text": "The yard.", name: "no comment"} | gold)
    [record] = parsed(predict(input=line).stdout)
    assert record[f"input_{name}"] == "no comment" != record.get(name)


def test_a_truncated_output_is_named(predict, memorized_run, tmp_path):
    run = changed_run(memorized_run, tmp_path / "short", max_tokens=14)
    assert (
        "Truncated: The output for sentence stdin:1" in predict(input=TOY[2].text, run=run).stderr
    )


def test_shards_count_from_one(predict):
    assert "counts from 1" in predict("toy.txt", "--shard", "0/2", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tyo.txt"], "tyo.txt: There is no such file"),
        (["toy.txt", "bad.jsonl"], "bad.jsonl, line 2"),
        (["toy.txt", "--gold-heads"], "lists no target"),
        (["toy.txt", "--resume"], "needs --out"),
        (["toy.txt", "--out", "bad.jsonl"], "add --overwrite"),
        (["toy.txt", "--out", "bad.jsonl", "--resume"], "cannot resume"),
        (["toy.txt", "--rejected", "bad.jsonl"], "add --overwrite"),
        (["toy.txt", "--out", "./toy.txt", "--overwrite"], "also an input"),
        (["toy.txt", "--as", "documents", "--spacy-model", "en_nothing"], "no pipeline"),
    ],
)
def test_mistakes_show_before_the_model_loads(predict, memorized_run, tmp_path, arguments, message):
    (tmp_path / "hollow").mkdir()
    shutil.copy(memorized_run / "run.json", tmp_path / "hollow")
    (tmp_path / "bad.jsonl").write_text('{"text": "Wu left."}\n{"text": \n')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert message in predict(*arguments, run="hollow", status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.fixture
def killed(predict, tmp_path):
    """The whole output of a job, which is put back to where a kill in its fourth line left it."""
    (tmp_path / "toy.txt").write_text(f"{TOO_LONG}\n{LINES}{TOO_LONG}\n")
    predict("toy.txt", "--out", "out.jsonl", "--rejected", "no.jsonl")
    whole, work = (tmp_path / "out.jsonl").read_text(), tmp_path / "out.jsonl.unfinished"
    work.mkdir()
    (tmp_path / ".out.jsonl.job.json").rename(work / "job.json")
    (tmp_path / "no.jsonl").rename(work / "rejected.jsonl")
    (tmp_path / "out.jsonl").unlink()
    lines = whole.replace('"text"', '"kept": true, "text"', 1).splitlines(keepends=True)
    (work / "records.jsonl").write_text("".join(lines[:3]) + lines[3][:30])
    return whole


def test_a_killed_job_resumes_without_repeating_work(predict, killed, tmp_path):
    assert "is unfinished" in predict("toy.txt", "--out", "out.jsonl", status=1).stderr
    for _ in range(2):  # the second finds nothing left to do
        predict("toy.txt", "--out", "out.jsonl", "--rejected", "no.jsonl", "--resume")
        written = (tmp_path / "out.jsonl").read_text()
        assert summary(written) == summary(killed) and parsed(written)[0]["kept"]
        rejected = parsed((tmp_path / "no.jsonl").read_text())
        assert [record["id"] for record in rejected] == ["toy.txt:1", "toy.txt:9"]
    assert not (tmp_path / "out.jsonl.unfinished").exists()


def test_a_changed_job_does_not_resume(predict, killed, tmp_path, memorized_run):
    def complaint(*options, **run):
        return predict(
            "toy.txt", "--out", "out.jsonl", "--resume", *options, status=1, **run
        ).stderr

    assert "another decoding" in complaint("--decoding", "free")
    assert "another run" in complaint(run=changed_run(memorized_run, tmp_path / "other", seed=99))
    (tmp_path / "toy.txt").write_text(LINES)
    assert "another input" in complaint()
    predict("toy.txt", "--out", "out.jsonl", "--overwrite")
    assert "kept" not in (tmp_path / "out.jsonl").read_text()


def test_a_pipe_resumes_only_with_the_same_sentences(predict, tmp_path):
    predict("--out", "out.jsonl", input=LINES)
    other = predict("--out", "out.jsonl", "--resume", input="Wu left.\n" + LINES, status=1)
    assert "input differs at sentence stdin:1" in other.stderr
    predict("--out", "out.jsonl", "--resume", input=LINES + "Wu left.\n")
    assert len(parsed((tmp_path / "out.jsonl").read_text())) == len(TOY) + 1


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a limit on the size of files")
def test_a_job_that_ran_out_of_room_resumes(predict, tmp_path, monkeypatch):
    import resource

    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # the limit would cut a .pyc short
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1200, limits[1]))
    try:
        failed = predict("toy.txt", "--out", "out.jsonl", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Make room" in failed.stderr and not (tmp_path / "out.jsonl").exists()
    assert "Resuming after 2" in predict("toy.txt", "--out", "out.jsonl", "--resume").stderr
    assert summary((tmp_path / "out.jsonl").read_text()) == summary(predict("toy.txt").stdout)


ARTICLE = 'Okafor sold the yard.\n\nLi Wu spoke. Wu said prices will rise. "She has not left."\n'


def speakers(lines):
    sources = [source for r in parsed(lines) for a in r["attitudes"] for source in a["source"]]
    return {source["text"]: source.get("speaker") for source in sources}


def test_a_line_of_a_list_takes_no_name_from_the_lines_around_it(predict, tmp_path):
    lines = ["Li Wu spoke.", "Wu said prices will rise."]
    (tmp_path / "list.txt").write_text("\n".join(lines) + "\n\n")
    (tmp_path / "paragraphs.txt").write_text("\n\n".join(lines))
    assert speakers(predict("list.txt").stdout)["Wu"] == "Wu"
    assert speakers(predict("list.txt", "--as", "documents").stdout)["Wu"] == "Li Wu"
    assert speakers(predict("list.txt", "paragraphs.txt").stdout)["Wu"] == "Li Wu"


def test_a_shard_and_a_resumed_job_name_speakers_from_the_whole_document(predict, tmp_path):
    (tmp_path / "a.txt").write_text(ARTICLE)
    whole = predict("a.txt", "--as", "documents").stdout
    assert {"Wu": "Li Wu", "DUMMY": "Li Wu"}.items() <= speakers(whole).items()
    for source, text in (("a.txt", None), ("-", ARTICLE)):
        last = predict(source, "--as", "documents", "--shard", "4/4", input=text).stdout
        assert speakers(last) == {"DUMMY": "Li Wu"}
    assert speakers(predict("a.txt", "--no-quotations").stdout)["Wu"] == "Wu"
    arguments = ("a.txt", "--as", "documents", "--out", "out.jsonl", "--resume")
    predict(*arguments)
    (tmp_path / "out.jsonl").write_text("".join(whole.splitlines(keepends=True)[:3]))
    assert "Resuming after 3" in predict(*arguments).stderr
    assert speakers((tmp_path / "out.jsonl").read_text()) == speakers(whole)


def test_two_jobs_cannot_share_an_output(predict, tmp_path):
    (tmp_path / "out.jsonl.unfinished").mkdir()
    with FileLock(tmp_path / "out.jsonl.unfinished" / ".lock"):
        assert "Another process" in predict("toy.txt", "--out", "out.jsonl", status=1).stderr


def test_the_function_counts_what_it_wrote(predict, memorized_run):
    tally = predict_files(Job(memorized_run, "toy.txt"), "new/out.jsonl")
    assert (tally.predicted, tally.refused, tally.quoted) == (len(TOY), 0, 1)


def test_a_misleading_name_for_the_output_is_pointed_out(predict, memorized_run, caplog):
    job = Job(memorized_run, "toy.txt")
    with pytest.raises(FactError, match=r"would not open as a \.gz file"):
        predict_files(job, "out.jsonl.gz")
    predict_files(job, "out.csv")
    assert "will hold JSON Lines" in caplog.text


def test_an_endless_pipe_streams_without_spacy_and_ends_quietly(memorized_run):
    endless = [sys.executable, "-c", "while True: print('The yard.')"]
    script = "import sys; sys.modules['spacy'] = None; from fact_train.cli import cli; cli()"
    command = [sys.executable, "-c", script, "predict", str(memorized_run), "-"]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(endless, stdout=pipe, stderr=subprocess.DEVNULL) as source,
        subprocess.Popen(command, stdin=source.stdout, stdout=pipe, stderr=pipe) as process,
    ):
        first = process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert json.loads(first)["text"] == "The yard."


def test_a_table_gives_its_rows(predictor, tmp_path):
    columns = {"id": ["a", "b"], "text": ["The yard.", "The mill."], "source": ["AP", "UPI"]}
    expected = [record.attitudes for record in predictor.predict(columns["text"])]
    for table in (columns, pd.DataFrame(columns), Dataset.from_dict(columns)):
        predicted = predictor.predict(table)
        assert [record.attitudes for record in predicted] == expected
        assert [(each.id, each.extra["source"]) for each in predicted] == [
            ("a", "AP"),
            ("b", "UPI"),
        ]
    assert "The mill." in predicted._repr_html_()
    write_records(TOY, tmp_path / "gold.csv")
    for gold in (pd.DataFrame(attitude_rows(TOY)), tmp_path / "gold.csv"):
        assert [each.id for each in predictor.predict(gold, gold_heads=True)] == [r.id for r in TOY]
    assert [each.id for each in read_sentences([tmp_path / "gold.csv"])] == [r.id for r in TOY]
