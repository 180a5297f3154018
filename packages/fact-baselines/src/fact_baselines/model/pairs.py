"""The scorer of (target, source) pairs, and the scorer of each source's parent.

The candidates for a target's sources are the columns of its sentence: AUTHOR, GEN, DUMMY and
every word. They are scored in two rounds.

1. The *pointer* is a softmax over the candidates that chooses the innermost source. Because it
   is a softmax, the words of one name compete with each other.
2. Each candidate then says whether it is a source of the target (a *link*), and with which label.
   It knows where the pointer went, so an outer source can learn to say UU when the commitment is
   the inner source's.

The names of the attributes here are the names of the weights in saved runs. Do not change them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fact_baselines.examples import UNKNOWN
from fact_baselines.model.heads import WIDTH, NormalizedGelu, Readout
from fact_baselines.sentences import FIRST_WORD
from fact_eval import LABELS

#: The logit of a choice that is not allowed. Minus infinity would make the gradients NaN.
IMPOSSIBLE = -1e9
# A new bucket of distances starts at each of these numbers of columns.
_BUCKET_STARTS = (1, 2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 64)
# How many kinds of words `WordsBetween` learns to count.
_DETECTORS = 32


class CandidateWords(NamedTuple):
    """What the pair scorer knows of each word of a batch, whatever the target is."""

    #: The word's features as a source [words, 2 * WIDTH].
    features: Tensor
    #: The result of `WordsBetween.running_counts` [words, detectors].
    running_counts: Tensor
    #: The log of the tagger's probability that the word is a source of anything [words].
    prior: Tensor


class PairScores(NamedTuple):
    """What the pair scorer says of every target and candidate."""

    #: The state of each pair [targets, candidates, WIDTH], which the parent scorer reads.
    hidden: Tensor
    #: The log of the probability of being the innermost source [targets, candidates].
    pointer: Tensor
    #: The logit of being a source of the target at all [targets, candidates].
    link_logits: Tensor
    #: The logit of each label [targets, candidates, labels].
    label_logits: Tensor


class DistanceEmbedding(nn.Module):
    """An embedding of the signed distance between two columns. Far distances share a row."""

    bucket_starts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bucket_starts", torch.tensor(_BUCKET_STARTS), persistent=False)
        self.table = nn.Embedding(FIRST_WORD + 2 * len(_BUCKET_STARTS) + 1, WIDTH)
        nn.init.normal_(self.table.weight, std=0.1)

    def forward(self, origin: Tensor, column: Tensor) -> Tensor:
        distance = column - origin
        bucket = torch.bucketize(distance.abs(), self.bucket_starts, right=True) * distance.sign()
        row_of_distance_0 = FIRST_WORD + len(_BUCKET_STARTS)
        # AUTHOR, GEN and DUMMY have no place in the text, so each has a row of its own.
        rows = torch.where(column < FIRST_WORD, column, row_of_distance_0 + bucket)
        embedded: Tensor = self.table(rows)
        return embedded


class WordsBetween(nn.Module):
    """Learns to count what lies between two words, such as quotation marks and other speakers."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.detect = nn.Linear(size, _DETECTORS)
        self.project = nn.Linear(_DETECTORS, WIDTH, bias=False)

    def running_counts(self, words: Tensor) -> Tensor:
        """Return each detector's total over all words up to each word [words, detectors]."""
        detected: Tensor = self.detect(words).relu()
        # In double precision, the sentences before a sentence cannot change its counts.
        # Apple's GPU has only single precision.
        return detected.to(torch.float32 if detected.is_mps else torch.float64).cumsum(0)

    def forward(
        self, running_counts: Tensor, one: Tensor, other: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """Return the features of the words that lie strictly between the rows `one` and `other`."""
        earlier = torch.minimum(one, other)
        before_later = (torch.maximum(one, other) - 1).clamp(min=0)
        counts = _rows_of(running_counts, before_later) - _rows_of(running_counts, earlier)
        features: Tensor = self.project(counts.clamp(min=0).to(dtype).log1p())
        return features


class PairScorer(nn.Module):
    """Scores every column of a sentence as a source of each of the sentence's targets."""

    def __init__(self, size: int, head_names: Sequence[str]) -> None:
        super().__init__()
        # The first round.
        self.target = nn.Linear(size, 3 * WIDTH)
        self.source = nn.Linear(size, 2 * WIDTH)
        self.distance = DistanceEmbedding()
        self.between = WordsBetween(size)
        self.first = NormalizedGelu()
        self.pointer = Readout(head_names, 1)
        # The second round.
        self.own = nn.Linear(WIDTH, WIDTH)
        self.pointed_at = nn.Linear(WIDTH, WIDTH, bias=False)
        self.standing = nn.Linear(2, WIDTH, bias=False)
        self.second = NormalizedGelu()
        self.readout = Readout(head_names, 1 + len(LABELS))

    def prepare(self, words: Tensor, source_logits: Tensor) -> CandidateWords:
        """Do the work that all targets share, from the tagger's states and its SOURCE logits."""
        return CandidateWords(
            features=self.source(words),
            running_counts=self.between.running_counts(words),
            prior=functional.logsigmoid(source_logits),
        )

    def forward(
        self,
        targets: Tensor,
        head_numbers: Tensor,
        places: Tensor,
        candidates: CandidateWords,
        width: int,
    ) -> PairScores:
        """Score `targets` [targets, size] against the first `width` columns of their sentences.

        `places` [targets, 3] is the tensor `target_places` of `BatchBuilder.targets`.
        """
        first_row, column_count, target_column = places.split(1, dim=1)  # [targets, 1]
        columns = torch.arange(width, device=places.device).expand(len(places), -1)
        is_padding = columns >= column_count
        rows = first_row + columns.masked_fill(is_padding, 0)  # [targets, width]
        prior = _rows_of(candidates.prior, rows).masked_fill(is_padding, IMPOSSIBLE)

        target, target_factor, target_content = self.target(targets)[:, None].chunk(3, -1)
        source, source_factor = _rows_of(candidates.features, rows).chunk(2, -1)
        distance = self.distance(target_column, columns)
        target_row = first_row + target_column
        between = self.between(candidates.running_counts, target_row, rows, source.dtype)
        hidden = self.first(target + source + target_factor * source_factor + distance + between)
        pointer = (self.pointer(hidden, head_numbers).squeeze(-1) + prior).log_softmax(-1)

        hidden = self._second_round(hidden, target_content, pointer.detach().exp().to(hidden.dtype))
        logits = self.readout(hidden, head_numbers)
        return PairScores(hidden, pointer, logits[..., 0] + prior, logits[..., 1:])

    def _second_round(self, hidden: Tensor, target_content: Tensor, pointer: Tensor) -> Tensor:
        """Return the pairs' new states, given the pointer's probabilities [targets, width]."""
        innermost = self.pointed_at(pointer[:, None] @ hidden)  # [targets, 1, WIDTH]
        # The probabilities that a candidate is the innermost source, and that it comes after it.
        comes_after = pointer.cumsum(-1) - pointer
        standing = self.standing(torch.stack([pointer, comes_after], -1))
        output: Tensor = self.second(self.own(hidden) + (target_content + innermost) + standing)
        return output


class ParentScorer(nn.Module):
    """Chooses each source's parent among the other sources of the same target."""

    def __init__(self) -> None:
        super().__init__()
        self.child = nn.Linear(WIDTH, WIDTH)
        self.parent = nn.Linear(WIDTH, WIDTH, bias=False)
        self.distance = DistanceEmbedding()
        self.output = nn.Sequential(NormalizedGelu(), nn.Linear(WIDTH, 1, bias=False))

    def forward(self, hidden: Tensor, source_columns: Tensor) -> Tensor:
        """Return the logits [targets, child, parent] for `source_columns` [targets, sources]."""
        sources = at_columns(hidden, source_columns)  # [targets, sources, WIDTH]
        columns = source_columns.clamp(min=0)
        distance = self.distance(columns[:, :, None], columns[:, None])
        features = self.child(sources)[:, :, None] + self.parent(sources)[:, None] + distance
        logits: Tensor = self.output(features).squeeze(-1).float()
        is_itself = torch.eye(columns.shape[1], dtype=torch.bool, device=columns.device)
        is_padding = (source_columns == UNKNOWN)[:, None]
        return logits.masked_fill(is_itself | is_padding, IMPOSSIBLE)


def at_columns(values: Tensor, source_columns: Tensor) -> Tensor:
    """Return `values` [targets, candidates, size] at `source_columns` [targets, sources]."""
    index = source_columns.clamp(min=0)[..., None].expand(-1, -1, values.shape[-1])
    return values.gather(1, index)


def _rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`, by a way whose backward pass is quick and repeatable on the CPU."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])
