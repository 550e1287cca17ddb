"""Embeddings from a sentence-transformers model on this machine."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from envharness.models.protocol import Embeddings, FatalModelError, Usage


class LocalEmbedder:
    def __init__(self, name: str) -> None:
        self._name = name
        self._model: Any = None
        self._thread = ThreadPoolExecutor(1, "embedder")  # the model's tokenizer serves one thread at a time

    async def embed(self, texts: Sequence[str]) -> Embeddings:
        vectors = await asyncio.wrap_future(self._thread.submit(self._encode, texts)) if texts else []
        return Embeddings(vectors, Usage(cost=0.0))

    async def aclose(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _encode(self, texts: Sequence[str]) -> list[list[float]]:
        if self._model is None:
            self._model = self._load()
        encodable = [text.encode(errors="replace").decode() for text in texts]
        vectors: list[list[float]] = self._model.encode(encodable, show_progress_bar=False).tolist()
        return vectors

    def _load(self) -> Any:
        from sentence_transformers import SentenceTransformer

        try:
            return SentenceTransformer(self._name)
        except (OSError, ValueError) as error:
            raise FatalModelError(
                f"local/{self._name} does not load: {' '.join(str(error).split())[:300]} "
                "Set $EH_EMBED_MODEL to local/NAME, with a model on the Hugging Face Hub or a folder."
            ) from None
