"""The demo: a synthetic data set, a model fine-tuned on it, and a real `forget` run on that model."""
