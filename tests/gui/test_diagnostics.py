"""The diagnostic log of unexpected errors."""

from needlepoint.gui import diagnostics

EXCEPTION_MESSAGE = "Ann Lee, patient H4711"
CAUSE_MESSAGE = "Zoe Young, patient H0815"


def report_chained_error(error_type):
    """Raise and report an `error_type` whose message and cause both contain patient data."""
    try:
        raise error_type(EXCEPTION_MESSAGE) from KeyError(CAUSE_MESSAGE)
    except error_type as error:
        diagnostics.report_error(error)


def test_log_rotates_and_omits_exception_messages(monkeypatch):
    max_log_bytes = 2000
    monkeypatch.setattr(diagnostics, "MAX_LOG_BYTES", max_log_bytes)
    log_path = diagnostics.get_log_path()
    backup_path = log_path.with_name(f"{log_path.name}.1")

    report_chained_error(ZeroDivisionError)
    assert "ZeroDivisionError" in log_path.read_text(encoding="utf-8")
    assert not backup_path.exists()

    # Write enough records for at least three rotations, so that the oldest backup must be deleted.
    record_count = 4 * max_log_bytes // log_path.stat().st_size
    for _ in range(record_count):
        report_chained_error(ValueError)
    report_chained_error(OverflowError)

    assert set(log_path.parent.glob(f"{log_path.name}*")) == {log_path, backup_path}
    assert "OverflowError" in log_path.read_text(encoding="utf-8")
    assert "ValueError" in backup_path.read_text(encoding="utf-8")
    for path in (log_path, backup_path):
        log_text = path.read_text(encoding="utf-8")  # Text mode counts a Windows line ending as one character.
        assert len(log_text) <= max_log_bytes
        assert report_chained_error.__name__ in log_text
        assert "ZeroDivisionError" not in log_text
        assert EXCEPTION_MESSAGE not in log_text
        assert CAUSE_MESSAGE not in log_text
