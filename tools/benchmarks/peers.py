"""The peers: the paper's recipe, plain transformers tuned as far as its options go, CTranslate2."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

Ids = Sequence[int]
PAPER_WIDTH = 128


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
    name: str, device: torch.device, dtype: torch.dtype, paper: bool
) -> Callable[[Any], None]:
    """fp32 padded to 128 as in the paper, or autocast, dynamic padding and fused AdamW."""
    model = AutoModelForSeq2SeqLM.from_pretrained(name).to(device)
    width = PAPER_WIDTH if paper else 0

    def loss_of(examples: Any) -> Tensor:
        inputs = _padded([example.inputs for example in examples], 0, device, width)
        labels = _padded([example.labels for example in examples], -100, device, width)
        loss: Tensor = model(inputs, attention_mask=inputs != 0, labels=labels).loss
        return loss

    return _updater(model, loss_of, torch.float32 if paper else dtype, fused=not paper)


def encoder_step(name: str, device: torch.device, dtype: torch.dtype) -> Callable[[Any], None]:
    """A linear head on each target's first subword, which is less work than ours does."""
    encoder = AutoModel.from_pretrained(name)
    model = nn.ModuleList([encoder, nn.Linear(encoder.config.hidden_size, 1)]).to(device)
    padding = encoder.config.pad_token_id

    def loss_of(examples: Any) -> Tensor:
        inputs = _padded([example.sentence.ids for example in examples], padding, device)
        states = encoder(inputs, attention_mask=inputs != padding).last_hidden_state
        scores = model[1](states[:, 1:4]).float()
        return nn.functional.smooth_l1_loss(scores, torch.zeros_like(scores))

    return _updater(model, loss_of, dtype, fused=True)


def transformers_outputs(
    folder: Path, device: torch.device, dtype: torch.dtype, batch_size: int
) -> Callable[[Sequence[str]], list[str]]:
    """Greedy `generate`, in batches sorted by length."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype).to(device).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)

    def outputs(prompts: Sequence[str]) -> list[str]:
        order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        written: dict[int, Any] = {}
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            inputs = tokenizer([prompts[i] for i in batch], padding=True, return_tensors="pt")
            ids = model.generate(**inputs.to(device), max_new_tokens=512)
            texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
            written.update(zip(batch, texts, strict=True))
        return [written[index] for index in range(len(prompts))]

    return outputs


def convert_for_ctranslate2(folder: Path, out: Path) -> None:
    """Write the weights in CTranslate2's int8 format. This is done once, and is not timed."""
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):  # type: ignore[misc]
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            model = super().load_model(model_class, name, **options)
            # CTranslate2 scales the outputs when this is set, and transformers 5 always sets it.
            model.config.tie_word_embeddings = model.config.scale_decoder_outputs
            return model

    Converter(str(folder)).convert(str(out), quantization="int8")


def ctranslate2_outputs(
    folder: Path, converted: Path, batch_size: int, parallel: bool
) -> Callable[[Sequence[str]], list[str]]:
    """Greedy int8 decoding, with the threads inside one batch or on a batch each."""
    from ctranslate2 import Translator

    tokenizer, threads = AutoTokenizer.from_pretrained(folder), torch.get_num_threads()
    inter, intra = (threads, 1) if parallel else (1, threads)
    translator = Translator(str(converted), inter_threads=inter, intra_threads=intra)

    def outputs(prompts: Sequence[str]) -> list[str]:
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts).input_ids]
        results = translator.translate_batch(
            tokens, max_batch_size=batch_size, beam_size=1, max_decoding_length=512
        )
        return [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results]

    return outputs
