"""Settings as people type them."""

from datetime import UTC, datetime

import pytest

from cloudmail import settings
from cloudmail.cli import values


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (" 1.5 m ", 90), ("250ms", 0.25), ("1h30m", 5400), ("1m30s", 90), ("15min", 900), ("2 days", 172800)],
)
def test_a_duration_is_read(text, seconds):
    assert settings.seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "h", "1h30", "-5s", "1 month", "1M", "5ss", "1,5h", "nan"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(ValueError, match="a duration"):
        settings.seconds(text)


@pytest.mark.parametrize("text", ["2", "2/s", "120/m", "120/min", "7200 / hour"])
def test_a_rate_is_read(text):
    assert settings.per_second(text) == 2


def test_a_choice_is_read_in_any_letter_case():
    assert settings.one_of("high", "low")("HIGH") == "high"


def test_a_time_is_read_as_status_prints_it():
    assert values.when("--send-at", "2030-01-31 09:00:00 UTC") == datetime(2030, 1, 31, 9, tzinfo=UTC)
