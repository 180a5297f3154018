"""The scorer of (target, source) pairs, and of each source's parent.

A target's candidates are its sentence's columns: AUTHOR, GEN, DUMMY, then every word. A softmax
over them first points at the innermost source, so that the words of one name compete. Then each
candidate, knowing where the pointer went, says whether it holds a view of the target, and which:
that is how an outer source learns to leave the commitment to the inner one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fact_baselines.examples import UNKNOWN
from fact_baselines.model.heads import WIDTH, Activation, Readout
from fact_baselines.sentences import FIRST_WORD
from fact_eval import LABELS

IMPOSSIBLE = -1e9
_DISTANCES = (1, 2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 64)
_DETECTORS = 32


@dataclass(frozen=True)
class Pairs:
    """What the scorer says of every target and candidate. All are [targets, candidates, ...]."""

    hidden: Tensor
    #: The log-probability of being the innermost source.
    innermost: Tensor
    #: The logit of being a source at all.
    links: Tensor
    labels: Tensor


class Distance(nn.Module):
    """An embedding of the signed distance between two columns, in buckets that widen."""

    edges: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("edges", torch.tensor(_DISTANCES), persistent=False)
        self.table = nn.Embedding(FIRST_WORD + 2 * len(_DISTANCES) + 1, WIDTH)
        nn.init.normal_(self.table.weight, std=0.1)

    def forward(self, origin: Tensor, column: Tensor) -> Tensor:
        gap = column - origin
        bucket = torch.bucketize(gap.abs(), self.edges, right=True) * gap.sign()
        # AUTHOR, GEN and DUMMY stand nowhere, so each has a row of its own.
        rows = torch.where(column < FIRST_WORD, column, bucket + FIRST_WORD + len(_DISTANCES))
        embedded: Tensor = self.table(rows)
        return embedded


class Between(nn.Module):
    """Soft counts of what lies between two words, such as quotation marks and other speakers."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.detect = nn.Linear(size, _DETECTORS)
        self.project = nn.Linear(_DETECTORS, WIDTH, bias=False)

    def forward(self, words: Tensor, one: Tensor, other: Tensor) -> Tensor:
        detected = self.detect(words).relu()
        # In double precision, so that a count does not depend on the sentences before it.
        totals = detected.double().cumsum(0)
        first, last = torch.minimum(one, other), (torch.maximum(one, other) - 1).clamp(min=0)
        counts = (_rows(totals, last) - _rows(totals, first)).clamp(min=0)
        projected: Tensor = self.project(counts.to(detected.dtype).log1p())
        return projected


class PairScorer(nn.Module):
    """Finds each target's sources, with their labels."""

    def __init__(self, size: int, names: Sequence[str]) -> None:
        super().__init__()
        self.target = nn.Linear(size, 3 * WIDTH)
        self.source = nn.Linear(size, 2 * WIDTH)
        self.distance = Distance()
        self.between = Between(size)
        self.first = Activation()
        self.pointer = Readout(names, 1)
        self.own = nn.Linear(WIDTH, WIDTH)
        self.pointed_at = nn.Linear(WIDTH, WIDTH, bias=False)
        self.standing = nn.Linear(2, WIDTH, bias=False)
        self.second = Activation()
        self.readout = Readout(names, 1 + len(LABELS))

    def forward(
        self, targets: Tensor, words: Tensor, sources: Tensor, places: Tensor, width: int
    ) -> Pairs:
        """Score `targets` [targets, size] against the first `width` columns of their sentences.

        `sources` [words] is the tagger's logit that a word is a source of anything. `places`
        [targets, 4] holds each target's head number, its sentence's first row in `words`, that
        sentence's number of columns, and the target's own column.
        """
        heads, first_row, count, column = places[:, :, None].unbind(1)
        columns = torch.arange(width, device=places.device).expand(len(places), -1)
        absent = columns >= count
        rows = first_row + columns.masked_fill(absent, 0)  # [targets, width]
        target, target_factor, content = self.target(targets)[:, None].chunk(3, -1)
        source, source_factor = _rows(self.source(words), rows).chunk(2, -1)
        span = self.between(words, first_row + column, rows)
        hidden = self.first(
            target + source + target_factor * source_factor + self.distance(column, columns) + span
        )
        prior = _rows(functional.logsigmoid(sources), rows).masked_fill(absent, IMPOSSIBLE)
        innermost = (self.pointer(hidden, heads).squeeze(-1) + prior).log_softmax(-1)
        hidden = self._reconsider(hidden, content, innermost.detach().exp().to(hidden.dtype))
        logits = self.readout(hidden, heads)
        return Pairs(hidden, innermost, logits[..., 0] + prior, logits[..., 1:])

    def _reconsider(self, hidden: Tensor, content: Tensor, pointer: Tensor) -> Tensor:
        pointed_at = self.pointed_at(pointer[:, None] @ hidden)
        # Whether the candidate is the innermost source, and whether it comes after that one.
        standing = self.standing(torch.stack([pointer, pointer.cumsum(-1) - pointer], -1))
        output: Tensor = self.second(self.own(hidden) + (content + pointed_at) + standing)
        return output


class ParentScorer(nn.Module):
    """Chooses each source's parent among the other sources of the same target."""

    def __init__(self) -> None:
        super().__init__()
        self.child = nn.Linear(WIDTH, WIDTH)
        self.parent = nn.Linear(WIDTH, WIDTH, bias=False)
        self.distance = Distance()
        self.output = nn.Sequential(Activation(), nn.Linear(WIDTH, 1, bias=False))

    def forward(self, hidden: Tensor, slots: Tensor) -> Tensor:
        """Logits [targets, child, parent] over `slots` [targets, sources], which hold columns."""
        chosen, columns = at_slots(hidden, slots), slots.clamp(min=0)
        distance = self.distance(columns[:, :, None], columns[:, None])
        features = self.child(chosen)[:, :, None] + self.parent(chosen)[:, None] + distance
        logits: Tensor = self.output(features).squeeze(-1).float()
        itself = torch.eye(slots.shape[1], dtype=torch.bool, device=slots.device)
        return logits.masked_fill(itself | (slots == UNKNOWN)[:, None], IMPOSSIBLE)


def at_slots(values: Tensor, slots: Tensor) -> Tensor:
    """From `values` [targets, candidates, size], the columns in `slots` [targets, sources]."""
    return values.gather(1, slots.clamp(min=0)[..., None].expand(-1, -1, values.shape[-1]))


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    # Unlike `table[rows]`, this has a quick and repeatable backward pass on the CPU.
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])
