"""The questions file as people and spreadsheet programs save it. The questions are model-written."""

import csv
import io

import pytest

from envharness import InputError, make
from envharness.bridges.officeqa.questions import Question, read_questions

HEADER = ["uid", "question", "answer", "source_docs", "source_files", "difficulty"]
ROWS = [
    ["Q1", 'How much; in "dollars", was spent?', "7,415", "", "a.txt\nb.txt", "hard"],
    ["Q2", "When was the café tax ended?", "June 1941", "", "a.txt", "easy"],
]
EXPECTED = (
    Question("Q1", ROWS[0][1], "7,415", ("a.txt", "b.txt"), "hard", ""),
    Question("Q2", ROWS[1][1], "June 1941", ("a.txt",), "easy", ""),
)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(folder, text, encoding="utf-8"):
    (folder / "questions.csv").write_bytes(text.encode(encoding))
    return read_questions(folder / "questions.csv")


SAVED = {
    "plain": as_csv([HEADER, *ROWS], lineterminator="\n"),
    "windows": "\ufeff" + as_csv([HEADER, *ROWS]),
    "semicolons": "sep=;\r\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs, all quoted": as_csv([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "title and empty rows": as_csv([["My questions", ""], [], HEADER, ROWS[0], [""] * 6, ROWS[1], []]),
    "retyped header": as_csv([[" UID", "Question ", "ANSWER", "Source Docs", "Source Files", "Difficulty"], *ROWS]),
    "moved and empty columns": as_csv([["", *reversed(row), ""] for row in [HEADER, *ROWS]]),
    "two files joined": as_csv([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "pasted": as_csv([HEADER, ROWS[0], [*(cell.replace(" ", "\xa0") for cell in ROWS[1][:5]), "Easy."]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_questions(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == EXPECTED


@pytest.mark.parametrize(
    "answer", ["1.23E+11", "Jun-41", "14,7%", "0,125", "1.234,56", "1 234", "\u20135", "#NAME?", "#####"]
)
def test_an_answer_that_a_spreadsheet_program_mangled_is_refused(tmp_path, answer):
    with pytest.raises(InputError, match="line 4: the answer") as refusal:
        read(tmp_path, as_csv([HEADER, ROWS[0], ["Q2", "How much?", answer]]))
    assert answer in str(refusal.value)


@pytest.mark.parametrize("answer", ["1,234,567.8", "$1,234", "[1,2]", "-0.125", "(12.5)", "1941, 1942", "2.602"])
def test_an_ordinary_answer_is_kept(tmp_path, answer):
    assert read(tmp_path, as_csv([HEADER, ["Q1", "How much?", answer]]))[0].answer == answer


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("", "Missing: uid, question, answer"),
        ("uid,question\nQ1,Why?", "Missing: answer"),
        ("uid,question,answer,answer\n", "two columns named answer"),
        ("uid,question,answer\n", "no questions"),
        ("uid,question,answer\nQ1,Why?,", "line 2: the answer is empty"),
        ("uid,question,answer\nQ1,Why?,1\nQ1,How?,2", "line 3: the uid 'Q1' is used twice"),
        ("uid,question,answer\nQ1,How much?,7,415", "line 2: .* more cells than the header"),
        ('uid,question,answer\nQ1,"Why?,1\nQ2,How?,2', "line 2: this is not valid CSV"),
        ("uid,question,answer,split\nQ1,Why?,1,dev", "must be train or test"),
        ("uid,question,answer\nQ1,Why?," + "so " * 100, "accepts no reply"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, hint):
    with pytest.raises(InputError, match=hint):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(tmp_path, SAVED["plain"], encoding)


def test_the_split_keeps_proportions_and_ignores_the_order_of_rows(tmp_path):
    rows = [[f"Q{number}", "How much?", "1", "", "", "hard" if number < 8 else "easy"] for number in range(20)]
    held_out = []
    for name, ordered in (("a.csv", rows), ("b.csv", rows[::-1])):
        (tmp_path / name).write_text(as_csv([HEADER, *ordered]))
        tasks = make("officeqa", data=str(tmp_path), questions=name, test_share=0.25).list_tasks()
        held_out.append(sorted((task.task_type, task.instance_id) for task in tasks if task.split == "test"))
    assert held_out[0] == held_out[1]
    assert [task_type for task_type, _ in held_out[0]] == ["easy"] * 3 + ["hard"] * 2
