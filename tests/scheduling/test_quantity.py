import pytest

from scheduling.quantity import parse_amount


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        ("cpu", "250m", 250),
        ("cpu", "0.1", 100),
        ("cpu", 0.1, 100),
        ("cpu", 2, 2000),
        ("cpu", "1n", 1),
        ("memory", "1.5Gi", 1610612736),
        ("memory", "1e3", 1000),
        ("memory", "2k", 2000),
        ("memory", "1500m", 2),
        ("memory", "1E", 2**53),
    ],
)
def test_amounts_are_exact_and_rounded_up(resource, text, expected):
    assert parse_amount(resource, text) == expected


@pytest.mark.parametrize("text", ["", "1 Gi", "1gb", "NaN", "1e999999", "9" * 100, "1K"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_amount("memory", text)
