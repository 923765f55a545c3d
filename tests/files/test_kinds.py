"""What each column is taken for, and which numbers are taken for codes."""

import numpy as np
import pandas as pd
import pytest

from torchml.files import read_features

N = 1000
RANDOM = np.random.default_rng(0)
COUNT = np.arange(N)
SIGNALS = pd.DataFrame(RANDOM.normal(size=(N, 2)).round(4), columns=["u", "v"])
UNIX = 1533057448.495 + COUNT / 256 + RANDOM.uniform(0, 0.003, N)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("timestamps", UNIX.round(3), "clock"),
        ("lsl", UNIX * 1000, "clock"),
        ("Time (s)", COUNT % 250 / 250, "clock"),
        ("x", COUNT / 250, "clock"),
        ("when", pd.date_range("2024-01-01", periods=N), "clock"),
        ("Sample Index", np.delete(np.arange(N + 3) % 256, [5, 6, 70]), "counter"),
        ("packet", 2 * COUNT % 256, "counter"),
        ("n", COUNT % 128, "counter"),
        ("account", RANDOM.integers(10_000, 99_999, N), "identifier"),
        ("kunde", RANDOM.choice(50_000, N, replace=False), "identifier"),
        ("ref", RANDOM.integers(10**8, 10**9, N), "identifier"),
        ("code", [f"K-{n}" for n in COUNT], "identifier"),
        ("store_id", RANDOM.choice(["a", "b"], N), "identifier"),
        ("timeMs", 4 * COUNT, "clock"),
        ("millis", 4 * COUNT + COUNT % 2, "clock"),
        ("RowNumber", 2 * COUNT, "counter"),
        ("code", 1001 + 3 * COUNT, "identifier"),
        ("education_num", COUNT * 7 % 16, "measurement"),
        ("price", np.random.default_rng(1).lognormal(12.7, 0.25, N).astype(int) // 1000 * 1000 + COUNT, "measurement"),
        ("dose", 2.5 + 2.5 * COUNT, "measurement"),
        ("dose", 5 * COUNT, "measurement"),
        ("salary", RANDOM.integers(20_000, 900_000, N), "measurement"),
        ("student", RANDOM.integers(0, 2, N), "measurement"),
        ("time_spent", np.sort(RANDOM.exponential(size=N)), "measurement"),
        ("hour", COUNT % 24, "measurement"),
        ("population", 1.1e9 + np.cumsum(RANDOM.integers(2e5, 9e5, N)), "measurement"),
        ("plan", RANDOM.choice(["Basic", "Two year", "None"], N), "category"),
        ("paid", RANDOM.random(N) > 0.5, "category"),
        ("note", [f"It broke on day {n}" for n in COUNT], "text"),
        ("Notes", RANDOM.choice(["Called back", "VIP", ""], N), "text"),
        ("note", RANDOM.choice(["C", "F#"], N), "category"),
        ("Remarks", RANDOM.choice(["On time", "Late"], N), "category"),
        ("revenue_mobile", 10**8 + RANDOM.geometric(1e-8, N), "measurement"),
        ("First Name", RANDOM.choice(["Ann", "Bo"], N), "identifier"),
        ("Product family name", RANDOM.choice(["Tea", "Jam"], N), "category"),
        ("Mobile", RANDOM.integers(49151 * 10**8, 49179 * 10**8, N), "identifier"),
        ("mobile", RANDOM.integers(0, 500, N), "measurement"),
        ("unused", ["NA"] * N, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_kind_of_a_first_column(read, name, values, kind):
    table = read(pd.concat([pd.DataFrame({name: values}), SIGNALS], axis=1).to_csv(index=False))
    assert table.kinds == {name: kind, "u": "measurement", "v": "measurement"}


@pytest.mark.parametrize(
    "header", ["Sample Index, EXG Channel 0, EXG Channel 1, Timestamp, Timestamp (Formatted)\n", ""]
)
def test_an_openbci_export_has_only_its_channels_to_learn_from(read, header):
    notes = "%OpenBCI Raw EEG Data\n%Number of channels = 2\n%Sample Rate = 250 Hz\n%Last Column = Time, in ms\n"
    rows = [f"{n % 256}.0, {u}, {v}, {UNIX[n]:.12E}, 12:00:{n / 250:06.3f}\n" for n, u, v in SIGNALS.itertuples()]
    table = read(notes + header + "".join(rows), "OpenBCI-RAW.txt")
    np.testing.assert_array_equal(table.numbers(), SIGNALS)


def test_na_among_the_codes_of_regions_is_a_region(read):
    frame = read("Region,paid,country,x\n" + "NA,NA,NA,1.5\nEMEA,TRUE,Peru,2.5\n,FALSE,Chad,0.5\n" * 3).typed()[:3]
    assert frame["Region"].fillna("gap").tolist() == ["NA", "EMEA", "gap"]
    assert frame["paid"].isna().tolist() == frame["country"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(("name", "code"), [("marketing_channel", "SEO"), ("surgeon", "JB"), ("same_country", "TRUE")])
def test_na_among_other_codes_is_a_gap(read, name, code):
    assert read(f"{name},x\n" + f"NA,1.5\n{code},2.5\n" * 3).typed()[name].isna().sum() == 3


def test_dates_are_learned_from_only_as_categories_that_were_asked_for(read):
    table = read("joined,x\n" + "2024-01-05,1.5\n2024-02-05,2.5\n" * 3, use=["joined", "x"])
    with pytest.raises(ValueError, match="'joined' holds dates"):
        read_features(table)
    assert read_features(table, categorical=["joined"])["joined"].nunique() == 2


def test_typed_columns_are_floats_and_strings(read):
    table = read("id,plan,size,grade\n" + "7,Basic,1.5,1\n3,basic,,2\n9,None,2.5,1\n4,NA,3,2\n" * 2)
    frame = table.typed()[:4]
    assert list(frame) == table.features == ["plan", "size", "grade"]
    assert frame["plan"].fillna("gap").tolist() == ["Basic", "Basic", "None", "gap"]
    np.testing.assert_array_equal(frame["size"], [1.5, np.nan, 2.5, 3])
    assert table.typed(["grade"], categories=["Grade"])["grade"][0] == "1"
    assert table.is_numeric("id") and not table.is_numeric("plan")
    with pytest.raises(ValueError, match="'Basic' is not a number"):
        table.typed(["plan"], categories=[])


@pytest.mark.parametrize(
    ("code", "n_rows", "columns", "is_code"),
    [
        (-200, 40, ["u", "v"], True),
        (9999, 40, ["u", "v"], True),
        (-999, 40, ["u"], True),
        (-32768, 40, ["u"], True),
        (9999, 3, ["u", "v"], False),  # outliers
        (500, 40, ["u"], False),  # a cap
        (-4, 40, ["u", "v"], False),  # clipping
    ],
)
def test_a_number_that_repeats_far_outside_may_be_a_code(read, code, n_rows, columns, is_code):
    frame = SIGNALS.copy()
    frame.loc[RANDOM.choice(N, n_rows, replace=False), columns] = code
    table = read(frame.to_csv(index=False))
    if is_code:
        with pytest.raises(ValueError, match=f"--missing {code} .* --missing none"):
            table.numbers()
    else:
        np.testing.assert_array_equal(table.numbers(), frame)
