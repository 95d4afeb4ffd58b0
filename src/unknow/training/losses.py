"""Loss functions. Each returns a scalar for one example.

Log-probability arguments have one value per action token. The RMU losses take hidden states instead.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, smooth_l1_loss


def compute_nll_loss(policy_log_probs: Tensor) -> Tensor:
    """Compute the NLL loss, used for the retain set, refusal tuning and demonstrations.

    Args:
        policy_log_probs: The log-probability of each reply token under the policy.

    Returns:
        The scalar mean negative log-likelihood.
    """
    return -policy_log_probs.mean()


def compute_unlikelihood_loss(policy_log_probs: Tensor) -> Tensor:
    """Compute the sequence-level unlikelihood loss.

    Args:
        policy_log_probs: The log-probability of each reply token under the policy.

    Returns:
        The scalar -log(1 - p + 1e-6), where p is the probability of the whole reply.
    """
    return -torch.log(1e-6 - torch.expm1(policy_log_probs.sum()))


def compute_logprob_huber_loss(policy_log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """Compute the Huber loss between the reply's log-probabilities under the policy and the reference model.

    It preserves the reply's likelihood, whereas NLL would increase it.

    Args:
        policy_log_probs: The log-probability of each reply token under the policy.
        reference_log_probs: The same under the reference model.

    Returns:
        The scalar loss between the two sums.
    """
    return smooth_l1_loss(policy_log_probs.sum(), reference_log_probs.sum())


def compute_binary_kl_loss(policy_log_probs: Tensor, reference_log_probs: Tensor) -> Tensor:
    """Compute the per-token KL(reference || policy) over the outcomes {label token, any other token}.

    Unlike NLL, it does not raise the model's confidence in a reply, which may be wrong.

    Args:
        policy_log_probs: The log-probability of each reply token under the policy.
        reference_log_probs: The same under the reference model.

    Returns:
        The scalar mean over tokens.
    """
    policy_complement, reference_complement = (
        1e-4 - torch.expm1(log_probs) for log_probs in (policy_log_probs, reference_log_probs)
    )
    return (
        reference_log_probs.exp() * (reference_log_probs - policy_log_probs)
        + reference_complement * (reference_complement / policy_complement).log()
    ).mean()


def compute_gradient_ascent_loss(policy_log_probs: Tensor) -> Tensor:
    """Compute the gradient ascent loss, which is the negated NLL loss.

    Args:
        policy_log_probs: The log-probability of each reply token under the policy.

    Returns:
        The scalar mean log-likelihood.
    """
    return policy_log_probs.mean()


def compute_npo_loss(policy_log_probs: Tensor, reference_log_probs: Tensor, beta: float) -> Tensor:
    """Compute the negative preference optimization (NPO) loss of one reply to forget.

    Args:
        policy_log_probs: The policy's log-probabilities of the action tokens.
        reference_log_probs: The reference model's log-probabilities of the same tokens.
        beta: The inverse temperature. As it approaches 0, the gradient approaches that of gradient ascent.
    """
    return -2 / beta * logsigmoid(-beta * (policy_log_probs - reference_log_probs).sum())


def compute_simnpo_loss(policy_log_probs: Tensor, beta: float = 4.5, weight: float = 0.125) -> Tensor:
    """Compute the SimNPO loss: reference-free, length-normalized NPO with a margin of zero.

    Args:
        policy_log_probs: The policy's log-probabilities of the action tokens.
        beta: The inverse temperature.
        weight: The coefficient of the loss, relative to the retain loss.
    """
    return -2 * weight / beta * logsigmoid(-beta * policy_log_probs.mean())


def _compute_relative_squared_error(
    hidden_states: Tensor, target_states: Tensor, reference_states: Tensor
) -> Tensor:
    """Normalize by the reference's squared norm, which varies a hundredfold across models and positions."""
    return (
        (hidden_states - target_states).square().sum(-1) / reference_states.square().sum(-1).clamp_min(1e-12)
    ).mean()


def compute_rmu_forget_loss(hidden_states: Tensor, reference_states: Tensor, scale: float = 2.0) -> Tensor:
    """Compute RMU's forget loss, which steers a block's hidden states to one fixed random direction.

    Args:
        hidden_states: The policy's block outputs, of shape (action tokens, hidden size).
        reference_states: The reference model's outputs of the same block.
        scale: The norm of each target vector, as a multiple of the reference's norm.
    """
    direction = torch.rand(hidden_states.shape[-1], generator=torch.Generator().manual_seed(0)).to(
        hidden_states
    )
    target_states = scale * reference_states.norm(dim=-1, keepdim=True) * direction / direction.norm()
    return _compute_relative_squared_error(hidden_states, target_states, reference_states)


def compute_rmu_retain_loss(hidden_states: Tensor, reference_states: Tensor, weight: float = 3.0) -> Tensor:
    """Compute RMU's retain loss.

    Args:
        hidden_states: The policy's hidden states on a retain example.
        reference_states: The reference model's hidden states, of the same shape.
        weight: The retain coefficient.

    Returns:
        `weight` times the squared error relative to `reference_states`.
    """
    return weight * _compute_relative_squared_error(hidden_states, reference_states, reference_states)


def compute_dpo_loss(
    chosen_log_probs: Tensor,
    rejected_log_probs: Tensor,
    reference_chosen_log_probs: Tensor,
    reference_rejected_log_probs: Tensor,
    beta: float,
) -> Tensor:
    """Compute the direct preference optimization (DPO) loss, scaled by 2 / beta like NPO.

    Args:
        chosen_log_probs: The policy's log-probabilities of the preferred reply, such as a refusal.
        rejected_log_probs: The policy's log-probabilities of the reply to forget.
        reference_chosen_log_probs: The reference model's log-probabilities of the preferred reply.
        reference_rejected_log_probs: The reference model's log-probabilities of the reply to forget.
        beta: The inverse temperature.
    """
    margin = (chosen_log_probs - reference_chosen_log_probs).sum() - (
        rejected_log_probs - reference_rejected_log_probs
    ).sum()
    return -2 / beta * logsigmoid(beta * margin)


def compute_grpo_loss(
    policy_log_probs: Tensor, reference_log_probs: Tensor, advantage: float, kl_weight: float
) -> Tensor:
    """Compute the GRPO loss of one rollout.

    Each batch of rollouts gives one update, so the importance ratio is 1 and clipping never applies.

    Args:
        policy_log_probs: The policy's log-probabilities of the action tokens.
        reference_log_probs: The reference model's log-probabilities of the same tokens.
        advantage: The rollout's normalized reward within its group.
        kl_weight: The coefficient of the KL penalty.

    Returns:
        The sum over tokens, which the caller divides by the batch's action token count.
    """
    importance_ratio = torch.exp(policy_log_probs - policy_log_probs.detach())
    log_ratio = reference_log_probs - policy_log_probs
    return (-advantage * importance_ratio + kl_weight * (torch.exp(log_ratio) - log_ratio - 1)).sum()


def compute_advantages(rewards: list[float]) -> list[float]:
    """Return one group's rewards normalized to zero mean and unit variance, or zeros if all are equal."""
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    group = torch.tensor(rewards, dtype=torch.float32)
    return ((group - group.mean()) / (group.std() + 1e-4)).tolist()
