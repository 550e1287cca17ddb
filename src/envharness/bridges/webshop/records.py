"""Reading WebShop's JSON files. The full list of products is too large to load whole."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envharness.core.errors import InputError, describe

_CHUNK = 2**20
_MAX_RECORD = 16 * 2**20
_BETWEEN_RECORDS = re.compile(r"[\s,]*")


@contextlib.contextmanager
def reading(where: Path | str) -> Iterator[None]:
    """Blames the data for what goes wrong in taking it apart."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else describe(error)[:300]
        raise InputError(f"{where} is not as WebShop publishes it: {problem}. Download it again.") from None


def by_asin(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_text(encoding="utf-8-sig")).items())


def records(path: Path) -> Iterator[Any]:
    """The members of one long JSON array, decoded as by the `json` module, which also takes a scraped NaN."""
    decoder = json.JSONDecoder()
    with reading(path), path.open(encoding="utf-8-sig") as file:
        text, position = file.read(_CHUNK).lstrip(), 1
        if not text.startswith("["):
            raise ValueError("it holds no JSON list")
        while True:
            gap = _BETWEEN_RECORDS.match(text, position)
            assert gap
            if text.startswith("]", gap.end()):
                return
            try:
                record, position = decoder.raw_decode(text, gap.end())
            except json.JSONDecodeError as error:
                more = file.read(_CHUNK)
                if not more or len(text) - position > _MAX_RECORD:
                    raise ValueError(f"it is cut short or damaged ({error.msg})") from None
                text, position = text[position:] + more, 0
            else:
                yield record
