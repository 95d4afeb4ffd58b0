"""Embed texts with a local Sentence Transformers model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer

from unknow.core.errors import UnknowError
from unknow.models.kernels import disable_hub_kernels


class Embedder:
    """A Sentence Transformers model that caches the embedding of each text."""

    def __init__(self, name: str) -> None:
        disable_hub_kernels()
        try:
            self._model = SentenceTransformer(
                name, trust_remote_code=False, model_kwargs={"use_safetensors": True}
            )
        except Exception as error:  # A damaged file surfaces as anything from KeyError to plain Exception.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UnknowError(f"Cannot load the embedding model {name}. Cause: {cause}") from error
        self._embeddings_by_text: dict[str, NDArray[np.float32]] = {}

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a matrix with one L2-normalized embedding per text."""
        if uncached_texts := [text for text in dict.fromkeys(texts) if text not in self._embeddings_by_text]:
            vectors = self._model.encode(uncached_texts, normalize_embeddings=True, show_progress_bar=False)
            self._embeddings_by_text.update(zip(uncached_texts, np.asarray(vectors), strict=True))
        return np.stack([self._embeddings_by_text[text] for text in texts])
