import pytest
from hypothesis import given, strategies as st

from streamvec import SettingError
from streamvec.config.units import format_size, parse_duration, parse_size


def test_sizes_are_binary():
    assert [parse_size("x", size) for size in ("512M", "1.5g", "2 GiB", "100", 7)] == [2**29, 3 * 2**29, 2**31, 100, 7]


def test_durations():
    assert [parse_duration("x", time) for time in ("3h50m", "90", "1d1s", "0.5m", 2.5)] == [13800, 90, 86401, 30, 2.5]


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("value", ["", "0", "-1", "nan", "lots", "1x", float("nan"), -3])
def test_nonsense_is_refused_by_name(parse, value):
    with pytest.raises(SettingError, match="--option"):
        parse("--option", value)


@given(st.integers(1, 2**45))
def test_a_printed_size_is_enough(size):
    assert size <= parse_size("x", format_size(size)) <= 2 * size
