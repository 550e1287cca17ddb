"""Judging an answer by the rules of OfficeQA's scorer, and token F1."""

import re
from collections import Counter
from typing import NamedTuple

MAX_ANSWER_CHARACTERS = 250

_CURRENCY = "[$£€¥₹¢₩₽]"
_NUMBER = re.compile(r"-?\d+\.?\d*")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+")
_IN_PARENTHESES = re.compile(rf"\( ?({_CURRENCY})? ?((?:\d{{1,3}}(?:,\d{{3}})+|\d+)(?:\.\d+)?) ?\)")
_LIST = re.compile(r"\[[^\[\]]*,[^\[\]]*\]")
_UNITS = [re.compile(rf"\b(?:{unit})\b") for unit in ("trillions?", "billions?|b", "millions?|m", "thousands?|k")]
_UNIT_WORDS = re.compile(r"\b(?:(?:trillion|billion|million|thousand|hundred)s?|percent|percentage)\b")
_UNIT_REACH = 20
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}", "-'")


class _Figure(NamedTuple):
    value: float
    unit: int | None
    """Which of `_UNITS` stands near it. Units must agree, and are never multiplied out."""


def is_correct(answer: str, prediction: str, tolerance: float = 0.0) -> bool:
    """Whether the prediction is the answer and no more, with each number within the relative tolerance.

    >>> is_correct("2,602", "$2602 million"), is_correct("2,602", "2602 or 2700"), is_correct("2,602", "2615", 0.01)
    (True, False, True)
    """
    prediction = _final_answer(prediction)
    if not 0 < len(prediction) <= MAX_ANSWER_CHARACTERS or len(prediction.splitlines()) > 1:
        return False
    answer, prediction = _tidy(answer), _tidy(prediction)
    if "unable to determine" in prediction:
        return False
    if not _figures(answer):
        return not _figures(prediction) and _without_asides(answer) == _without_asides(prediction)
    wanted, given = _words(answer), _words(prediction)
    if wanted and not (given and (wanted in given or given in wanted)):
        return False
    if _LIST.fullmatch(answer):
        pairs = ((ours, theirs) for ours in _list_readings(answer) for theirs in _list_readings(prediction))
        return any(_same_figures(ours, theirs, tolerance, ordered=True) for ours, theirs in pairs)
    return _same_figures(answer, prediction, tolerance, ordered=False)


def token_f1(answer: str, prediction: str) -> float:
    """The overlap of words and numbers, whatever their order, case, punctuation and articles.

    >>> token_f1("March 1977", "the month of march, 1977")
    0.6666666666666666
    """
    wanted, given = _tokens(answer), _tokens(_final_answer(prediction))
    shared = (wanted & given).total()
    return 2 * shared / (wanted.total() + given.total()) if shared else 0.0


def _final_answer(prediction: str) -> str:
    *before, last = re.split("<final_answer>", prediction, flags=re.IGNORECASE)
    inside, *after = re.split("</final_answer>", last, flags=re.IGNORECASE)
    return (inside if before and after else prediction).strip()


def _tidy(text: str) -> str:
    return " ".join(text.translate(_PLAIN_SIGNS).lower().split())


def _is_year(value: float) -> bool:
    return 1900 <= value <= 2100 and value.is_integer()


def _with_plain_numbers(text: str) -> str:
    def negative(match: re.Match[str]) -> str:
        return match[0] if not match[1] and _is_year(float(match[2].replace(",", ""))) else f"-{match[2]}"

    text = re.sub(_CURRENCY, "", _IN_PARENTHESES.sub(negative, text))
    return _GROUPED.sub(lambda match: match[0].replace(",", ""), text)


def _figures(text: str) -> list[_Figure]:
    text, figures = _with_plain_numbers(text), []
    for match in _NUMBER.finditer(text):
        nearby = text[max(match.start() - _UNIT_REACH, 0) : match.end() + _UNIT_REACH]
        unit = next((rank for rank, pattern in enumerate(_UNITS) if pattern.search(nearby)), None)
        figures.append(_Figure(float(match[0]), unit))
    return figures


def _words(text: str) -> str:
    """What is said besides numbers and units, such as the month of a date."""
    words = " ".join(re.findall(r"\w+", _UNIT_WORDS.sub("", _NUMBER.sub("", text).replace(",", ""))))
    return words if len(words) > 1 else ""


def _without_asides(text: str) -> list[str]:
    return re.sub(r"\([^)]*\)", "", text.strip("\"'")).split()


def _list_readings(text: str) -> set[str]:
    """`[100,200]` may hold one number or two."""
    return {text} if ", " in text else {text, text.replace(",", ", ")}


def _same_figures(answer: str, prediction: str, tolerance: float, *, ordered: bool) -> bool:
    wanted, given = _figures(answer), _figures(prediction)
    years_matter = any(_is_year(figure.value) for figure in wanted) or (len(wanted) == 1 and _words(answer))
    if not years_matter:
        given = [figure for figure in given if not _is_year(figure.value)]
    if len(given) != len(wanted):
        return False

    def agree(ours: _Figure, theirs: _Figure) -> bool:
        error = abs(theirs.value - ours.value)
        close = error / abs(ours.value) <= tolerance if ours.value else not error
        return close and (ours.unit is None or theirs.unit in (None, ours.unit))

    if ordered:
        return all(map(agree, wanted, given))
    return all(any(agree(ours, theirs) for theirs in given) for ours in wanted)


def _tokens(text: str) -> Counter[float | str]:
    found = re.findall(rf"({_NUMBER.pattern})|([^\W\d]+)", _with_plain_numbers(_tidy(text)))
    return Counter(float(number) if number else word for number, word in found if word not in ("a", "an", "the"))
