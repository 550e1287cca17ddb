"""BM25 by Tantivy. Its index is mapped into memory, so all workers share one copy."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tantivy

MOST_RESULTS = 50
_WRITER_BYTES = 512 * 2**20


def _english() -> "tantivy.TextAnalyzer":
    from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

    words = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(60)).filter(Filter.lowercase())
    return words.filter(Filter.stopword("english")).filter(Filter.stemmer("english")).build()


@contextlib.contextmanager
def indexing(folder: Path) -> Iterator[Callable[[int, str], None]]:
    """Gives a function that adds a product's row number and text."""
    import tantivy

    fields = tantivy.SchemaBuilder()
    fields.add_integer_field("row", fast=True)
    fields.add_text_field("text", tokenizer_name="english", index_option="freq")
    folder.mkdir()
    index = tantivy.Index(fields.build(), str(folder))
    index.register_tokenizer("english", _english())
    writer = index.writer(_WRITER_BYTES, num_threads=1)  # with more, equal scores would rank differently in each build

    def add(row: int, text: str) -> None:
        document = tantivy.Document(text=text)
        document.add_integer("row", row)
        writer.add_document(document)

    try:
        yield add
        writer.commit()
    finally:
        writer.wait_merging_threads()


class SearchEngine:
    def __init__(self, folder: Path) -> None:
        import tantivy

        index = tantivy.Index.open(str(folder))
        index.config_reader("manual")
        self._schema, self._searcher, self._analyzer = index.schema, index.searcher(), _english()
        self.rows = functools.lru_cache(maxsize=4096)(self._rows)

    def _rows(self, keywords: str) -> tuple[int, ...]:
        """The best matches first. The words are only ever terms: there is no query syntax."""
        from tantivy import Occur, Query

        terms = (Query.term_query(self._schema, "text", word, "freq") for word in self._analyzer.analyze(keywords))
        query = Query.boolean_query([(Occur.Should, term) for term in terms])
        hits = self._searcher.search(query, MOST_RESULTS, count=False).hits
        return tuple(self._searcher.fast_field_values("row", [address for _, address in hits]))
