import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduling.histogram import PERCENTILES, Histogram


@given(st.lists(st.lists(st.floats(0, 1e16), min_size=1, max_size=40), min_size=1, max_size=5))
def test_stored_and_merged_histograms_stay_within_a_thousandth(parts):
    stored = [Histogram.from_bytes(Histogram.of(np.array(part)).to_bytes()) for part in parts]
    values = np.concatenate(parts)
    figures = Histogram.merged(stored).aggregates()
    assert figures["max"] == values.max()
    assert figures["avg"] == pytest.approx(values.mean())
    for name, percent in PERCENTILES.items():
        exact = np.percentile(values, percent, method="inverted_cdf")
        assert figures[name] == pytest.approx(exact, rel=0.001001, abs=0.001)


def test_a_steady_load_reads_exactly():
    assert set(Histogram.of(np.full(500, 5500.0)).aggregates().values()) == {5500}


def test_no_samples_is_no_histogram():
    with pytest.raises(ValueError, match="at least one"):
        Histogram.of(np.array([]))
