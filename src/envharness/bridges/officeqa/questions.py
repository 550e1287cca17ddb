"""Reading the questions from a CSV file, as its makers wrote it or as a spreadsheet program saved it."""

import csv
import functools
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from envharness.bridges.officeqa.options import GET_DATA, Options
from envharness.bridges.officeqa.scoring import MAX_ANSWER_CHARACTERS, is_correct
from envharness.core.errors import InputError
from envharness.core.files import read_text

_USUAL_NAMES = ("officeqa_full.csv", "officeqa.csv", "officeqa_pro.csv")
_REQUIRED = ("uid", "question", "answer")
_OPTIONAL = ("source_files", "difficulty", "split")
_DELIMITERS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 50

# The scorer would read each of these as other numbers than were meant, and so fail right answers in silence.
_MANGLED = {
    r"-?\d(?:[.,]\d+)?E[+-]\d+": "is in scientific notation",
    r"\d{1,2}-[A-Z]{3}(?:-\d{2,4})?|[A-Z]{3}-\d\d": "looks like a date that a spreadsheet program shortened",
    r"[^\w\[]*(?:0,\d+|[\d. ]*\d,(?:\d{1,2}|\d{4,})|\d+(?:\.\d{3})+,\d+)[^\w\]]*": "has a decimal comma",
    r"[^\w\[]*\d{1,3}(?:(?:[ '\u2019]\d{3})+(?:[.,]\d+)?|(?:\.\d{3}){2,})[^\w\]]*": "groups digits without commas",
    r"[\u2013\u2014]\W?\d.*": "has a dash for a minus sign",
    r"#[A-Z/0]+[!?]|#N/A|#{3,}": "is a spreadsheet program's error",
}


@dataclass(frozen=True)
class Question:
    uid: str
    text: str
    answer: str
    source_files: tuple[str, ...]
    difficulty: str
    split: str
    """Empty unless the file says."""


def questions_file(options: Options) -> Path:
    folder = options.folder
    if options.questions is not None:
        named = options.questions.expanduser()
        return folder / named if (folder / named).exists() else named.absolute()
    found = [folder / name for name in _USUAL_NAMES if (folder / name).is_file()][:1] or sorted(folder.glob("*.csv"))
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{folder} holds several CSV files. Name the one to use in the option `questions`.")
    raise InputError(f"{folder} holds no CSV file of questions, and the option `questions` names none. {GET_DATA}")


def read_questions(path: Path) -> tuple[Question, ...]:
    if not path.is_file():
        raise InputError(f"The questions file {path} does not exist. {GET_DATA}")
    status = path.stat()
    return _read(path, (status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=8)
def _read(path: Path, _revision: tuple[int, int]) -> tuple[Question, ...]:
    questions: dict[str, Question] = {}
    for line, row in _records(path):
        try:
            question = _question(row)
            if question.uid in questions:
                raise ValueError(f"the uid '{question.uid}' is used twice.")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        questions[question.uid] = question
    if not questions:
        raise InputError(f"{path} has a header but no questions.")
    return tuple(questions.values())


def _question(row: dict[str, str]) -> Question:
    if empty := [name for name in _REQUIRED if not row.get(name)]:
        raise ValueError(f"the {empty[0]} is empty. Fill it in, or delete the row.")
    answer = " ".join(row["answer"].split())
    for pattern, problem in _MANGLED.items():
        if re.fullmatch(pattern, answer, re.IGNORECASE):
            raise ValueError(
                f"the answer '{answer}' {problem}. Write it in full, as in 1,234.5 or March 1977, "
                "in a column formatted as text."
            )
    if not is_correct(answer, answer):
        raise ValueError(
            f"the scorer accepts no reply for the answer '{answer[:60]}'. "
            f"An answer is a value of at most {MAX_ANSWER_CHARACTERS} characters."
        )
    split = _keyword(row.get("split", ""))
    if "split" in row and split not in ("train", "test"):
        raise ValueError(f"the split is '{split}', and must be train or test.")
    sources = tuple(PurePosixPath(name).name for name in re.findall(r"[^\s,;|\[\]'\"]+", row.get("source_files", "")))
    return Question(row["uid"], row["question"], answer, sources, _keyword(row.get("difficulty", "")), split)


def _keyword(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).lower()))


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's position, its delimiter and its columns. A title may stand above it."""
    nearest: list[str] = []
    for position, line in enumerate(lines[:_LINES_SEARCHED_FOR_HEADER]):
        for delimiter in _DELIMITERS:
            columns = [_keyword(cell) for cell in line.split(delimiter)]
            found = [name for name in _REQUIRED if name in columns]
            if len(found) == len(_REQUIRED):
                if repeated := [name for name in _REQUIRED + _OPTIONAL if columns.count(name) > 1]:
                    raise InputError(f"{path}, line {position + 1}: there are two columns named {repeated[0]}.")
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                return position, delimiter, [_keyword(cell) for cell in cells]
            nearest = max(nearest, found, key=len)
    missing = ", ".join(name for name in _REQUIRED if name not in nearest)
    raise InputError(f"{path} needs a header row with the columns {', '.join(_REQUIRED)}. Missing: {missing}.")


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not blank, with the line that it starts on."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save it as CSV, in UTF-8.")
    lines = io.StringIO(read_text(path)).readlines()
    position, delimiter, columns = _header(path, lines)
    reader = csv.reader(lines[position + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = position + 2
    try:
        for cells in reader:
            cells = [cell.replace("\N{NO-BREAK SPACE}", " ").strip() for cell in cells]
            if any(cells[len(columns) :]):
                raise csv.Error(f"the row has more cells than the header. Put quotes around cells with '{delimiter}'")
            if any(cells) and [_keyword(cell) for cell in cells] != columns:
                yield line, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
            line = position + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: this is not valid CSV: {error}.") from None
