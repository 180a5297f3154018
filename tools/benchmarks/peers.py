"""The peers: the paper's recipe, plain transformers tuned as far as it goes, and CTranslate2.

Run as a script, this trains by the paper's recipe: `python peers.py PAIRS MODEL EPOCHS OUT`.
"""

import json
import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

Ids = Sequence[int]
#: Takes prompts and gives the model's output for each.
Writer = Callable[[Sequence[str]], list[str]]
PAPER_WIDTH = 128
PAPER_BATCH = 16
MOST_TOKENS = 512


class _Pair(NamedTuple):
    inputs: Ids
    labels: Ids


def _padded(rows: Sequence[Ids], value: int, device: torch.device, width: int = 0) -> Tensor:
    grid = pad_sequence([torch.tensor(row) for row in rows], True, value)
    return nn.functional.pad(grid, (0, max(0, width - grid.shape[1])), value=value).to(device)


def _updater(
    model: nn.Module, loss_of: Callable[[Any], Tensor], dtype: torch.dtype, fused: bool
) -> Callable[[Any], None]:
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=3e-4, weight_decay=0, fused=fused)
    device = next(model.parameters()).device
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every shape

    def update(batch: Any) -> None:
        with torch.autocast(device.type, dtype, dtype != torch.float32):
            loss = loss_of(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return update


def t5_step(
    name: str, device: torch.device, dtype: torch.dtype, paper: bool, compiled: bool = False
) -> Callable[[Any], None]:
    """Return a function that makes one update of T5 from a batch of examples.

    With `paper` it pads to 128 in fp32. Otherwise it uses autocast, short padding and fused AdamW.
    """
    model = AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
    if compiled:
        model.compile(dynamic=True)
    return _t5_updater(model, dtype, paper)


def _t5_updater(model: Any, dtype: torch.dtype, paper: bool) -> Callable[[Any], None]:
    device = model.device
    width = PAPER_WIDTH if paper else 0

    def loss_of(examples: Any) -> Tensor:
        inputs = _padded([example.inputs for example in examples], 0, device, width)
        labels = _padded([example.labels for example in examples], -100, device, width)
        loss: Tensor = model(inputs, attention_mask=inputs != 0, labels=labels).loss
        return loss

    return _updater(model, loss_of, torch.float32 if paper else dtype, fused=not paper)


def encoder_step(
    name: str, device: torch.device, dtype: torch.dtype, compiled: bool = False
) -> Callable[[Any], None]:
    """Return a function that makes one update of an encoder. Its head does less work than ours."""
    encoder = AutoModel.from_pretrained(name)
    if compiled:
        encoder.compile(dynamic=True)
    model = nn.ModuleList([encoder, nn.Linear(encoder.config.hidden_size, 1)]).to(device)
    padding = encoder.config.pad_token_id

    def loss_of(examples: Any) -> Tensor:
        inputs = _padded([example.sentence.ids for example in examples], padding, device)
        states = encoder(inputs, attention_mask=inputs != padding).last_hidden_state
        scores = model[1](states[:, 1:4]).float()
        return nn.functional.smooth_l1_loss(scores, torch.zeros_like(scores))

    return _updater(model, loss_of, dtype, fused=True)


def fit_by_the_paper(pairs_file: Path, name: str, epochs: int, out: Path) -> None:
    """Train T5 on a file of prompts and outputs, decode dev after each epoch, and save once."""
    pairs = json.loads(pairs_file.read_text("utf-8"))
    tokenizer = AutoTokenizer.from_pretrained(name)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
    update = _t5_updater(model, torch.float32, paper=True)
    examples = [_Pair(*tokenizer(pair).input_ids) for pair in pairs["train"]]
    dev_prompts = [prompt for prompt, _ in pairs["dev"]]
    for epoch in range(epochs):
        random.Random(epoch).shuffle(examples)
        model.train()
        for start in range(0, len(examples), PAPER_BATCH):
            update(examples[start : start + PAPER_BATCH])
        _generate(model.eval(), tokenizer, dev_prompts, PAPER_BATCH, PAPER_WIDTH)
    model.save_pretrained(out)


def transformers_outputs(
    folder: Path, device: torch.device, dtype: torch.dtype, batch_size: int, compiled: bool = False
) -> Writer:
    """Return a writer that calls greedy `generate`."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype).to(device).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)
    if not compiled:
        return partial(_generate, model, tokenizer, batch_size=batch_size, most_tokens=MOST_TOKENS)
    # On a GPU, `generate` runs torch.compile when the cache is static. Each step reads the whole
    # of such a cache, so this one is short. Each new shape is compiled, so inputs are rounded up.
    model.generation_config.cache_implementation = "static"
    return partial(
        _generate, model, tokenizer, batch_size=batch_size, most_tokens=PAPER_WIDTH, multiple=64
    )


def _generate(
    model: Any,
    tokenizer: Any,
    prompts: Sequence[str],
    batch_size: int,
    most_tokens: int,
    multiple: int = 1,
) -> list[str]:
    """Return each prompt's output. Batches are sorted by length, and padded to a `multiple`."""
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    written: dict[int, str] = {}
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        texts = [prompts[index] for index in batch]
        inputs = tokenizer(texts, padding=True, pad_to_multiple_of=multiple, return_tensors="pt")
        ids = model.generate(**inputs.to(model.device), max_new_tokens=most_tokens)
        outputs = tokenizer.batch_decode(ids, skip_special_tokens=True)
        written.update(zip(batch, outputs, strict=True))
    return [written[index] for index in range(len(prompts))]


def convert_for_ctranslate2(folder: Path, out: Path) -> None:
    """Write the weights in CTranslate2's format. This is done once, and is not timed."""
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):  # type: ignore[misc]
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            model = super().load_model(model_class, name, **options)
            # CTranslate2 scales the outputs when this is set, and transformers 5 always sets it.
            model.config.tie_word_embeddings = model.config.scale_decoder_outputs
            return model

    Converter(str(folder)).convert(str(out))


def ctranslate2_outputs(
    folder: Path, converted: Path, device: str, precision: str, batch_size: int, parallel: bool
) -> Writer:
    """Return a greedy writer. With `parallel`, each thread takes a batch of its own."""
    from ctranslate2 import Translator

    tokenizer, threads = AutoTokenizer.from_pretrained(folder), torch.get_num_threads()
    translator = Translator(
        str(converted),
        device,
        compute_type=precision,
        inter_threads=threads if parallel else 1,
        intra_threads=1 if parallel else threads,
    )

    def outputs(prompts: Sequence[str]) -> list[str]:
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts).input_ids]
        results = translator.translate_batch(
            tokens, max_batch_size=batch_size, beam_size=1, max_decoding_length=MOST_TOKENS
        )
        return [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results]

    return outputs


if __name__ == "__main__":
    _, pairs_path, model_name, epoch_count, out_path = sys.argv
    fit_by_the_paper(Path(pairs_path), model_name, int(epoch_count), Path(out_path))
