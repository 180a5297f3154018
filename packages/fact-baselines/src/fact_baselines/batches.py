"""Examples as tensors. Sentences lie in a grid; spans are flat lists of places in it."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from fact_baselines.examples import UNKNOWN, Example, Tag
from fact_baselines.sentences import FIRST_WORD, Kind
from fact_train import Batch, TokenGrid, round_up


class Batcher:
    """Builds the tensors for one batch of examples.

    With `fixed_shapes`, lists are padded to a multiple of the grid's size, so that the grid's
    shape nearly always decides all the others.
    """

    def __init__(
        self, examples: Sequence[Example], layout: TokenGrid, fixed_shapes: bool = False
    ) -> None:
        self.examples = examples
        self.layout = layout
        self.fixed_shapes = fixed_shapes

    def grid(self, padding_id: int) -> Batch:
        """The encoder's input."""
        return {
            "ids": self.layout.fill([e.sentence.ids for e in self.examples], padding_id),
            "positions": self.layout.positions(),
            "segments": self.layout.segments(),
        }

    def words(self) -> Batch:
        """Every column of every sentence: its subwords, its kind and its head."""
        kinds = [kind for e in self.examples for kind in e.sentence.kinds]
        heads = [e.head for e in self.examples for _ in e.sentence.kinds]
        size = self._room(len(kinds), 2)
        tokens, owners = self._spans([e.sentence.column_tokens for e in self.examples], size, 2)
        return {
            "word_tokens": tokens,
            "word_owners": owners,
            "kinds": _padded(kinds, size, Kind.WORD),
            "word_heads": _padded(heads, size, 0),
        }

    def targets(self) -> Batch:
        """Every target's subwords, and its `places` as the pair scorer takes them."""
        size = self._target_room()
        spans = [[e.sentence.tokens(t.span) for t in e.targets] for e in self.examples]
        tokens, owners = self._spans(spans, size, 1)
        counts = [len(e.sentence.columns) for e in self.examples]
        rows = [
            (e.head, first, count, min(e.sentence.columns_of(t.span).start, count - 1))
            for e, first, count in zip(
                self.examples, accumulate([0, *counts]), counts, strict=False
            )
            for t in e.targets
        ]
        places = torch.tensor(rows + [(0, 0, 1, 0)] * (size - len(rows)))
        return {"target_tokens": tokens, "target_owners": owners, "places": places}

    def answers(self) -> Batch:
        """Each target's score, and the column, label and parent of each of its sources."""
        targets = [(e.covers, t) for e in self.examples for t in e.targets]
        size, most = self._target_room(), max((len(t.nodes) for _, t in targets), default=1)
        shape = (size, round_up(max(most, 4)) if self.fixed_shapes else most)
        slots, labels, parents = np.full((3, *shape), UNKNOWN)
        leaves = np.zeros(shape, dtype=bool)
        scores, weights = np.zeros((2, size), dtype=np.float32)
        for row, (covers, target) in enumerate(targets):
            above = [node.parent for node in target.nodes]
            slots[row, : len(above)] = [node.columns[0] for node in target.nodes]
            labels[row, : len(above)] = [node.label for node in target.nodes]
            if covers == "chains":
                parents[row, : len(above)] = above
            if covers != "author":
                leaves[row, : len(above)] = [slot not in above for slot in range(len(above))]
            if target.score is not None:
                scores[row], weights[row] = target.score, target.weight
        arrays = {"slots": slots, "labels": labels, "parents": parents, "leaves": leaves}
        arrays |= {"scores": scores, "weights": weights}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def tags(self) -> Batch:
        """The tagger's answers, a row for each of `words`."""
        known = np.concatenate([e.tags for e in self.examples if e.tags is not None])
        tags = np.full((self._room(len(known), 2), len(Tag)), UNKNOWN, dtype=np.int8)
        tags[: len(known)] = known
        return {"tags": torch.from_numpy(tags)}

    def links(self) -> Batch:
        """For each target and column, whether that is a source of it."""
        widest = max(len(e.sentence.columns) for e in self.examples)
        if self.fixed_shapes:
            widest = _multiple(widest, self.layout.width + FIRST_WORD)
        links = np.full((self._target_room(), widest), UNKNOWN, dtype=np.int8)
        pairs = ((example, target) for example in self.examples for target in example.targets)
        for row, (example, target) in zip(links, pairs, strict=False):
            if example.covers != "author":
                row[Kind.GEN : len(example.sentence.columns)] = 0
                row[[node.columns[0] for node in target.nodes[1:]]] = 1
        return {"links": torch.from_numpy(links)}

    def _spans(
        self, spans: Sequence[Sequence[range]], size: int, grids: float
    ) -> tuple[Tensor, Tensor]:
        placed = [
            (s, span) for s, own in zip(self.layout.starts, spans, strict=True) for span in own
        ]
        tokens = [start + token for start, span in placed for token in span]
        owners = [owner for owner, (_, span) in enumerate(placed) for _ in span]
        room = self._room(len(tokens), grids)
        return _padded(tokens, room, 0), _padded(owners, room, size)

    def _target_room(self) -> int:
        return self._room(sum(len(example.targets) for example in self.examples), 0.25)

    def _room(self, count: int, grids: float) -> int:
        """Room for `count` items, and at least one; with fixed shapes, in steps of `grids`."""
        step = int(self.layout.rows * self.layout.width * grids) if self.fixed_shapes else 1
        return _multiple(max(count, 1), max(step, 1))


def _multiple(count: int, step: int) -> int:
    return -(-count // step) * step


def _padded(values: Sequence[int], size: int, padding: int) -> Tensor:
    array = np.full(size, padding, dtype=np.int64)
    array[: len(values)] = values
    return torch.from_numpy(array)
