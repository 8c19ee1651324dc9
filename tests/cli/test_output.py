import csv
import io
import sys

import pytest

from cli.output import print_csv, print_table, show_progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_on_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with show_progress("Enrolling") as update_progress:
        update_progress(0.5, "1 of 2 files")
    assert ("Enrolling  50%" in capsys.readouterr().err) == is_terminal


def test_a_wide_character_takes_two_columns(capsys):
    print_table(("label", "count"), [("猫猫猫", 1)])
    assert capsys.readouterr().out.splitlines() == ["LABEL   COUNT", "猫猫猫  1"]


def test_csv_escapes_formulas_but_not_numbers(capsys):
    print_csv(("cell",), [("=1+1",), (" @sum",), ("\ta",), ("a-b",), (-1,)])
    cells = [cell for (cell,) in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert cells == ["cell", "'=1+1", "' @sum", "'\ta", "a-b", "-1"]
