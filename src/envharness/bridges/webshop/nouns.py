"""The nouns in a product's name, by which the reward tells kinds of product apart."""

import functools
from typing import Any

MODEL = "en_core_web_sm"


@functools.cache
def _tagger() -> Any:
    import spacy

    return spacy.load(MODEL, exclude=["parser", "senter", "ner", "lemmatizer"])


@functools.lru_cache(maxsize=2**14)
def nouns(name: str) -> tuple[str, ...]:
    return tuple(token.text.lower() for token in _tagger()(name) if token.pos_ in ("NOUN", "PROPN"))
