"""Static analysis of regular expressions."""
