"""The 2022 paper's head, the word tagger, and the choice of a head by corpus."""

from collections.abc import Callable, Sequence
from urllib.parse import quote

import torch
from torch import Tensor, nn
from torch.nn import functional

from fact_baselines.examples import Tag
from fact_baselines.sentences import Kind
from fact_train import dropout

WIDTH = 256
DROPOUT = 0.1

# Roughly each tag's log-odds in news text, so that no updates are spent on learning them.
_TAG_PRIORS = {
    Tag.EVENT: -2.0,
    Tag.SOURCED: -2.5,
    Tag.SOURCE: -3.0,
    Tag.TARGET_GOES_ON: -4.0,
    Tag.SOURCE_GOES_ON: -4.0,
}


class PerCorpus(nn.Module):
    """One head for each name. Weights are stored by name, so `init` finds those that fit."""

    def __init__(self, names: Sequence[str], make_head: Callable[[], nn.Module]) -> None:
        super().__init__()
        keys = (quote(name, safe=":").replace(".", "%2E") for name in names)
        self.heads = nn.ModuleDict({key: make_head() for key in keys})

    def forward(self, inputs: Tensor, heads: Tensor) -> Tensor:
        """Each row of `inputs` through the head that `heads` [rows] numbers."""
        # Every head sees every row: that costs little, and no shape depends on the data.
        outputs: list[Tensor] = [head(inputs) for head in self.heads.values()]
        heads = heads.view(-1, *[1] * (inputs.dim() - 1))
        chosen = outputs[0]
        for number, output in enumerate(outputs[1:], start=1):
            chosen = torch.where(heads == number, output, chosen)
        return chosen


class SpanHead(nn.Sequential):
    """Linear(512), tanh, LayerNorm, dropout, Linear."""

    def __init__(self, size: int, outputs: int) -> None:
        last = nn.Linear(512, outputs)
        nn.init.normal_(last.weight, std=0.005)  # start near a constant, not at random answers
        super().__init__(nn.Linear(size, 512), nn.Tanh(), nn.LayerNorm(512), nn.Dropout(0.2), last)


class Readout(nn.Module):
    """A linear layer that every corpus trains, plus a correction for each that starts at zero."""

    def __init__(self, names: Sequence[str], outputs: int) -> None:
        super().__init__()
        self.common = nn.Linear(WIDTH, outputs)
        self.corrections = PerCorpus(names, lambda: nn.Linear(WIDTH, outputs))
        for parameter in self.corrections.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hidden: Tensor, heads: Tensor) -> Tensor:
        logits: Tensor = self.common(hidden) + self.corrections(hidden, heads)
        return logits.float()


class Activation(nn.LayerNorm):
    """LayerNorm, GELU and dropout. The norm makes fresh layers learn at once on any encoder."""

    def __init__(self) -> None:
        super().__init__(WIDTH)

    def forward(self, input: Tensor) -> Tensor:
        return dropout(functional.gelu(super().forward(input)), DROPOUT, self.training)


class WordTagger(nn.Module):
    """Says of each word whether a mention starts there, and whether one goes on past it."""

    def __init__(self, size: int, names: Sequence[str]) -> None:
        super().__init__()
        # Words that share a subword, such as ' and re, would otherwise have the same state.
        self.kinds = nn.Embedding(len(Kind), size, padding_idx=Kind.WORD)
        self.hidden = nn.Sequential(nn.Linear(size, WIDTH), Activation())
        self.readout = Readout(names, len(Tag))
        with torch.no_grad():
            self.kinds.weight.mul_(0.2)
            self.readout.common.bias.copy_(torch.tensor([_TAG_PRIORS[tag] for tag in Tag]))

    def forward(self, pooled: Tensor, kinds: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
        """The words' states [words, size], and their tags' logits [words, tags]."""
        words = pooled + self.kinds(kinds)
        return words, self.readout(self.hidden(words), heads)
