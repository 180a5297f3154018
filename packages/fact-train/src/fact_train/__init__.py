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
from typing import TYPE_CHECKING

# torch reads these only when it loads, so they are set before any module here can import it.
# By default an idle thread spins 300,000 times, and on a busy machine keeps a working one waiting.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# An operation that Apple's GPU lacks then runs on the CPU.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

# Each name is imported on first use, so that `--help` does not wait for torch. To add a name, list
# it here, and import it below for type checkers.
_NAMES_IN_MODULE = {
    "cli": ["fit_command", "predict_command", "read_seeds", "share_command"],
    "documents": ["read_sentences"],
    "generative.config": ["GenerativeConfig"],
    "generative.passes": ["decoder_pass", "encoder_pass"],
    "generative.prompts": ["model_text"],
    "harness.config": ["Positive", "Share", "TrainConfig", "setting"],
    "harness.data": ["split_data_name"],
    "harness.family": ["PredictOptions", "Refused", "Task", "family_type", "load_plugin"],
    "harness.logs": ["show_progress"],
    "harness.run": ["DEFAULT_RUN", "Run", "is_finished", "names_run", "summary_table"],
    "harness.step": ["Batch", "GraphedStep", "TrainingStep"],
    "harness.training": ["fit", "fit_seeds"],
    "modeling.device": ["pick_device", "pick_dtype", "predict_batches", "tune_cpu_memory"],
    "modeling.int8": ["apply_each", "quantize_rows"],
    "modeling.layers": [
        "TokenGrid",
        "attend",
        "batches_by_length",
        "dropout",
        "mask_bias",
        "pack",
        "round_up",
        "same_segment",
    ],
    "modeling.pretrained": [
        "load_pretrained",
        "load_tokenizer",
        "load_weights",
        "plain_quotes",
        "plain_tokenizer",
    ],
    "prediction": ["Job", "SentenceCounts", "iter_predictions"],
    "prediction.job": ["check_job_outputs"],
    "prediction.predictor": ["Predictor"],
    "prediction.settings": ["job_options", "read_share"],
    "sharing": ["share_run"],
    "speakers": ["add_speakers"],
}

if TYPE_CHECKING:
    from fact_train import experiments as experiments
    from fact_train.cli import fit_command as fit_command
    from fact_train.cli import predict_command as predict_command
    from fact_train.cli import read_seeds as read_seeds
    from fact_train.cli import share_command as share_command
    from fact_train.documents import read_sentences as read_sentences
    from fact_train.generative.config import GenerativeConfig as GenerativeConfig
    from fact_train.generative.passes import decoder_pass as decoder_pass
    from fact_train.generative.passes import encoder_pass as encoder_pass
    from fact_train.generative.prompts import model_text as model_text
    from fact_train.harness.config import Positive as Positive
    from fact_train.harness.config import Share as Share
    from fact_train.harness.config import TrainConfig as TrainConfig
    from fact_train.harness.config import setting as setting
    from fact_train.harness.data import split_data_name as split_data_name
    from fact_train.harness.family import PredictOptions as PredictOptions
    from fact_train.harness.family import Refused as Refused
    from fact_train.harness.family import Task as Task
    from fact_train.harness.family import family_type as family_type
    from fact_train.harness.family import load_plugin as load_plugin
    from fact_train.harness.logs import show_progress as show_progress
    from fact_train.harness.run import DEFAULT_RUN as DEFAULT_RUN
    from fact_train.harness.run import Run as Run
    from fact_train.harness.run import is_finished as is_finished
    from fact_train.harness.run import names_run as names_run
    from fact_train.harness.run import summary_table as summary_table
    from fact_train.harness.step import Batch as Batch
    from fact_train.harness.step import GraphedStep as GraphedStep
    from fact_train.harness.step import TrainingStep as TrainingStep
    from fact_train.harness.training import fit as fit
    from fact_train.harness.training import fit_seeds as fit_seeds
    from fact_train.modeling.device import pick_device as pick_device
    from fact_train.modeling.device import pick_dtype as pick_dtype
    from fact_train.modeling.device import predict_batches as predict_batches
    from fact_train.modeling.device import tune_cpu_memory as tune_cpu_memory
    from fact_train.modeling.int8 import apply_each as apply_each
    from fact_train.modeling.int8 import quantize_rows as quantize_rows
    from fact_train.modeling.layers import TokenGrid as TokenGrid
    from fact_train.modeling.layers import attend as attend
    from fact_train.modeling.layers import batches_by_length as batches_by_length
    from fact_train.modeling.layers import dropout as dropout
    from fact_train.modeling.layers import mask_bias as mask_bias
    from fact_train.modeling.layers import pack as pack
    from fact_train.modeling.layers import round_up as round_up
    from fact_train.modeling.layers import same_segment as same_segment
    from fact_train.modeling.pretrained import load_pretrained as load_pretrained
    from fact_train.modeling.pretrained import load_tokenizer as load_tokenizer
    from fact_train.modeling.pretrained import load_weights as load_weights
    from fact_train.modeling.pretrained import plain_quotes as plain_quotes
    from fact_train.modeling.pretrained import plain_tokenizer as plain_tokenizer
    from fact_train.prediction import Job as Job
    from fact_train.prediction import SentenceCounts as SentenceCounts
    from fact_train.prediction import iter_predictions as iter_predictions
    from fact_train.prediction.job import check_job_outputs as check_job_outputs
    from fact_train.prediction.predictor import Predictor as Predictor
    from fact_train.prediction.settings import job_options as job_options
    from fact_train.prediction.settings import read_share as read_share
    from fact_train.sharing import share_run as share_run
    from fact_train.speakers import add_speakers as add_speakers
else:
    _MODULE_OF = {name: module for module, names in _NAMES_IN_MODULE.items() for name in names}
    __all__ = ["experiments", *_MODULE_OF]

    def __getattr__(name):
        if name == "experiments":
            return import_module(f"{__name__}.experiments")
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
