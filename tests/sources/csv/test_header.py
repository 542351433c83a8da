"""Comments, units, aligned columns and absent headers. In these tables, "/" ends a line."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_contract, exact_line
from pytest import approx

import fastreg
from fastreg import CsvFile, fit
from fastreg._model.inputs import Inputs
from fastreg._sources.files import load

_, _ = map(pytest.importorskip, ["duckdb", "pyarrow"])


@pytest.fixture(params=["\n", "\r\n"], ids=["LF", "CRLF"])
def table(request, save):
    return lambda text, **fields: CsvFile(
        save(text.replace("/", request.param).replace("÷", "/")), **fields
    )


def rows_of(data):
    """Return each row's t, or 0 if the row is missing, and check that y is twice t."""
    t, y = (own.values for own in load(data, Inputs("t", "y")).values())
    is_whole, streamed = ~np.isnan(t + y), fit("t", "y", data=data, nan_policy="omit")
    assert (y == 2 * t)[is_whole].all() and streamed.n == is_whole.sum()
    assert streamed.slope == approx(2, rel=1e-14)
    return np.where(is_whole, t, 0).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "t,y/s,mV/1,2/2,4/3,6",
        "t,y/[s],[%]/(s),(m2)/1,2/2,4/3,6",
        "t,y/1÷s,10^3 kg/1,2/2,4/3,6",
        "t,y,z/s,mV,1/,,Avg/1,2,0/2,4,0/3,6,0",
        '"TOA5","CR1000","1234"/"at","t","y"/"TS","RN","mV"/"","","Avg"/"a",1,2/"b",2,4/"c",3,6',
        "# USGS/#/agency\tt\ty/5s\t20d\t14n/USGS\t1\t2/USGS\t2\t4/USGS\t3\t6",
        "# site A/ t    y/ 1    2/ 2    4/ 3    6",
        '# Use it, but cite, "as/# given"/#/#   t     y/    1     2//   /    2     4/    3     6',
        "Plot of t and y/Date: 2024/t  y/1  2/2  4/3  6",
        "# y against t/t y z/1 2 0/2 4 0/3 6 0",
        "#t  y/#s  mV/1   2/2   4/3   6",
        "% Made by MATLAB/%  t  y/% -----/ 1  2/ 2  4/ 3  6",
        "Plot of t and y//t  y/-  -/1  2/2  4/3  6",
        " t  y/ 1  2/02   4/ 3  6",
        "t y/1 2/# 2 sensors, 1 probe/2 4/# 9/3 6/#",
        "t y z/1 2 0/2 4 /3 6 0",
        "t z y/1  2/2  4/3  6",
        'k  t  y/"New York"  1  2/"a ""b"" c"  2  4/""  3  6',
        "# t, y/1, 2/2, 4/3, 6",
        "# y, t are below/#t,y/# s,mV/1,2/2,4/3,6",
        "t,y/# start/1,2/#pause/2,4/ # a, b, c, d, e/# 9,0/#####/3,6/# end",
        "k,t,y/#1,1,2/# a note/# of orders,2,4/#note/#ff0000,3,6",
        "k,t,y/item #1,1,2/# a note, on it,/b,2,4/c,3,6",
        "#,t,y/7,1,2/8,2,4/9,3,6",
        "t,y/t,y/1,2/2,4/3,6",
        "d,t,y/2024-01-01,1,2/########,2,4/#NV,3,6",
        "Title//Site//#/t,y/#/1,2/2,4/3,6",
        "///#/2024 7/# t y/#/1 2/2 4/3 6",
        "# c/" * 499 + "t,y/1,2/2,4/3,6",
        "t,y/year,1000 t/year,Avg/1,2/2,4/3,6",
        "# columns: t y/1 2/2 4/3 6",
        "t,y/n÷a,mV/1,2/2,4/3,6",
        "#YY  MM t y  WSPD/#yr  mo s V   m÷s/2024 01 1 2   5.1/2024 02 2 4  15.1/2024 03 3 6   5.1",
        "sep=;/t;y/1;2/2;4/3;6",
        "t_1,t,y/0,1,2/0,2,4/0,3,6",
    ],
    ids=lambda text: text[-60:],
)
def test_ordinary_layouts(table, text):
    assert rows_of(table(text)) == [1, 2, 3]


@pytest.mark.parametrize(
    "row", ["a,NA,NA", "a,,", "#3,NA,NA", "a,#N÷A,#DIV÷0!", "a,1,NA", "a,***,2", "#N÷A,.,."]
)
def test_a_row_of_missing_values_is_not_skipped(table, row):
    assert rows_of(table(f"k,t,y/{row}/a,1,2/{row}/a,2,4")) == [0, 1, 0, 2]
    assert rows_of(table(f"k,t,y/,s,mV/{row}/a,1,2/a,2,4")) == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "message", "fields"),
    [
        ("t,y/1,mV/1,2/2,4/3,6", "'mV' at row 0.*skip=.*names=", {"skip": 2, "names": ["t", "y"]}),
        ("t,y/<1,<2/1,2/2,4/3,6", "'<1' at row 0.*comment=", {"comment": "<"}),
        ("t,y/5 s,7 mV/1,2/2,4/3,6", "'5 s' at row 0", {"comment": "5 s"}),
        ("t,y/1,2/s,mV/2,4/3,6", "'s' at row 1.*comment=", {"comment": "s"}),
        ("t,y/1,2/#9,0/2,4/3,6", "'#9' at row 1.*comment=", {"comment": "#"}),
        ("k,t,y/7,1,2/#7,9,0/8,2,4/9,3,6", "row 1 starts with '#7'.*comment='#'", {"comment": "#"}),
        ("k,t,y/7,1,2/#8,2,4/9,3,6", "comment='' to fit them", {"comment": ""}),
        ("k,t,y/a,1,2/#7,9/b,2,4/c,3,6", "row 1 has fewer cells", {"comment": "#"}),
        ("t,y/1,2/t,y/2,4/3,6/Source: us", "'t' at row 1", {"comment": ["t", "Source"]}),
        ("t,y/1,2/2,4/3,6/Source: us", "row 3 has fewer.*comment=", {"comment": "Source"}),
        ("1,2/2,4/3,6", "no column 't'.*'1', '2'.*names=", {"names": ["t", "y"]}),
        ("1;2,0/2;4,0/3;6,0", "names=", {"names": ("t", "y")}),
        ("# a, b/ 1  2/ 2  4/ 3  6", "columns are '1', '2'.*names=", {"names": ["t", "y"]}),
        ("# A/t,y/0,1,2/0,2,4/0,3,6", "row 0 has more.*names=", {"names": ["k", "t", "y"]}),
        ("t,y/0,0,0,1,2/0,0,0,2,4/0,0,0,3,6", "has more.*names=", {"names": [*"abcty"]}),
        ("t (s)  y (V)/1  2/2  4/3  6", "names=", {"names": ["t", "y"]}),
        ("t,t/s,mV/1,2/2,4/3,6", "names=", {"names": ["t", "y"]}),
        ("t,y,y/1,2,0/2,4,0/3,6,0", "2 columns 'y'.*names=", {"names": ["t", "y", "z"]}),
        ("t vs y/y z t/2 0 1/4 0 2/6 0 3", "header may be.*skip=", {"skip": 1}),
        ("# y z t/# t vs y/2 0 1/4 0 2/6 0 3", "header may be", {"names": ["y", "z", "t"]}),
        ("t,y/$9,$0/Note/Note/t,y/1,2/2,4/3,6", "row 1 has fewer", {"skip": 4}),
        ("t,y,z/9,0/9,1/t,y/1,2/2,4/3,6", "row 0 has fewer", {"skip": 3}),
        ("t\ty\tair temp/7\t1\t2\t5/8\t2\t4\t1/9\t3\t6\t5", "more", {"names": [*"ktyz"]}),
        ("t\tz\ty/7\t1\t\t2/8\t2\t\t4/9\t3\t\t6", "more.*names=", {"names": [*"ktzy"]}),
        ("t\t\ty/1\t\t2/000000002\t4/3\t\t6", "fewer", {"delimiter": " "}),
        (
            "   t  y  air temp/0  1  2         5/1  2  4         1/2  3  6         5",
            "'t' is over another column.*names=",
            {"names": [*"ktyz"]},
        ),
        ('"t" "y"/"1" 1 2/"2" 2 4/"3" 3 6', "more cells.*names=", {"names": [*"kty"]}),
        ("t  y/1  2/2  4/3  6/By: US gov", "comment=", {"comment": "By: US"}),
        ("t,y/1,2/t,y/2,4/3,6", "comment=", {"comment": "t,y"}),
        ("REM t y/1 2/2 4/3 6", "names=", {"comment": "REM"}),
        ("# columns: t y/1 2 9/2 4 3/3 6 1", "more cells", {"names": [*"tyz"]}),
        ('"Title//t,y/1,2/2,4/3,6', "skip=", {"skip": 2}),
        ("t,y/9,0/9,1//t,y/1,2/2,4/3,6", "'t' at row 2", {"skip": 4}),
        ("a note/" * 1200 + "t,y/1,2/2,4/3,6", "skip=", {"skip": 1200}),
        ("2023,2024/1,2/2,4/3,6", "names=.*skip=", {"skip": 1, "names": ["t", "y"]}),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_each_refusal_has_a_way_out(table, text, message, fields):
    with pytest.raises(ValueError, match=message):
        fit("t", "y", data=table(text), nan_policy="omit")
    assert rows_of(table(text, **fields)) == [1, 2, 3]


@pytest.mark.parametrize(
    "rows",
    [
        *(f"a,{cell},{cell}" for cell in ["ND", "10-12", "3.1±0.2", "5 mg÷L"]),
        *("c,1.0D+00,1:30", "/".join(["c,M,M"] * 11), "c,M,M/c,M,2", "a,1,2/#NV,#NV,#NV"),
    ],
)
def test_odd_data_are_not_taken_for_units_or_comments(table, rows):
    with pytest.raises(ValueError, match="missing="):
        fit("t", "y", data=table(f"k,t,y/{rows}/a,1,2/b,2,4/b,3,6"), by="k", nan_policy="omit")


def test_a_mark_in_another_column_does_not_make_a_row_of_units(table):
    assert rows_of(table("t,y,z/NA,NA,ND/1,2,1/2,4,1")) == [0, 1, 2]


def test_units_in_the_files_of_a_glob(save, tmp_path):
    for k, rows in enumerate(["s,mV\n1,2\n", "2,4\n", "s,mV\n,Avg\n", "s,mV\n3,6\n"]):
        save(f"t,y\n{rows}", f"{k}.csv")
    assert rows_of(tmp_path / "*.csv") == [1, 2, 3]
    assert rows_of(CsvFile(tmp_path / "*.csv", names=["t", "y"])) == [1, 2, 3]
    save("t,y\ns,V\n4,0.008\n", "4.csv")
    with pytest.raises(ValueError, match="'y' is in V, but an earlier file has it in mV"):
        fit("t", "y", data=tmp_path / "*.csv")


@pytest.mark.parametrize("names", [["t", "y"], ["t", "y", "a", "b"]])
def test_names_must_cover_every_column(table, names):
    with pytest.raises(ValueError, match="cells than the header's"):
        fit("t", "y", data=table("1,2,0/2,4,0", names=names))


def test_an_error_quotes_the_header_and_not_a_comment(table):
    with pytest.raises(ValueError, match="no column 'y'; the columns are 't', 'z'"):
        fit("t", "y", data=table("# Here, t is time, or so/  t  z/  1  2/  2  4"))


def test_a_blank_cell_among_aligned_columns_is_an_error(table):
    with pytest.raises(ValueError, match="row 1 has fewer cells"):
        fit("t", "y", data=table("t  y  z/1  2  7/2     7/3  6  7"), nan_policy="omit")


def test_a_date_in_the_callers_format_is_a_value(table):
    with pytest.raises(ValueError, match="'ND' at row 0"):
        fit("t", "y", data=table("t,y/Jan-24,ND/Feb-24,1/Mar-24,2", date_format="%b-%y"))


@pytest.mark.parametrize("late", ["# a note/2 4", "  2   4", "# 1,5 2,5 3,5/2  4"])
def test_a_layout_that_shows_late(table, late):
    assert rows_of(table("t y/" + "1 2/" * 700 + late + "/3 6"))[-3:] == [1, 2, 3]


def test_a_comment_does_not_settle_a_doubt(table):
    with pytest.raises(ValueError, match=r"may be 1349 or 1\.349"):
        fit("t", "y", data=table("t;y/" + "1;1,349/" * 700 + "# was;2,5"))


def test_two_open_quotes_swallow_no_rows(save):
    path = save('t,y,k\r\n1,2,"a\n2,4,b\r\n3,6,"c\n4,8,d\n')
    with pytest.raises(ValueError, match="quote"):
        fit("t", "y", data=path)


@pytest.mark.parametrize(
    "label", ["Summe", "Gesamt:", "Average", "MEAN", "Grand Mean", "Std Dev", "Mittelwert", "合計"]
)
def test_rows_that_summarise_the_others(table, label):
    pytest.importorskip("chardet")
    text = f"Probe;t;y/a;1;2/b;2;4/c;3;6/{label};6;15"
    with pytest.raises(ValueError, match=f"row 3 starts with '{label}'.*totals='omit'"):
        fit("t", "y", data=table(text))
    assert rows_of(table(text, totals="omit")) == [1, 2, 3]
    assert label in fit("t", "y", data=table(text), by="Probe").keys


@settings(max_examples=25)
@given(st.data())
def test_no_layout_changes_the_rows(tmp_path_factory, data):
    draw = data.draw
    t = draw(st.lists(st.integers(1, 80) | st.integers(1000, 2000), min_size=2, unique=True))
    keys = st.sampled_from(["a", "#1", "x1_1"][: draw(st.integers(1, 3))])
    rows = [["k", "t", "y"], *[["name", "s", "mV"], ["id", "at", "Avg"]][: draw(st.integers(0, 2))]]
    rows += [[draw(keys), str(own), f"{2 * own}.0"] for own in t]
    delimiter = draw(st.sampled_from([",", ";", "\t", " ", "aligned"]))
    comments = st.lists(
        st.sampled_from(["", "#", "# a, b; c", "# 12 of them, or 13 maybe"]), max_size=2
    )
    lines = []
    for row in rows:
        cells = [cell.rjust(7) for cell in row] if delimiter == "aligned" else row
        lines += [*draw(comments), delimiter.replace("aligned", "").join(cells)]
    path = tmp_path_factory.mktemp("layout") / "a.txt"
    path.write_bytes(draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines).encode())
    assert rows_of(path) == t


def test_a_loggers_table_with_each_feature(save):
    rng = np.random.default_rng(0)
    at = np.datetime64("2024-01-01T00:00") + np.arange(40) * np.timedelta64(10, "m")
    frame = {"at": at, "g": np.arange(40) % 4, "x": rng.normal(size=40), "y": rng.normal(size=40)}
    lines = [f"{a}  {g}  {x}  {y}\n# ok\n" for a, g, x, y in zip(*frame.values(), strict=True)]
    frame["y"][7], lines[7] = np.nan, lines[7].replace(str(frame["y"][7]), "-999.00")
    path = save(("junk\nUTC  no.  °C  mV\n" + "".join(lines)).encode("cp850"))
    file = CsvFile(path, encoding="cp850", skip=1, names=list(frame), missing=[-999])
    calls = [
        lambda **data: fit("at", "y", by="g", **data).slope,
        lambda **data: fit("x", "y", window=np.timedelta64(1, "h"), on="at", **data).slope,
        lambda **data: fit("x", "y", cluster="g", **data).slope_stderr,
        lambda **data: fastreg.fit_multiple(["x", "at"], "y", absorb="g", **data).coef,
        lambda **data: fastreg.fit_polynomial("x", "y", 2, **data).predict("x", data=frame),
    ]
    for call in calls:
        wanted = call(data=frame, nan_policy="omit")
        assert call(data=file, nan_policy="omit") == approx(wanted, rel=1e-11, nan_ok=True)


def test_labels_in_a_formula_skip_the_same_rows(table):
    pytest.importorskip("formulaic")
    data = table("g,t,y/no.,s,mV/1.1,1,2/1.10,1,5/# note/1.1,2,4/1.10,2,7")
    assert fastreg.fit_formula("y ~ t + C(g)", data=data).coef == approx([2, 3])


def test_noaa_as_it_is_published(data_dir, save):
    text = (data_dir / "co2_mm_mlo.csv").read_text()
    comments, header, body = text.partition("year,month,decimal date,average,deseasonalized,")
    body = body.partition("\n")[2]
    true = exact_line(*np.loadtxt(body.splitlines(), delimiter=",", usecols=(2, 3)).T)
    names = ["year", "month", "decimal date", "average", "adjusted", "days", "sdev", "unc"]
    short, aligned = f"{header}ndays,sdev\n{body}", "# date  mean\n" + body.replace(",", "   ")
    for rows in (short, aligned):
        with pytest.raises(ValueError, match="names="):
            fit("decimal date", "average", data=(path := save(comments + rows)))
        assert_contract(fit("decimal date", "average", data=CsvFile(path, names=names)), true)
    for name, code in (("sdev", "-9.99"), ("unc", "-0.99")):
        with pytest.raises(ValueError, match=rf"missing=\[{code}\]"):
            fit("decimal date", name, data=data_dir / "co2_mm_mlo.csv")
