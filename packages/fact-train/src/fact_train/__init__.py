"""Training and prediction for event factuality, with generative Flan-T5 models.

Most users need only `fit`, `GenerativeConfig`, `Run` and `Predictor`. The other names are for
packages that add a model family or a command. The parts are:

- `harness`, which trains a model of any family, and `modeling`, the tensor code that they share.
- `generative`, the family of T5 models.
- `documents`, which reads users' files as sentences, and `prediction`, which labels them.
- `speakers`, which gives the predicted mentions their names and phrases.
- `sharing`, which writes a run as a folder that is fit to publish.
- `experiments`, which trains and compares many systems from one TOML file.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# torch reads these only when it loads, so they are set before any module here can import it.
# By default an idle thread spins 300,000 times, and on a busy machine keeps a working one waiting.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# An operation that Apple's GPU lacks then runs on the CPU.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

if TYPE_CHECKING:
    from fact_train import experiments
    from fact_train.cli import fit_command, predict_command, read_seeds, share_command
    from fact_train.documents import read_sentences
    from fact_train.generative.config import GenerativeConfig
    from fact_train.generative.passes import decoder_pass, encoder_pass
    from fact_train.generative.prompts import model_text
    from fact_train.harness.config import Positive, Share, TrainConfig, setting
    from fact_train.harness.data import split_data_name
    from fact_train.harness.family import PredictOptions, Refused, Task, family_type, load_plugin
    from fact_train.harness.logs import show_progress
    from fact_train.harness.run import DEFAULT_RUN, Run, is_finished, names_run, summary_table
    from fact_train.harness.step import Batch, GraphedStep, TrainingStep
    from fact_train.harness.training import fit, fit_seeds
    from fact_train.modeling.device import pick_device, pick_dtype, tune_cpu_memory
    from fact_train.modeling.int8 import quantize_rows
    from fact_train.modeling.layers import (
        TokenGrid,
        attend,
        batches_by_length,
        dropout,
        mask_bias,
        pack,
        round_up,
        same_segment,
    )
    from fact_train.modeling.pretrained import (
        load_pretrained,
        load_tokenizer,
        load_weights,
        plain_quotes,
        plain_tokenizer,
    )
    from fact_train.prediction import Job, SentenceCounts, iter_predictions
    from fact_train.prediction.job import check_job_outputs
    from fact_train.prediction.predictor import Predictor
    from fact_train.prediction.settings import job_options, read_share
    from fact_train.sharing import share_run
    from fact_train.speakers import add_speakers

__all__ = [
    "DEFAULT_RUN",
    "Batch",
    "GenerativeConfig",
    "GraphedStep",
    "Job",
    "Positive",
    "PredictOptions",
    "Predictor",
    "Refused",
    "Run",
    "SentenceCounts",
    "Share",
    "Task",
    "TokenGrid",
    "TrainConfig",
    "TrainingStep",
    "add_speakers",
    "attend",
    "batches_by_length",
    "check_job_outputs",
    "decoder_pass",
    "dropout",
    "encoder_pass",
    "experiments",
    "family_type",
    "fit",
    "fit_command",
    "fit_seeds",
    "is_finished",
    "iter_predictions",
    "job_options",
    "load_plugin",
    "load_pretrained",
    "load_tokenizer",
    "load_weights",
    "mask_bias",
    "model_text",
    "names_run",
    "pack",
    "pick_device",
    "pick_dtype",
    "plain_quotes",
    "plain_tokenizer",
    "predict_command",
    "quantize_rows",
    "read_seeds",
    "read_sentences",
    "read_share",
    "round_up",
    "same_segment",
    "setting",
    "share_command",
    "share_run",
    "show_progress",
    "split_data_name",
    "summary_table",
    "tune_cpu_memory",
]

# Each name is imported on first use, so that `--help` does not wait for torch.
_MODULES = {
    "cli": ("fit_command", "predict_command", "read_seeds", "share_command"),
    "harness.logs": ("show_progress",),
    "generative.config": ("GenerativeConfig",),
    "generative.passes": ("decoder_pass", "encoder_pass"),
    "generative.prompts": ("model_text",),
    "harness.config": ("Positive", "Share", "TrainConfig", "setting"),
    "harness.data": ("split_data_name",),
    "modeling.device": ("pick_device", "pick_dtype", "tune_cpu_memory"),
    "harness.family": ("PredictOptions", "Refused", "Task", "family_type", "load_plugin"),
    "harness.training": ("fit", "fit_seeds"),
    "modeling.int8": ("quantize_rows",),
    "modeling.layers": (
        "TokenGrid",
        "attend",
        "batches_by_length",
        "dropout",
        "mask_bias",
        "pack",
        "round_up",
        "same_segment",
    ),
    "modeling.pretrained": (
        "load_pretrained",
        "load_tokenizer",
        "load_weights",
        "plain_quotes",
        "plain_tokenizer",
    ),
    "harness.run": ("DEFAULT_RUN", "Run", "is_finished", "names_run", "summary_table"),
    "sharing": ("share_run",),
    "harness.step": ("Batch", "GraphedStep", "TrainingStep"),
    "prediction": ("Job", "SentenceCounts", "iter_predictions"),
    "prediction.settings": ("job_options", "read_share"),
    "documents": ("read_sentences",),
    "prediction.job": ("check_job_outputs",),
    "prediction.predictor": ("Predictor",),
    "speakers": ("add_speakers",),
}


def __getattr__(name: str) -> Any:
    if name == "experiments":
        return import_module(f"{__name__}.experiments")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
