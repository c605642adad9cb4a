import re
import sys

from report.made_up_runs import audit_of, failed_run, good_run

from ngauto.record.history import History
from ngauto.report.progress import Progress
from ngauto.report.terminal import print_audit


def play(log, **options):
    history = History()
    with Progress(**options) as listener:
        for event in log:
            history.apply(event)
            listener(event, history)


def test_the_audit_opens_with_the_ledger_and_stays_short(capsys, tmp_path):
    print_audit(audit_of(good_run(rounds=500)), tmp_path)
    printed = capsys.readouterr().out
    assert printed.strip().startswith("Which remedy fixed which gap?")
    assert printed.index("Buy labels") < printed.index("Rounds") < printed.index("Test error: 6.50%")
    assert "475 more rounds" in printed
    assert len(printed.splitlines()) < 90


def test_a_narrow_terminal_gets_each_line_of_the_ledger_on_one_line(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    print_audit(audit_of(good_run()), tmp_path)
    printed = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert re.search(r"\nlambda +-0.70 +\+6.20 +\+0.50 +\+6.00 +\+5.50 +confirmed on test *\nrefit", printed)


def test_the_users_text_is_neither_markup_nor_a_control_sequence(capsys, tmp_path):
    name = "[bold]a\x1b[2J:smile:"
    play(good_run(name), to_stderr=False)
    print_audit(audit_of(good_run(name)), tmp_path)
    print_audit(audit_of(failed_run(name)), tmp_path)
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert "Monotone constraints verified: [bold]a\\x1b[2J:smile:" in printed


def test_progress_gives_the_diagnosis_and_each_rounds_result(capsys):
    play(good_run(), to_stderr=True)
    printed = capsys.readouterr()
    assert not printed.out
    assert re.search(r"train-dev +9.00% +> variance +open", printed.err)
    assert "Round 1, lambda for variance: kept, dev 12.00% → 6.00% (lambda = 1.0)" in printed.err
    assert "Round 2, lambda for variance: no better than the model so far" in printed.err


def test_a_notebook_gets_plain_lines_on_standard_output(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    monkeypatch.setenv("FORCE_COLOR", "1")  # as its kernel sets it
    play(good_run(), to_stderr=True)
    printed = capsys.readouterr()
    assert "Round 1 tries lambda" in printed.out
    assert "\x1b" not in printed.out
