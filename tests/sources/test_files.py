"""Files by path, as people save them."""

import datetime as dt
import gzip
from fractions import Fraction

import numpy as np
import pytest
from awkward import EPOCH_NS
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_contract, exact_line, exact_model, exact_powers
from pytest import approx

import fastreg
from fastreg import CsvFile, Status, fit, fit_groups

pytest.importorskip("chardet")
duckdb, pa, pq = map(pytest.importorskip, ["duckdb", "pyarrow", "pyarrow.parquet"])
X, Y = np.arange(1, 9), np.array([-3.25, 1.5, 2.125, 1234.5, 4.75, 9, 12.5, 1200])
DAYS = [dt.date(2024, 1, 3) + dt.timedelta(9 * k) for k in range(8)]
SHOPS = ["North", "Zoë"] * 4
LINES = ["shop,week,price,day"] + [
    f"{s},{x},{y:g},{d}" for s, x, y, d in zip(SHOPS, X, Y, DAYS, strict=True)
]
CLEAN = "\n".join(LINES) + "\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def columns(delimiter=",", **cells):
    rows = zip(*cells.values(), strict=True)
    return "".join(delimiter.join(map(str, row)) + "\n" for row in [cells, *rows])


SAME = {
    "clean": CLEAN,
    "CRLF with a BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5").replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1234,5", "1\xa0234,5").replace("1200", "1 200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "spaces": CLEAN.replace(",", " , "),
    "title": "\nSales, by week, of both shops, as of May, 2024\n\n" + CLEAN,
    "savetxt header": "# " + CLEAN,
    "header case": CLEAN.replace(LINES[0], LINES[0].upper()),
    "blank rows": CLEAN.replace("\nZoë,4", "\n\n   \n,,,\nZoë,4") + ",,,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-3.25", "−3.25"),
    "exponents": CLEAN.replace("1200", "1.2E+03").replace(",2,", ",2.0,"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308", 1),
    "a line break in the header": CLEAN.replace("\n", ",a\r\n").replace(",a", ',"a\nb"', 1),
    "a title with another line end": "Logger\n" + CLEAN.replace("\n", "\r\n"),
    "a comment that lists the names": "# Columns:, shop, week, price, day\n" + CLEAN,
    "delimiters after the rows alone": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "a quoted line break": CLEAN.replace("\n", ',"a\nb"\n'),
    "quoted line breaks in the header and a cell": (
        CLEAN.replace("\n", ",a\r\n").replace(",a", ',"a\nb"', 3)
    ),
    "those in the first column": (
        "".join(f'"a\nb",{line}\r\n' for line in LINES).replace('"a\nb",N', '"c\r\nd",N')
    ),
    "a quoted line break among mixed line ends": (
        CLEAN.replace("\n", ',"a\nb"\n').replace('"\nZ', '"\r\nZ')
    ),
    "comments": '# Sales, "as is\n# weekly"\n' + CLEAN.replace("\nZ", "\n# a, b\n#\nZ") + "#end",
    "a comment with many commas": CLEAN.replace("\nZoë,4", "\n# 1, 2, 3, 4, 5, 6, 7\nZoë,4"),
    "a commented header": "# Sales\n#" + CLEAN.replace("\n", "\n# ---\n", 1),
    "units": CLEAN.replace("\n", "\nname,no.,€/kg,\n\n,,Avg,\n", 1),
    "aligned": "# A, B\n" + "".join("{:6} {:>4} {:>9}  {}\n".format(*s.split(",")) for s in LINES),
    "aligned, with quotes": "".join('  "' + s.replace(",", '"   "') + '"\n' for s in LINES),
    "spaces and an unnamed index": "".join(
        f"{k or ''} {line.replace(',', ' ')}\n" for k, line in enumerate(LINES)
    ),
    "dollars": "".join(
        line.replace(f",{y:g},", f',"${y:,.3f}",' if y > 0 else f",(${-y}),") + "\n"
        for line, y in zip(LINES, [0, *Y], strict=True)
    ),
    **{
        name: (mark + CLEAN.replace("shop,", "– €,shop,").replace("\n", "\n,", 8)).encode(name)
        for name, mark in [("cp1252", ""), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")]
    },
    "a quoted line break and a blank row": CLEAN.replace("\n", ',"a\nb"\n') + ",,,,\n",
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(save, form):
    path = save(SAME[form])
    assert_contract(fit("week", "price", data=path), exact_line(X, Y))
    fits = fit_groups("day", "price", "shop", data=str(path))
    assert fits.keys.tolist() == SHOPS[:2]
    wanted = [float(exact_line(9 * X[k::2], Y[k::2]).slope) for k in (0, 1)]
    assert fits.slope == approx(wanted, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "name", ["sales.csv", "SALES [1].TXT", "sales.csv.gz", "sales.parquet", "part-*.csv"]
)
def test_every_function_takes_a_path(save, tmp_path, name):
    path = tmp_path / name
    if "*" in name:
        save("\n".join(LINES[:4]), "part-1.csv")
        save("\n".join([LINES[0], *LINES[4:]]).replace(",", ";").replace(".", ","), "part-2.csv")
    elif "parquet" in name:
        pq.write_table(pa.table({"Week": X, "price": Y, "shop": SHOPS, "day": DAYS}), path)
    else:
        save(gzip.compress(CLEAN.encode()) if "gz" in name else CLEAN, name)
    true, named = exact_line(X, Y), {"data": path}
    assert_contract(fit("week", "price", weights="week", **named), exact_line(X, Y, X))
    assert_contract(fastreg.Accumulator().update("week", "price", **named).result(), true)
    assert_contract(fastreg.fit_rolling("week", "price", 8, **named)[-1], true, 12, 10)
    assert_contract(fit("week", ["price", "week"], axis=0, **named)[0], true, 12, 10)
    assert_contract(fastreg.fit_curve("week", "price", fastreg.Transforms(), **named).line, true)
    assert fastreg.fit_semi_averages("week", "price", **named).slope == approx(
        Y[4:].mean() / 4 - Y[:4].mean() / 4
    )
    wanted = exact_model(exact_powers(X, 2), Y).estimates[1:]
    assert fastreg.fit_polynomial("week", "price", 2, **named).coef == approx(np.float64(wanted))
    wanted = exact_model([9 * X], Y).estimates[1:]
    assert fastreg.fit_multiple(["day"], "price", **named).coef == approx(np.float64(wanted))
    assert fit_groups("week", "price", "shop", **named).n.tolist() == [4, 4]


@pytest.mark.parametrize(("delimiter", "late"), [(",", "0.4"), (";", "0,4"), (";", "0.4")])
def test_a_late_decimal_is_not_rounded(save, delimiter, late):
    path = save(columns(delimiter, x=range(60_000), y=["0"] * 30_000 + [late] * 30_000))
    assert fit("x", "y", data=path).slope == approx(1.0000000002777778e-05, rel=1e-14, abs=0)


def test_parquet_files_of_different_types(tmp_path):
    pq.write_table(pa.table({"x": X[:4], "y": X[:4]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"x": X[4:], "y": X[4:] + 0.4}), tmp_path / "2.parquet")
    true = exact_line(X, np.r_[X[:4], X[4:] + 0.4])
    assert_contract(fit("x", "y", data=tmp_path / "*.parquet"), true)
    assert_contract(fastreg.fit_rolling("x", "y", 8, data=tmp_path / "*")[-1], true, 12, 10)


def test_parquet_keeps_time_units_and_zones(tmp_path):
    times = pa.array(EPOCH_NS + X, pa.timestamp("ns", "Asia/Tokyo"))
    pq.write_table(pa.table({"t": times, "d": X.astype("m8[s]")}), tmp_path / "t.parquet")
    assert fit("t", "d", data=tmp_path / "t.parquet").slope == approx(1e9, rel=1e-14, abs=0)


@pytest.mark.parametrize("offset", [EPOCH_NS, 2**64, -(10**23)])
@pytest.mark.parametrize("spelling", ["{}", "{}.0", '"{:,}"'])
def test_whole_numbers_keep_every_digit(save, offset, spelling):
    path = save(columns(x=[spelling.format(offset + int(x)) for x in X], y=Y))
    assert fit("x", "y", data=path).slope == approx(float(exact_line(X, Y).slope), rel=1e-14, abs=0)


@settings(max_examples=15)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=20), st.sampled_from(".,"))
def test_floats_are_read_to_the_bit(tmp_path_factory, values, mark):
    path = tmp_path_factory.mktemp("floats") / "f.csv"
    cells = [f"{value:.17e}".replace(".", mark) for value in values]
    path.write_text(
        columns(";", x=cells * 2, y=[0] * len(cells) + [1] * len(cells), k=[*range(len(cells))] * 2)
    )
    assert fit_groups("y", "x", "k", data=path).y_mean.tolist() == values


MOMENTS = [dt.datetime(2024, 3, 10, 8, 15, 30) + dt.timedelta(hours=53 * k) for k in range(8)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S.%f", "%d/%m/%Y %H:%M:%S", "%d.%m.%Y %H:%M:%S"),
        *(
            "%m/%d/%Y %I:%M:%S %p",
            "%d-%b-%Y %H:%M:%S",
            '"%B %d, %Y %H:%M:%S"',
            " %Y-%m-%d %H:%M:%S ",
        ),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%dT%H:%M:%S%z"),
    ],
)
def test_spellings_of_times(save, spelling):
    zones = [
        dt.timezone(dt.timedelta(minutes=-210 * (k % 2) * ("%z" in spelling))) for k in range(8)
    ]
    cells = [
        t.replace(tzinfo=dt.UTC).astimezone(z).strftime(spelling)
        for t, z in zip(MOMENTS, zones, strict=True)
    ]
    line = fit("t", "y", data=save(columns(t=cells, y=Y)), per="second")
    assert_contract(line, exact_line(np.array(MOMENTS, "M8[s]"), Y))
    assert line.x_mean == np.array(MOMENTS, "M8[s]").astype(int).mean()
    with pytest.raises(TypeError, match="time zone"):
        line.predict(MOMENTS[0].replace(tzinfo=None if spelling[-1] in "ZCz" else dt.UTC))


@pytest.mark.parametrize("zone", ["", "+05:30"])
def test_late_nanoseconds(save, zone):
    nanos = np.r_[np.arange(600) * 1000, 600_001]
    path = save(
        columns(
            t=[f"2024-01-01 00:00:00.{n:09}".removesuffix("000") + zone for n in nanos], y=nanos
        )
    )
    line = fit("t", "y", data=path, per="nanosecond")
    assert (line.slope, line.sse) == (1, 0)


def test_day_or_month_first(save):
    firsts = [f"{month}/1/2024" for month in range(1, 13)]
    path = save(columns(t=firsts, y=range(12)))
    with pytest.raises(ValueError, match=r"'2/1/2024'.* day or the month.*date_format='%d/%m/%Y'"):
        fit("t", "y", data=path)
    days = np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[D]")
    assert_contract(
        fit("t", "y", data=CsvFile(path, date_format="%m/%d/%Y")), exact_line(days, np.arange(12))
    )
    assert fit("t", "y", data=CsvFile(path, date_format="%d/%m/%Y")).slope == 1
    path = save(columns(t=[*firsts * 60, "1/13/2024"], y=[*range(12)] * 60 + [0]))
    true = exact_line(
        np.r_[np.tile(days, 60), days[0] + np.timedelta64(12, "D")],
        np.r_[np.tile(range(12), 60), 0],
    )
    assert_contract(fit("t", "y", data=path), true)


@pytest.mark.parametrize(
    ("text", "message", "options", "slope"),
    [
        (
            'x,y\n1,"1,349"\n2,"2,349"\n',
            "'1,349', which may be 1349 or 1.349",
            {"decimal": "."},
            1000,
        ),
        ('x,y\n0.5,"1,349"\n1.5,"2,349"\n', "'1,349'", {"decimal": ","}, None),
        ("x;y\n1;1,349\n2;2,349\n", "decimal=','", {"decimal": ","}, 1),
        ("x;y\n1;349\n2;1.349\n", "'1.349'", {"decimal": ","}, 1000),
        ("x,y\n01/02/24,1\n03/02/24,2\n", "year is not clear", {"date_format": "%d/%m/%y"}, 0.5),
        ("x,y\n1,1\n2,3\nTotal,4\n", "row 2 starts with 'Total'", {"totals": "omit"}, 2),
        ("k,x,y\na,1,1\nb,2,3\nTOTAL,3,5\n", "totals='keep'", {"totals": "keep"}, 2),
        ("x:y\n1:1\n2:3\n", "no column 'x'; the columns are 'x:y'", {"delimiter": ":"}, 2),
        ("x\ty\n1\t950\n2\t1.050\n", "'1.050'", {"decimal": ","}, 100),
        (
            'x,y,ip\n1,950,10.100.200.100\n2,"1,051",10.100.200.101\n',
            "'1,051'",
            {"decimal": "."},
            101,
        ),
        (",k,x,y\n0,a,1,1\n1,a,2,3\n2,a Total ,3,4\n", "'a Total '", {"totals": "omit"}, 2),
        ("x,y\n1/13/24,1\n1/15/24,2\n", "'%m/%d/%y'", {"date_format": "%m/%d/%y"}, 0.5),
        ("x,y\nJan-24,0\nFeb-24,31\n", "give their date_format", {"date_format": "%b-%y"}, 1),
    ],
)
def test_a_doubt_says_what_to_pass(save, text, message, options, slope):
    with pytest.raises(ValueError, match=message):
        fit("x", "y", data=save(text))
    if slope:
        assert fit("x", "y", data=CsvFile(save(text), **options)).slope == approx(slope)


@pytest.mark.parametrize(
    ("cells", "date_format"), [([45322, 45323.5], "serial"), ([20240131, 20240201], "%Y%m%d")]
)
def test_dates_that_are_numbers(save, cells, date_format):
    path = save(columns(date=cells, y=[0, 1]))
    with pytest.raises(ValueError, match=f"a number or a date.*date_format='{date_format}'"):
        fit("date", "y", data=path)
    line = fit("date", "y", data=CsvFile(path, date_format=date_format))
    assert line.predict(dt.date(2024, 1, 31)) == approx(0, abs=1e-12)
    assert fit("date", "y", data=CsvFile(path, date_format="number")).slope == approx(
        1 / np.ptp(cells)
    )


@pytest.mark.parametrize("rows", [2, 1000])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,***a,2024-01-01", r"column 'y' holds '\*\*\*a' at row ROW, which is not a number"),
        ("7,1,2024-02-30", "'2024-02-30' at row ROW, which is not a date"),
        ("7,1,24-02-03", "'24-02-03' at row ROW"),
        ("7,1,epoch", "'epoch' at row ROW"),
        ("7,1,2024-01-01 10:00:00+01:00", "at row ROW, .* without a time zone"),
        ("7,1,349,2024-01-01", "row ROW has more cells"),
        ("7,1,2024-01-01,", "row ROW has more cells"),
        ("7,2024-01-01", "row ROW has fewer cells"),
        ('7,"1,2024-01-01', "quote"),
        ("7,inf,2024-01-01", "infinite value at row ROW"),
        (",,2024-01-01", "missing value .* at row ROW"),
    ],
)
def test_a_bad_row_is_quoted(save, rows, row, message):
    good = "1,2.5,2024-01-01\n"
    path = save("x,y,t\n\n,,\n" + good * rows + row + "\n" + good)
    with pytest.raises(
        ValueError, match=r"in .*sales\.csv: .*" + message.replace("ROW", str(rows))
    ):
        fastreg.fit_multiple(["x", "t"], "y", data=path)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("rows", [1, 1_500_000])
def test_an_open_quote_swallows_no_rows(save, rows, end):
    top = f"x,y,note{end}" + '1,,"a"\n' + "1,2,a\n" * 1000
    with pytest.raises(ValueError, match=r"quote|line size"):
        fit(
            "x",
            "y",
            data=save(top + '3,5,"c\n' + "4,9,some words to make it long\n" * rows),
            nan_policy="omit",
        )


def test_a_doubt_that_comes_late(save):
    path = save("x;y\n" + "1;0\n" * 700 + "2;1,250\n3;2,5\n")
    assert fit("x", "y", data=path).slope == approx(1.25, rel=1e-14, abs=0)
    path = save("x,y\n" + "31/01/2024,1\n" * 700 + "xx,1\n")
    with pytest.raises(ValueError, match="'xx' at row 700"):
        fit("x", "y", data=CsvFile(path, date_format="%d/%m/%Y"))


@pytest.mark.parametrize(
    ("text", "date_format"),
    [
        ("date,y\n202401,25001\n202402,25032\n", "%Y%m"),
        ("date,days\n45322,1\n45353,32\n", "serial"),
        ("when,y\n45322,40001\n45353,40032\n", "serial"),
        ("date,y\n" + ",0\n" * 600 + "20240131,1500111\n20240201,1500112\n", "%Y%m%d"),
    ],
    ids=["months", "days", "when", "late"],
)
def test_a_date_format_is_for_the_dates_alone(save, text, date_format):
    names = text.partition("\n")[0].split(",")
    line = fit(*names, data=CsvFile(save(text), date_format=date_format), nan_policy="omit")
    assert line.slope == approx(1, rel=1e-14, abs=0) and line.per == "day"
    assert type(line.predict(dt.date(2024, 1, 1))) is float


def test_a_file_of_gaps_among_files_of_dates(save, tmp_path):
    save("x,y\n,1\n", "1.csv")
    save("x,y\n2024-01-01,1\n2024-01-03,2\n", "2.csv")
    assert fastreg.fit_polynomial("x", "y", 1, data=tmp_path / "*.csv", nan_policy="omit").coef == [
        0.5
    ]


def test_parquet_keeps_what_pandas_meant(tmp_path):
    pd = pytest.importorskip("pandas")
    months = pd.period_range("2024-01", periods=8, freq="M")
    frame = pd.DataFrame({"season": pd.Categorical(X % 4), "month": months, "y": Y})
    frame.to_parquet(tmp_path / "f.parquet")
    for data in (tmp_path / "f.parquet", pa.table(frame)):
        names = fastreg.fit_multiple(["season"], "y", data=data).names
        assert names == [f"season[{level:g}]" for level in np.unique(X % 4)[1:]]
        slope = np.polyfit(months.to_timestamp().day_of_year, Y, 1)[0]
        assert fastreg.fit_multiple(["month"], "y", data=data).coef == approx([slope])
        assert fastreg.fit("month", "y", data=data, window="expanding").slope[-1] == approx(slope)
        assert fastreg.fit("y", "y", data=data, by="month").keys.tolist() == months.tolist()


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "#N/A", " null "])
def test_gaps(save, gap):
    path = save(f"x,y,t,note\n1,2,2024-01-01,\n{gap},{gap},{gap},lost\n3,6,2024-01-03,\n")
    for x in "xt":
        assert fit(x, "y", data=path, nan_policy="omit").slope == 2
        assert fit(x, "y", data=path, nan_policy="propagate").status == Status.MISSING_VALUES


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["10", "9"], [9, 10]),
        (["7", "007"], ["007", "7"]),
        (["10.5", "9"], [9.0, 10.5]),
        (["1.10", "1.1"], ["1.1", "1.10"]),
        (["13/02/2024", "14/01/2024"], [dt.date(2024, 1, 14), dt.date(2024, 2, 13)]),
        (["NA", "EU"], ["EU", "NA"]),
        (["2", "1.0"], [1, 2]),
        (["a", "A"], ["A", "a"]),
        ([str(10**30 + 1), str(10**30)], [10**30, 10**30 + 1]),
    ],
)
def test_keys_get_a_type_only_if_it_keeps_them_apart(save, cells, keys):
    fits = fit_groups(
        "x", "y", "k", data=save(columns(k=cells * 2, x=[0, 0, 1, 1], y=[0, 0, 1, 2]))
    )
    assert (fits.keys.tolist(), fits.slope.tolist()) == (keys, [2, 1])


def test_keys_that_are_gaps_or_slips(save):
    path = save(columns(k=["North", "NA", "North", "north"], x=range(4), y=range(4)))
    with pytest.raises(ValueError, match="missing key at row 1"):
        fit_groups("x", "y", "k", data=path)
    with pytest.raises(ValueError, match=r"'North' and 'north'.*exact_keys=True"):
        fit_groups("x", "y", "k", data=path, nan_policy="omit")
    assert fit_groups("x", "y", "k", data=CsvFile(path, exact_keys=True)).keys.tolist() == [
        "NA",
        "North",
        "north",
    ]


def test_booleans(save):
    assert fit("x", "y", data=save(columns(x=["True", "false", "TRUE"], y=[3, 1, 3]))).slope == 2


def test_what_is_not_a_table(save, tmp_path):
    for data, error, message in [
        (tmp_path / "none.csv", FileNotFoundError, "no such file"),
        (tmp_path, IsADirectoryError, "pass a glob"),
        (save("", "empty.csv"), ValueError, "the file is empty"),
        (save("x,y\n", "bare.csv"), fastreg.FitError, "at least 2"),
        (save("x,x,y\n1,2,3\n", "twice.csv"), ValueError, "2 columns 'x'"),
        (save(f"x,y\n{10**30},1\n{10**30 + 1},2\n", "wide.csv"), ValueError, "round away"),
        (save("PK", "book.xlsx"), ValueError, "only CSV, TSV and Parquet"),
        (CsvFile(save(CLEAN), decimal=";"), ValueError, "decimal must be one of"),
    ]:
        with pytest.raises(error, match=message):
            fit("x", "y", data=data)


def test_names_and_paths_are_not_sql(save):
    path = save('"it\'s ""x""",*\n1,2\n2,5\n', "o'brien.csv")
    assert fit('it\'s "x"', "*", data=path).slope == 3


def test_workers_never_change_a_bit(tmp_path):
    duckdb.sql(f"copy (select i / 7 x, sin(i) y from range(400000) r(i)) to '{tmp_path / 'f.csv'}'")
    lines = [fit("x", "y", data=tmp_path / "f.csv", workers=k).to_dict() for k in (1, 3)]
    assert lines[0] == lines[1]


def test_public_data(data_dir):
    year, co2 = np.loadtxt(
        data_dir / "co2_mm_mlo.csv", delimiter=",", skiprows=41, usecols=(2, 3)
    ).T
    assert_contract(
        fit("decimal date", "average", data=data_dir / "co2_mm_mlo.csv"), exact_line(year, co2)
    )
    quartet = fit_groups("x", "y", "dataset", data=data_dir / "anscombe.csv")
    assert quartet.slope == approx([Fraction(1, 2)] * 4, abs=5e-4)
