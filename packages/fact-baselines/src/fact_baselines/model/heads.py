"""The head of the 2022 paper, the word tagger, and the layers that give each corpus its own head.

The names of the attributes here are the names of the weights in saved runs. Do not change them.
"""

from collections.abc import Callable, Sequence
from urllib.parse import quote

import torch
from torch import Tensor, nn
from torch.nn import functional

from fact_baselines.examples import WordTag
from fact_baselines.sentences import ColumnKind
from fact_train import dropout

#: The size of the hidden layers of the word tagger and the pair scorer.
WIDTH = 256
_DROPOUT = 0.1
_PAPER_WIDTH = 512
_PAPER_DROPOUT = 0.2

# The tagger starts at roughly each tag's log-odds in news, and so spends no updates on them.
_TAG_LOG_ODDS = {
    WordTag.EVENT: -2.0,
    WordTag.SOURCED_EVENT: -2.5,
    WordTag.SOURCE: -3.0,
    WordTag.TARGET_CONTINUES: -4.0,
    WordTag.SOURCE_CONTINUES: -4.0,
}


class PerCorpus(nn.Module):
    """One head for each corpus. Each is saved under its name, by which `--init` finds it."""

    def __init__(self, names: Sequence[str], make_head: Callable[[], nn.Module]) -> None:
        super().__init__()
        # torch does not allow a dot in the name of a module.
        keys = [quote(name, safe=":").replace(".", "%2E") for name in names]
        self.heads = nn.ModuleDict({key: make_head() for key in keys})

    def forward(self, inputs: Tensor, head_numbers: Tensor) -> Tensor:
        """Pass each row of `inputs` through the head that `head_numbers` [rows] gives for it."""
        # Every head computes every row. That costs little, and no shape depends on the data.
        outputs: list[Tensor] = [head(inputs) for head in self.heads.values()]
        while head_numbers.dim() < inputs.dim():
            head_numbers = head_numbers.unsqueeze(-1)
        chosen = outputs[0]
        for number in range(1, len(outputs)):
            chosen = torch.where(head_numbers == number, outputs[number], chosen)
        return chosen


class SpanHead(nn.Sequential):
    """The head of the 2022 paper: Linear(512), tanh, LayerNorm, dropout and Linear."""

    def __init__(self, size: int, outputs: int) -> None:
        output_layer = nn.Linear(_PAPER_WIDTH, outputs)
        # With small weights, the first answers are nearly constant and not random.
        nn.init.normal_(output_layer.weight, std=0.005)
        super().__init__(
            nn.Linear(size, _PAPER_WIDTH),
            nn.Tanh(),
            nn.LayerNorm(_PAPER_WIDTH),
            nn.Dropout(_PAPER_DROPOUT),
            output_layer,
        )


class Readout(nn.Module):
    """An output layer that all corpora train, plus a correction for each that starts at zero."""

    def __init__(self, names: Sequence[str], outputs: int) -> None:
        super().__init__()
        self.common = nn.Linear(WIDTH, outputs)
        self.corrections = PerCorpus(names, lambda: nn.Linear(WIDTH, outputs))
        for parameter in self.corrections.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hidden: Tensor, head_numbers: Tensor) -> Tensor:
        logits: Tensor = self.common(hidden) + self.corrections(hidden, head_numbers)
        return logits.float()


class NormalizedGelu(nn.LayerNorm):
    """LayerNorm, GELU and dropout. With the norm, new layers learn quickly on any encoder."""

    def __init__(self) -> None:
        super().__init__(WIDTH)

    def forward(self, input: Tensor) -> Tensor:
        return dropout(functional.gelu(super().forward(input)), _DROPOUT, self.training)


class WordTagger(nn.Module):
    """Says for each column whether a mention starts there, and whether one continues after it."""

    def __init__(self, size: int, names: Sequence[str]) -> None:
        super().__init__()
        # Columns that share a subword, such as GEN and DUMMY, would otherwise have equal states.
        self.kinds = nn.Embedding(len(ColumnKind), size, padding_idx=ColumnKind.WORD)
        self.hidden = nn.Sequential(nn.Linear(size, WIDTH), NormalizedGelu())
        self.readout = Readout(names, len(WordTag))
        with torch.no_grad():
            self.kinds.weight.mul_(0.2)
            self.readout.common.bias.copy_(torch.tensor([_TAG_LOG_ODDS[tag] for tag in WordTag]))

    def forward(self, pooled: Tensor, kinds: Tensor, head_numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Return the words' states [words, size] and the logits of their tags [words, tags]."""
        words = pooled + self.kinds(kinds)
        return words, self.readout(self.hidden(words), head_numbers)
