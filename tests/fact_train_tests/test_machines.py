"""The choice of a device, torch's threads, tokenizers, and prediction in many processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import sentencepiece
import torch
from transformers import DebertaV2Config

from fact_eval import FactError, Record, record_to_json
from fact_train import GenerativeConfig, Predictor, fit, load_tokenizer, pick_device, pick_dtype
from fact_train.harness import step
from fact_train.prediction.settings import PredictionSettings
from tests.support import ROOT
from tests.toy import TOY, by_heart

RUN = ROOT / "tests" / "data" / "run-format-1"
TEXTS = [record.text for record in TOY[:5]]
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"]


def python(folder, code, **variables):
    """Run a program in `folder` and return what it prints. None of its processes outlives it."""
    (folder / "program.py").write_text(code)
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": folder}
    process = subprocess.Popen(
        [sys.executable, "program.py"],
        env=environment | variables,
        start_new_session=True,
        **options,
    )
    try:
        output, errors = process.communicate(timeout=500)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, errors
    return output, errors


def example_with(text):
    page = (ROOT / "docs/machines.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    [block] = [block for block in blocks if text in block]
    return block.replace("runs/demo", str(RUN))


def outputs(lines):
    return [json.loads(line).get("output") for line in lines]


@pytest.fixture(scope="module")
def expected():
    return [record.output for record in Predictor.load(RUN).predict(TEXTS)]


@pytest.mark.parametrize(
    ("build", "capability", "advice"),
    [
        (CUDA_13, (7, 0), "cu126"),
        (CUDA_12_6, (12, 0), "cu130"),
        (CUDA_12_6, (7, 0), None),
        (CUDA_12_6, (9, 0), None),
        (CUDA_13, (8, 9), None),
        (CUDA_13, (13, 0), None),
        (["gfx90a", "gfx942"], (9, 4), None),
    ],
)
def test_a_gpu_without_kernels_is_not_chosen(monkeypatch, caplog, build, capability, advice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: build)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    assert pick_device("auto").type == ("cpu" if advice else "cuda")
    if advice:
        assert advice in caplog.text
        with pytest.raises(FactError, match=f"no kernels for the Tesla V100.*{advice}"):
            pick_device("cuda")


def test_apples_gpu_predicts_in_fp32_and_does_not_train(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(FactError, match="no Apple GPU"):
        pick_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [pick_device(wanted).type for wanted in ("auto", "mps", "cpu")] == ["mps", "mps", "cpu"]
    assert pick_dtype("auto", pick_device("auto")) == torch.float32
    assert pick_device("auto", training=True).type == "cpu"
    with pytest.raises(FactError, match="only for prediction"):
        pick_device("mps", training=True)
    with pytest.raises(FactError, match="only on the CPU"):
        PredictionSettings(device="mps", precision="int8")


@pytest.mark.parametrize("by_default", [False, True])
def test_one_constant_makes_the_cuda_graph_the_default(monkeypatch, caplog, by_default):
    def uses(device="cuda", fits=True, **settings):
        family = SimpleNamespace(fits_cuda_graph=fits)
        return step.uses_cuda_graph(GenerativeConfig(**settings), torch.device(device), family)

    monkeypatch.setattr(step, "CUDA_GRAPH_BY_DEFAULT", by_default)
    assert (uses(), uses(cuda_graph=True), uses(cuda_graph=False)) == (by_default, True, False)
    assert not any([uses("cpu"), uses(fits=False), uses(lora_rank=2), uses(devices=2)])
    assert not caplog.text
    assert not uses("cpu", cuda_graph=True) and "cannot be used on the CPU" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="only there does torch use GNU's OpenMP")
@pytest.mark.parametrize(
    ("variables", "spins"),
    [({}, 10000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "PASSIVE"}, 0)],
)
def test_threads_spin_briefly_unless_the_user_has_chosen(tmp_path, variables, spins):
    code = "from fact_train import pick_device"
    _, errors = python(tmp_path, code, OMP_DISPLAY_ENV="VERBOSE", **variables)
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", errors)) == {str(spins)}


def train_sentencepiece(path, **ids):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*TEXTS, "true false unknown likely unlikely (,) : > | ="]),
            model_writer=file,
            vocab_size=80,
            hard_vocab_limit=False,
            minloglevel=2,
            **ids,
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def test_a_t5_with_only_a_sentencepiece_file_trains(tiny_t5_model, toy_corpus, tmp_path):
    without_tokenizer = shutil.ignore_patterns("tokenizer*", "special_tokens*")
    model = shutil.copytree(tiny_t5_model, tmp_path / "t5", ignore=without_tokenizer)
    pieces = train_sentencepiece(model / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    run = fit(by_heart(model, toy_corpus, weight=(), max_tokens=200), tmp_path / "run")
    assert load_tokenizer(run.model)(TEXTS[1]).input_ids == [*pieces.encode(TEXTS[1]), 1]


def test_a_deberta_with_only_a_sentencepiece_file_has_a_tokenizer(tmp_path):
    DebertaV2Config().save_pretrained(tmp_path)
    names = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    pieces = train_sentencepiece(tmp_path / "spm.model", pad_id=0, unk_id=3, **names)
    assert load_tokenizer(tmp_path)(TEXTS[1]).input_ids == [1, *pieces.encode(TEXTS[1]), 2]


SPACY = f"""
import json, multiprocessing
import fact_train, spacy, torch

if __name__ == "__main__":
    nlp = spacy.blank("en")
    nlp.add_pipe("factuality", config={{"run": {str(RUN)!r}, "device": "cpu"}})
    torch.set_num_threads(2)
    torch.ones(10**6).exp()  # This starts the threads that a forked process lacks.
    for method in ("fork", "spawn"):
        multiprocessing.set_start_method(method, force=True)
        docs = nlp.pipe({TEXTS!r}, n_process=2, batch_size=2)
        print(json.dumps([doc._.fact_records[0].output for doc in docs]))
"""


def test_spacy_pipes_in_two_processes_under_fork_and_spawn(tmp_path, expected):
    output, _ = python(tmp_path, SPACY)
    assert [json.loads(line) for line in output.splitlines()] == [expected, expected]


def test_a_dataset_is_mapped_in_two_processes(expected):
    datasets = pytest.importorskip("datasets")
    predictor = Predictor.load(RUN, device="cpu")

    def label(batch):
        return {"record": [record_to_json(record) for record in predictor.predict(batch["text"])]}

    labelled = datasets.Dataset.from_dict({"text": TEXTS}).map(label, batched=True, num_proc=2)
    assert outputs(labelled["record"]) == expected


RAY_ON_LOOPBACK = """
import ray
ray.init("local", num_cpus=3, num_gpus=0, resources={"TPU": 0}, include_dashboard=False,
         object_store_memory=200_000_000)
assert ray.util.get_node_ip_address() == "127.0.0.1"
"""


@pytest.mark.skipif(find_spec("ray") is None, reason="Ray is not installed")
def test_the_docs_label_a_corpus_on_two_workers_of_ray(tmp_path, expected):
    import pyarrow.parquet

    (tmp_path / "sentences").mkdir()
    for number, text in enumerate([*TEXTS, "Rain" + " rain" * 600]):
        line = record_to_json(Record(f"s{number}", text))
        (tmp_path / "sentences" / f"{number}.jsonl").write_text(line + "\n")
    # Without this file Ray asks the clouds' metadata services where it is, even with no statistics.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    python(
        tmp_path,
        RAY_ON_LOOPBACK + example_with("import ray"),
        HOME=str(tmp_path),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_enable_worker_prestart="0",  # On a busy machine, Ray would not start in time.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # This keeps Ray on the loopback address.
    )
    table = pyarrow.parquet.read_table(tmp_path / "labelled").sort_by("id")
    *labelled, refused = table["record"].to_pylist()
    assert outputs(labelled) == expected and "refusal" in json.loads(refused)
