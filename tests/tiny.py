"""Tiny models with random weights and real tokenizers, made without the network."""

import string

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoModelForSeq2SeqLM,
    RobertaConfig,
    RobertaModel,
    RobertaTokenizer,
    T5Config,
    T5Tokenizer,
)

_TEXT = (
    "true false unknown likely unlikely possibly positive negative none source target author only "
    "factuality opinion role label AUTHOR GEN DUMMY = | The the a of to and that said says denied "
    "doubts will would not has had was is she he it may clerk judge merger close sold yard Okafor "
    "double her his stake prices rise strike rain fell Ana Wu left fears mill shut"
)


def tiny_t5(folder, config_type=T5Config, **changes):
    """A T5 like Flan-T5: gated, with an output layer of its own, and lacking some characters."""
    characters = [c for c in string.printable[:94] if c not in "<\\^`{}~"]
    pieces = [f"▁{word}" for word in _TEXT.split()] + ["▁(", '▁"', "▁["]
    vocabulary = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    vocabulary += [(piece, -3.0) for piece in pieces] + [(c, -6.0) for c in ["▁", *characters]]
    T5Tokenizer(vocab=vocabulary, extra_ids=0).save_pretrained(folder)
    settings = {
        "vocab_size": len(vocabulary),
        "d_model": 48,
        "d_kv": 12,
        "d_ff": 96,
        "num_heads": 4,
        "num_layers": 2,
        "dropout_rate": 0.0,
        "feed_forward_proj": "gated-gelu",
        "decoder_start_token_id": 0,
        "tie_word_embeddings": False,
    } | changes
    torch.manual_seed(0)
    model = AutoModelForSeq2SeqLM.from_config(config_type(**settings))
    if not settings["tie_word_embeddings"]:
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) * 0.1)
    model.save_pretrained(folder)
    return folder


def tiny_roberta(folder, **changes):
    """A RoBERTa with a byte-level vocabulary."""
    trained = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator([_TEXT], 420, 1, show_progress=False, special_tokens=special)
    folder.mkdir(exist_ok=True)
    trained.save_model(str(folder))
    RobertaTokenizer.from_pretrained(folder).save_pretrained(folder)
    settings = {
        "vocab_size": trained.get_vocab_size(),
        "hidden_size": 48,
        "intermediate_size": 96,
        "num_attention_heads": 4,
        "num_hidden_layers": 2,
        "max_position_embeddings": 514,
    } | changes
    torch.manual_seed(0)
    RobertaModel(RobertaConfig(**settings)).save_pretrained(folder)
    return folder
