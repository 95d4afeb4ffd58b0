"""Logistic regression probes for all attention heads, fitted in one batch."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import rankdata
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor

FOLD_COUNT = 5
_ITERATION_COUNT = 40


def _fit_logistic_regressions(features: Tensor, one_hot_labels: Tensor) -> Tensor:
    """Minimize scikit-learn's default objective by Nesterov's method, with a step size per head.

    features has the shape (head, row, dimension), and its last column is all ones for the intercept.
    """
    direction = features.new_ones((len(features), features.shape[2], 1))
    for _ in range(8):
        direction = features.mT @ (features @ direction)
        direction /= (max_eigenvalue := direction.norm(dim=1, keepdim=True))
    penalty_mask = torch.ones_like(direction)
    penalty_mask[:, -1] = 0
    step_size = 1 / (max_eigenvalue / 2 + 1)
    weights = lookahead_weights = features.new_zeros(
        (len(features), features.shape[2], one_hot_labels.shape[1])
    )
    for iteration in range(_ITERATION_COUNT):
        # The class dimension precedes the row dimension, because softmax over a short last dimension is slow.
        residuals = (lookahead_weights.mT @ features.mT).softmax(1) - one_hot_labels.T
        updated_weights = lookahead_weights - step_size * (
            (residuals @ features).mT + penalty_mask * lookahead_weights
        )
        weights, lookahead_weights = (
            updated_weights,
            updated_weights + iteration / (iteration + 3) * (updated_weights - weights),
        )
    return weights


def cross_validate_head_aucs(
    outputs: Tensor, labels: Sequence[int], groups: Sequence[int], seed: int
) -> Tensor:
    """Return the cross-validated one-vs-rest macro AUC of each head in outputs (row, head, dimension).

    Rows of one group share a fold. AUCs are computed per fold, because the differing intercepts of the folds
    would bias a pooled AUC below chance.
    """
    classes = np.asarray(labels)
    one_hot_labels = torch.nn.functional.one_hot(torch.tensor(labels)).to(outputs.device, torch.float32)
    outputs_by_head, fold_aucs = outputs.float().transpose(0, 1), []
    for train_indices, test_indices in StratifiedGroupKFold(
        FOLD_COUNT, shuffle=True, random_state=seed
    ).split(classes, classes, groups):
        mean, std = (
            outputs_by_head[:, train_indices].mean(1, keepdim=True),
            outputs_by_head[:, train_indices].std(1, keepdim=True),
        )
        features = torch.nn.functional.pad((outputs_by_head - mean) / std.clamp_min(1e-6), (0, 1), value=1)
        log_probs = (
            features[:, test_indices]
            @ _fit_logistic_regressions(features[:, train_indices], one_hot_labels[train_indices])
        ).log_softmax(-1)
        for label in range(one_hot_labels.shape[1]):
            positive_count = int((is_positive := classes[test_indices] == label).sum())
            if pair_count := positive_count * (len(test_indices) - positive_count):
                ranks = rankdata(log_probs[:, :, label].cpu().numpy(), axis=1)
                fold_aucs.append(
                    (ranks[:, is_positive].sum(1) - positive_count * (positive_count + 1) / 2) / pair_count
                )
    return torch.tensor(np.mean(fold_aucs, 0)) if fold_aucs else torch.full((len(outputs_by_head),), 0.5)
