"""Whether a learning harness helps a model, measured against a teacher."""
