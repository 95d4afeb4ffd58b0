"""Loss functions, the training loop, trainable weights and checkpoints."""
