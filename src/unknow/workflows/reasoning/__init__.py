"""Answer attribution (reasoning versus retrieval) and FARL training."""
