"""File parsers that produce searchable chunks and can write a copy without selected chunks."""
