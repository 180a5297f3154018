"""Turn a batch of examples into tensors.

The subwords of all sentences lie in one grid, and several sentences may share a row. Words and
targets are flat lists over the whole batch. Each points at its subwords by their places in the
flattened grid.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fact_baselines.examples import UNKNOWN, SpanExample, WordTag
from fact_baselines.sentences import FIRST_WORD, ColumnKind
from fact_train import Batch, TokenGrid, round_up

# With fixed shapes, a list is padded to a multiple of this many items for each place in the grid.
_WORDS_PER_PLACE = 2.0
_TARGETS_PER_PLACE = 0.25
_TARGET_TOKENS_PER_PLACE = 1.0
# With fixed shapes, each target has room for at least this many sources.
_FEWEST_SOURCES = 4


class BatchBuilder:
    """Builds the tensors of one batch. Each method returns a few of them by name.

    A CUDA graph is captured for each different shape of batch. So with `fixed_shapes`, every list
    is padded generously, and the shape of the grid nearly always decides all the other shapes.
    """

    def __init__(
        self, examples: Sequence[SpanExample], grid: TokenGrid, fixed_shapes: bool = False
    ) -> None:
        self.examples = examples
        self.grid = grid
        self.fixed_shapes = fixed_shapes

    def encoder_input(self, padding_id: int) -> Batch:
        """Return the grids of subword ids, of positions, and of sentence numbers."""
        ids = [example.sentence.ids for example in self.examples]
        return {
            "ids": self.grid.fill(ids, padding_id),
            "positions": self.grid.positions(),
            "segments": self.grid.segments(),
        }

    def words(self) -> Batch:
        """Return the subwords, the kind and the head number of every column of every sentence."""
        kinds: list[int] = []
        head_numbers: list[int] = []
        for example in self.examples:
            kinds += example.sentence.kinds
            head_numbers += [example.head_number] * len(example.sentence.kinds)
        size = self._padded_size(len(kinds), _WORDS_PER_PLACE)
        spans = [example.sentence.column_tokens for example in self.examples]
        tokens, owners = self._pooling_input(spans, size, _WORDS_PER_PLACE)
        return {
            "word_tokens": tokens,
            "word_owners": owners,
            "word_kinds": _padded(kinds, size, ColumnKind.WORD),
            "word_heads": _padded(head_numbers, size, 0),
        }

    def targets(self) -> Batch:
        """Return the subwords and the head number of every target, and its place among the words.

        A row of `target_places` holds the row in `words()` at which the target's sentence starts,
        the number of columns in that sentence, and the target's own column.
        """
        spans = []
        head_numbers = []
        places = []
        first_row = 0
        for example in self.examples:
            sentence = example.sentence
            column_count = len(sentence.columns)
            spans.append([sentence.tokens_of(target.span) for target in example.targets])
            for target in example.targets:
                column = min(sentence.columns_of(target.span).start, column_count - 1)
                places.append((first_row, column_count, column))
                head_numbers.append(example.head_number)
            first_row += column_count
        size = self._padded_target_count()
        tokens, owners = self._pooling_input(spans, size, _TARGET_TOKENS_PER_PLACE)
        padding = [(0, 1, 0)] * (size - len(places))
        return {
            "target_tokens": tokens,
            "target_owners": owners,
            "target_heads": _padded(head_numbers, size, 0),
            "target_places": torch.tensor(places + padding),
        }

    def gold_scores(self) -> Batch:
        """Return each target's score and its weight. A target with no score weighs 0."""
        scores = np.zeros(self._padded_target_count(), dtype=np.float32)
        weights = np.zeros_like(scores)
        targets = (target for example in self.examples for target in example.targets)
        for row, target in enumerate(targets):
            if target.score is not None:
                scores[row] = target.score
                weights[row] = target.weight
        return {"scores": torch.from_numpy(scores), "weights": torch.from_numpy(weights)}

    def gold_sources(self) -> Batch:
        """Return four tables [targets, sources], in which each target's first source is the author.

        They hold a source's first column, its label, its parent, and whether it has no child.
        """
        targets = [
            (example.coverage, target) for example in self.examples for target in example.targets
        ]
        most_sources = max((len(target.sources) for _, target in targets), default=1)
        if self.fixed_shapes:
            most_sources = round_up(max(most_sources, _FEWEST_SOURCES))
        shape = (self._padded_target_count(), most_sources)
        columns = np.full(shape, UNKNOWN)
        labels = np.full(shape, UNKNOWN)
        parents = np.full(shape, UNKNOWN)
        is_innermost = np.zeros(shape, dtype=bool)
        for row, (coverage, target) in enumerate(targets):
            count = len(target.sources)
            parent_places = [source.parent for source in target.sources]
            columns[row, :count] = [source.columns.start for source in target.sources]
            labels[row, :count] = [source.label for source in target.sources]
            if coverage.chains:
                parents[row, :count] = parent_places
            if coverage.sources:
                is_innermost[row, :count] = [place not in parent_places for place in range(count)]
        return {
            "source_columns": torch.from_numpy(columns),
            "labels": torch.from_numpy(labels),
            "parents": torch.from_numpy(parents),
            "is_innermost": torch.from_numpy(is_innermost),
        }

    def gold_tags(self) -> Batch:
        """Return the right answers of the tagger, with one row for each row of `words()`."""
        known = np.concatenate([e.tags for e in self.examples if e.tags is not None])
        size = self._padded_size(len(known), _WORDS_PER_PLACE)
        tags = np.full((size, len(WordTag)), UNKNOWN, dtype=np.int8)
        tags[: len(known)] = known
        return {"tags": torch.from_numpy(tags)}

    def gold_links(self) -> Batch:
        """Return a table [targets, columns] that says whether a column is a source of a target."""
        width = max(len(example.sentence.columns) for example in self.examples)
        if self.fixed_shapes:
            width = _next_multiple(width, self.grid.width + FIRST_WORD)
        links = np.full((self._padded_target_count(), width), UNKNOWN, dtype=np.int8)
        targets = ((example, target) for example in self.examples for target in example.targets)
        for row, (example, target) in enumerate(targets):
            if example.coverage.sources:
                # The author is a source of every target, so that column teaches nothing.
                links[row, ColumnKind.AUTHOR + 1 : len(example.sentence.columns)] = 0
                links[row, [source.columns.start for source in target.sources[1:]]] = 1
        return {"links": torch.from_numpy(links)}

    def _pooling_input(
        self, spans: Sequence[Sequence[range]], span_count: int, items_per_place: float
    ) -> tuple[Tensor, Tensor]:
        """Return the place in the grid of every subword of every span, and its span's number.

        `spans` has a list for each sentence. Padding gets the span number `span_count`.
        """
        places: list[int] = []
        owners: list[int] = []
        span_number = 0
        for start, sentence_spans in zip(self.grid.starts, spans, strict=True):
            for tokens in sentence_spans:
                places += range(start + tokens.start, start + tokens.stop)
                owners += [span_number] * len(tokens)
                span_number += 1
        size = self._padded_size(len(places), items_per_place)
        return _padded(places, size, 0), _padded(owners, size, span_count)

    def _padded_target_count(self) -> int:
        count = sum(len(example.targets) for example in self.examples)
        return self._padded_size(count, _TARGETS_PER_PLACE)

    def _padded_size(self, count: int, items_per_place: float) -> int:
        """Return the length to which a list of `count` items is padded. It is at least 1."""
        count = max(count, 1)
        if not self.fixed_shapes:
            return count
        step = int(self.grid.rows * self.grid.width * items_per_place)
        return _next_multiple(count, max(step, 1))


def _next_multiple(count: int, step: int) -> int:
    return math.ceil(count / step) * step


def _padded(values: Sequence[int], size: int, padding: int) -> Tensor:
    array = np.full(size, padding, dtype=np.int64)
    array[: len(values)] = values
    return torch.from_numpy(array)
