"""Text processing: normalization, decoding, sentence segmentation and entity spans."""
