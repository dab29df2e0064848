from datetime import datetime, timedelta

import numpy as np
import pytest

from streamvec import StreamvecError
from streamvec.analysis.themes import chance
from streamvec.analysis.themes.groups import Groups


def groups_of(values, batch=700, field="created_at"):
    groups, values = Groups(field), list(values)
    for start in range(0, len(values), batch):
        part = values[start : start + batch]
        groups.add(part, [f"line {start + n}" for n in range(len(part))], np.ones((len(part), 2), np.float32))
    return groups.result()


def moments(step, count):
    return [datetime(2020, 1, 1) + timedelta(**step) * n for n in range(count)]


@pytest.mark.parametrize(
    ("values", "first", "last", "count"),
    [
        (["10", 9, "9.0", 10.0], "9", "10", 2),
        (range(1790, 2021), "1790–1799", "2020–2029", 24),
        (range(-5000, 5000), "-5000 to -4501", "4500–4999", 20),
        (np.linspace(0, 0.999, 3000), "0 to under 0.05", "0.95 to under 1", 20),
        ([*range(40), 10**9], "0–1", "1000000000–1000000001", 21),
        (["1 Jun 2021", "2021-06-01", "4 Mar 1990"], "1990-03-04", "2021-06-01", 2),
        (["2021-06", "March 1990"], "1990-03", "2021-06", 2),
        (moments({"minutes": 1}, 5000), "2020-01-01", "2020-01-04", 4),
        (moments({"hours": 1}, 2400), "week of 2019-12-30", "week of 2020-04-06", 15),
        (moments({"days": 1}, 1500), "2020-Q1", "2024-Q1", 17),
        (moments({"days": 20}, 3000), "2020–2029", "2180–2189", 17),
        (["b", "A ", "A", "null", "", None, float("nan")], "A", None, 3),
        ([1990, "NA", "", "None", 2000], "1990", None, 3),
        ([20191231, "20200101.0", ""], "2019-12-31", None, 3),
        ([201812, 201901], "2018-12", "2019-01", 2),
        ([1420070400 + 86400 * n for n in range(730)], "2015-01", "2016-12", 24),
        ([1420070400000, 1609459200000], "2015", "2021", 2),
        ([1420070400, 201812, 5], "5", "1420070400", 3),
        ([*[201812] * 700, 201899], "201812", "201899", 2),
        (["Dec", "april", "February"], "February", "Dec", 3),
        (["Friday", "Monday", "Sunday"], "Monday", "Sunday", 3),
        ([*range(1900, 2000), "unknown"], "1900–1904", "unknown", 21),
        (["Whig", "WHIG", "Whig.", "\uff37hig", "Tory"], "Tory", "Whig", 2),
        (["1.2.3", "1.2.4"], "1.2.3", "1.2.4", 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_fall_into_round_bins_in_order(values, first, last, count):
    groups = groups_of(values)
    assert (groups[0].label, groups[-1].label, len(groups)) == (first, last, count)
    assert sum(group.documents for group in groups) == len(values)
    backwards = groups_of(list(values)[::-1], batch=10_000)
    assert [group[1:3] for group in groups] == [group[1:3] for group in backwards]


@pytest.mark.parametrize("field", ["created_utc", "sentAt", "post.timestamp", "Date Added", "unixReviewTime", "DAY"])
def test_large_numbers_are_dates_if_their_field_is_named_for_a_time(field):
    assert [group.label for group in groups_of([1420070400, 1609459200], field=field)] == ["2015", "2021"]


@pytest.mark.parametrize("field", ["revenue", "user_id", "candidate", "creator", "lifetime_revenue", "dateId"])
def test_large_numbers_are_no_dates_unless_their_field_says_so(field):
    assert [group.label for group in groups_of([1420070400, 987654321], field=field)] == ["987654321", "1420070400"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["13/02/2024", "01/02/2024"], "line 1: .*01/02/2024.* two ways"),
        (["3.1", "3.9", "3.10"], "both 3.1 and 3.10"),
        ([f"{n},5" for n in range(30)], "line 0: .*0,5.* two ways"),
        (["".join(chr(97 + int(digit)) for digit in str(n)) for n in range(3000)], "too many groups"),
    ],
)
def test_what_cannot_be_grouped_is_refused(values, message):
    with pytest.raises(StreamvecError, match=message):
        groups_of(values)


def skewed(random, documents):
    return random.dirichlet(np.full(40, 0.03), documents).astype(np.float32)


def marked(shares, sizes):
    sample = chance.Sample(shares.shape[1])
    for part in np.array_split(shares, 3):
        sample.add(part)
    means = np.array([part.mean(axis=0) for part in np.split(shares, np.cumsum(sizes)[:-1])])
    return chance.beyond_chance(np.array(sizes), means, np.square(shares).mean(axis=0), sample.shares)


@pytest.mark.parametrize(
    "sizes", [[50, 50], [1, 2, 197], [3] * 40, [900, 2, 600]], ids=["even", "tiny", "many", "large"]
)
def test_chance_alone_marks_nothing_but_a_planted_difference_is_marked(sizes, monkeypatch):
    monkeypatch.setattr(chance, "SAMPLE", 300)
    random = np.random.default_rng(0)
    assert sum(marked(skewed(random, sum(sizes)), sizes).any() for _ in range(12)) <= 1
    shares, changed = skewed(random, sum(sizes)), sum(sizes[: (len(sizes) + 1) // 2])
    shares[:changed, 7] += 2 if changed < 10 else 0.3
    assert np.flatnonzero(marked(shares, sizes)).tolist() == [7]


def test_intervals_hold_the_true_mean_as_often_as_they_say():
    shares = np.random.default_rng(0).gamma(0.5, 0.02, (40, 2000))
    low, high = chance.intervals(
        np.array([40, 1]), *(np.tile(each.mean(axis=0), (2, 1)) for each in (shares, shares**2))
    )
    assert 0.92 < np.mean((low[0] < 0.01) & (high[0] > 0.01)) < 0.97
    assert (low[1].max(), high[1].min()) == (0, 1)


def test_intervals_of_small_groups_allow_for_the_rare_documents_that_they_miss():
    shares = skewed(np.random.default_rng(0), 2000).reshape(200, 10, 40)
    low, high = chance.intervals(np.full(200, 10), shares.mean(axis=1), np.square(shares).mean(axis=1))
    assert np.mean((low < 1 / 40) & (high > 1 / 40)) > 0.93


def test_a_name_that_resembles_a_missing_value_is_a_group():
    assert [group.label for group in groups_of(["NAT", "Nan", "NaT", "nan"])] == ["Nan", "NAT", None]
    assert [group.label for group in groups_of(["EU", "NA", "None", None])] == ["EU", "NA", "None", None]
