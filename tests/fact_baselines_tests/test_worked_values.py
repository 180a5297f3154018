"""LDS, the losses and pooling against values worked on paper."""

from math import log, sqrt

import pytest
import torch

from fact_baselines.attitudes import attitude_with_score, best_tree
from fact_baselines.examples import UNKNOWN
from fact_baselines.model.losses import binary_loss, label_loss, score_loss
from fact_baselines.model.pooling import SpanPooling
from fact_baselines.smoothing import lds_weights, score_bin
from fact_eval.records import Mention


def test_scores_fall_in_fifty_bins_with_both_ends_inside():
    # A bin is 0.12 wide: (score + 3) / 0.12, rounded down.
    bins = {-3: 0, -2.5: 4, -0.5: 20, 0: 25, 0.5: 29, 2.5: 45, 3: 49}
    assert {score: score_bin(score) for score in bins} == bins


def test_every_edge_belongs_to_the_bin_above_it():
    assert [score_bin(round(-3 + 0.12 * n, 2)) for n in range(50)] == list(range(50))


def test_lds_weights_are_inverse_smoothed_counts_with_mean_one():
    # Bin 49 holds 3, bin 48 none, bin 47 one, bin 0 one. Nothing lies beyond the ends.
    scores = [3, 3, 3, 2.7, -3]
    smoothed = {49: 3 + 0.8583, 48: 4 * 0.9458, 47: 1 + 3 * 0.8583, 0: 1}
    scale = 5 / (3 / 3.8583 + 1 / 3.5749 + 1)
    weights = lds_weights(scores)
    assert {n: weights[n] for n in smoothed} == pytest.approx(
        {n: scale / count for n, count in smoothed.items()}
    )
    assert [weights[49], weights[47], weights[0]] == pytest.approx(
        [0.6299, 0.6799, 2.4304], abs=1e-4
    )
    assert sum(weights[score_bin(score)] for score in scores) == pytest.approx(5)


def test_an_empty_bin_with_empty_neighbours_weighs_nothing():
    assert lds_weights([3, -3])[3:47] == [0] * 44
    assert lds_weights([]) == [0] * 50


def test_the_square_root_variant_smooths_the_roots_of_the_counts():
    weights = lds_weights([3] * 9 + [2.8] * 4 + [0], square_root=True)
    assert weights[49] / weights[25] == pytest.approx(1 / (sqrt(9) + 0.9458 * sqrt(4)))


def test_smooth_l1_is_weighted_example_by_example():
    # Errors 0.5 and 6 cost 0.5 ** 2 / 2 and 6 - 0.5.
    predicted, gold, weights = torch.tensor([[2.5, 3.0, 1.0], [3.0, -3.0, 0.0], [2.0, 0.5, 0.0]])
    assert score_loss(predicted, gold, weights).item() == pytest.approx(2 * 0.125 + 0.5 * 5.5)


def test_focal_loss_scales_each_example_and_not_the_mean():
    logits = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.5, 0.5]]).log()
    labels = torch.tensor([0, 1, UNKNOWN])
    assert label_loss(logits, labels).item() == pytest.approx(-log(0.9) - log(0.2))
    focal = -(0.1**2) * log(0.9) - 0.8**2 * log(0.2)
    assert label_loss(logits, labels, gamma=2).item() == pytest.approx(focal)


def test_an_unknown_answer_costs_nothing():
    logits, answers = torch.tensor([0.0, log(3), 50.0]), torch.tensor([1, 0, UNKNOWN])
    assert binary_loss(logits, answers).item() == pytest.approx(log(2) + log(4))


def test_pooling_is_a_softmax_within_each_span():
    pooling = SpanPooling(2)
    pooling.score.weight.data = torch.tensor([[1.0, 0.0]])
    # The first span's scores are 0 and log 3, so its weights are 1/4 and 3/4. The last row pads.
    states = torch.tensor([[0, 4], [log(3), 8], [900, -1], [-900, 2], [5, 5]])
    pooled = pooling(states, torch.tensor([0, 0, 1, 2, 4]), 4)
    expected = torch.tensor([[0.75 * log(3), 7], [900, -1], [-900, 2], [0, 0]])
    torch.testing.assert_close(pooled, expected)


@pytest.mark.parametrize(
    ("output", "score", "label"),
    [
        (3.4, 3, "CT+"),
        (2.5, 2.5, "CT+"),
        (0.49999, 0.5, "PR+"),
        (-0.5, -0.5, "PR-"),
        (-9, -3, "CT-"),
    ],
)
def test_a_regression_output_stays_on_the_scale_and_agrees_with_its_label(output, score, label):
    attitude = attitude_with_score((), Mention("fell"), output)
    assert (attitude.score, attitude.label) == (score, label)


def test_sources_that_name_each_other_as_parent_still_hang_under_the_author():
    assert best_tree([[0, 0, 0], [0.1, 0, 0.9], [0.3, 0.7, 0]]) == [(2, 0), (1, 2)]
