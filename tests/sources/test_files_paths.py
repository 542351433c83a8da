"""Which files a path names, and how their bytes become text."""

import gzip
import os
import sys
import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from fastreg import Accumulator, CsvFile, FitError, fit, fit_formula
from fastreg._sources.csv import text

_, _, pa, pq = map(pytest.importorskip, ["chardet", "duckdb", "pyarrow", "pyarrow.parquet"])
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, and any sign in a file's name")


def line(slope, rows=(1, 2, 3)):
    return "t,y\n" + "".join(f"{t},{slope * t}\n" for t in rows)


@pytest.fixture(params=["csv", "parquet"])
def table(request, save):
    """Writes a line of some slope to a file of either kind, whatever its name."""

    def write(slope, name):
        if request.param == "csv":
            return save(line(slope), name)
        with save("", name).open("wb") as file:
            pq.write_table(pa.table({"t": [1, 2, 3], "y": [slope, 2 * slope, 3 * slope]}), file)
        return file.name

    return write


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@posix
def test_the_parent_of_a_link_is_that_of_its_target(table):
    table(2, "far/a.csv"), table(5, "a.csv"), table(7, "far/inner/b.csv")
    os.symlink("far/inner", "link")
    for path in ("link/../a.csv", "link/../*.csv"):
        assert fit("t", "y", data=path).slope == 2


@posix
@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("run-10:30.parquet", "30.parquet"),
        ("file:a", "a"),
        ("s3://bucket/a", "bucket/a"),
        ("a%20b", "a b"),
        ("a?b=1", "axb=1"),
        ("*.csv", "a.csv"),
        ("a\\b[1]", "a/b[1]"),
        ("~/a", "home/a"),
        ("~", "home/a"),
        ("not-packed.gz", "a"),
        *[("caf\udce9", "café")] * (sys.platform == "linux"),
    ],
    ids=ascii,
)
def test_a_path_names_the_file_that_open_reads(table, monkeypatch, name, other):
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    table(2, name), table(5, other)
    found = fit("t", "y", data=name)
    assert (found.slope, found.n) == (2, 3)


def test_a_uri_is_not_followed(table):
    with pytest.raises(FileNotFoundError, match="no such file"):
        fit("t", "y", data=f"file://{table(2, 'a')}")


@posix
def test_a_glob_reads_each_file_once(save):
    save(line(2, [1, 2]), "runs/2023/a.csv"), save(line(2, [3, 4]), "runs/2024/a.csv")
    save(line(2, [5, 6]), "elsewhere/a.csv")
    os.symlink("2024", "runs/0-latest")
    os.symlink("2024/a.csv", "runs/00.csv")
    os.symlink("../elsewhere", "runs/2025")
    os.link("runs/2023/a.csv", "runs/2023/b.csv")
    for year in (2023, 2024):  # These would lead a plain search round in 2**40 ways.
        os.symlink("..", f"runs/{year}/up")
    for pattern in ("runs/**/*.csv", "runs/**", "runs/**/**/*.csv", "runs/*/*.csv"):
        means = fit("t", "y", data=pattern, window=2).x_mean
        assert means[1:].tolist() == [1.5, 2.5, 3.5, 4.5, 5.5]


@posix
def test_a_broken_link_in_a_glob_is_an_error(save):
    save(line(2), "a.csv")
    os.symlink("gone", "b.csv")
    with pytest.raises(FileNotFoundError, match=r"b\.csv"):
        fit("t", "y", data="*.csv")


@pytest.mark.parametrize("pattern", ["top/br[1]/*.csv", "*/br[1]/*.csv", "t?p/br[1]/**/a.csv"])
def test_a_folder_that_exists_comes_before_a_glob(table, pattern):
    table(5, "top/br1/a.csv")
    assert fit("t", "y", data=pattern).slope == 5
    table(2, "top/br[1]/a.csv")
    assert fit("t", "y", data=pattern).slope == 2


@pytest.mark.parametrize(
    "keywords", [{"halflife": 3}, {"window": 4}, {"cov": "HAC", "lags": 2}], ids=str
)
def test_numbers_in_names_sort_by_value(save, keywords):
    names = ["d2/p1.csv", "d2/p02.csv", "d2/p10.csv", "d2-b/p1.csv", "d10/0.25.csv", "d10/0.5.csv"]
    names += ["d11/2024.9.30.csv", "d11/2024.10.2.csv", "d11/2024.10.11.csv"]
    t, y = np.random.default_rng(0).normal(size=(2, len(names), 3))
    for name, *rows in zip(names, t, y, strict=True):
        save("t,y\n" + "".join(f"{a},{b}\n" for a, b in zip(*rows, strict=True)), name)
    wanted = fit(t.ravel(), y.ravel(), **keywords).slope_stderr
    assert fit("t", "y", data="*/*.csv", **keywords).slope_stderr == approx(
        wanted, 1e-12, nan_ok=True
    )


@pytest.fixture(params=["small", "large"])
def gzip_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(text, "_LARGE_GZIP", 0)


@pytest.mark.parametrize("name", ["a.csv.gz", "A.CSV.GZ", "a.csv"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_gzip(save, gzip_size, name, encoding):
    whole = line(2, range(1000)).encode(encoding)
    path = save(gzip.compress(whole[:501]) + gzip.compress(whole[501:]), name)
    found = fit("t", "y", data=path, cov="HC1")
    assert (found.slope, found.n) == (2, 1000)


@pytest.mark.parametrize("level", [0, 9])
def test_a_damaged_gzip_file_is_an_error(save, gzip_size, level):
    packed = gzip.compress(line(2, range(60_000)).encode(), level)
    places = [20, len(packed) // 2, -20, -8, -4, -1]
    changed = [packed[:k] + bytes([packed[k] ^ 1]) + packed[k:][1:] for k in places]
    for damaged in [*changed, *(packed[:k] for k in [5, *places])]:
        with pytest.raises(ValueError, match="damaged or cut short"):
            fit("t", "y", data=save(damaged, "a.csv.gz"), nan_policy="omit")


def groups(*keys):
    return "k,t,y\n" + "".join(f"{key},{t},{2 * t}\n" for key in keys for t in (1, 2))


@settings(max_examples=25)
@given(
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"]),
    st.lists(st.sampled_from(["€", "a–b", "Zoë", "°C", "“a”", "Ö", "ß", "œ"]), min_size=1),
    st.sampled_from([0, 50_000]),
)
def test_the_usual_encodings_need_no_name(tmp_path_factory, encoding, keys, plain_keys):
    path = tmp_path_factory.mktemp("encoded") / "a.csv"
    mark = "\ufeff" if "16" in encoding else ""
    path.write_bytes((mark + groups(*["a"] * plain_keys, *keys)).encode(encoding))
    fits = fit("t", "y", data=path, by="k")
    assert set(fits.keys) - {"a"} == set(keys) and (fits.slope == 2).all()


@pytest.mark.parametrize("workers", [1, 3])
def test_the_ends_of_blocks_and_of_the_threads_parts_hide_nothing(save, monkeypatch, workers):
    monkeypatch.setattr(text, "_BLOCK", 16)
    monkeypatch.setattr(text, "_FEWEST_BLOCKS", 1)
    for shift in range(34):
        rows = f"k,t,y\n{'a' * shift}b,0,0\n€,1,2\n€,2,CELL\n"
        fits = fit("t", "y", data=save(rows.replace("CELL", "4")), by="k", workers=workers)
        assert (fits.keys[1], fits.slope[1]) == ("€", 2)
        with pytest.raises(ValueError, match="'1_5' at row 2"):
            fit("t", "y", data=save(rows.replace("CELL", "1_5")), workers=workers)


@pytest.mark.parametrize(
    ("encoding", "key"),
    [
        *[("shift_jis", "表示"), ("cp1251", "Москва"), ("mac_roman", "Zoë"), ("latin-1", "Zoë")],
        *[("utf-32", "Zoë"), ("utf-16-le", "a"), ("cp037", "a"), ("UTF8", "Zoë")],
    ],
)
def test_any_codec_can_be_named(save, encoding, key):
    data = CsvFile(save(groups(key).encode(encoding)), encoding=encoding)
    assert fit("t", "y", data=data, by="k").keys.tolist() == [key]


@pytest.mark.parametrize(
    ("written", "key", "given"),
    [
        ("shift_jis", "、", None),
        ("utf-16-le", "a", None),
        ("utf-32", "a", None),
        ("cp1252", "é", "utf-8"),
        ("utf-8", "é", "ascii"),
    ],
)
def test_text_in_another_encoding_says_what_to_pass(save, written, key, given):
    with pytest.raises(ValueError, match="encoding=…"):
        fit("t", "y", data=CsvFile(save(groups(key).encode(written)), encoding=given), by="k")


def test_a_key_in_two_encodings_is_refused(save):
    path = save(groups("Zürich").encode() + "Zürich,3,6\n".encode("cp1252"))
    with pytest.raises(ValueError, match="'Zürich' and 'ZÃ¼rich', which may be one"):
        fit("t", "y", data=path, by="k")


def test_a_copy_is_deleted(save, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    path = save(gzip.compress((line(2) + "4,\n").encode("utf-16")))
    assert fit("t", "y", data=path, nan_policy="omit").slope == 2
    with pytest.raises(ValueError, match="missing value") as raised:
        fit("t", "y", data=path)
    assert "scratch" not in str(raised.value) and not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.dta", "pandas.read_stata"),
        ("A.XLSX", "pandas.read_excel"),
        ("a.csv.zst", "pandas.read_csv"),
        ("a.nc", "xarray.open_dataset"),
        ("a.bin", "does not look like text"),
    ],
)
def test_other_formats_are_refused(save, name, message):
    with pytest.raises(ValueError, match=message):
        fit("t", "y", data=save(np.arange(50.0).tobytes(), name))


@pytest.mark.parametrize("keywords", [{"by": "k"}, {"window": 2}, {"by": "k", "halflife": 2}])
def test_a_header_without_rows_is_an_error(save, keywords):
    path = save("k,t,y\n\n# none yet\n", "1.csv")
    with pytest.raises(FitError, match="no rows below its header"):
        fit("t", "y", data=path, **keywords)
    assert Accumulator().update("t", "y", data=path).n == 0
    save(groups("a"), "2.csv")
    assert fit("t", "y", data="*.csv", **keywords).slope[-1] == 2


def test_a_formula_needs_rows_too(save):
    pytest.importorskip("formulaic")
    with pytest.raises(FitError, match="no rows below its header"):
        fit_formula("y ~ t", data=save("t,y\n"))


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [
        ("encoding", "klingon", ValueError),
        ("encoding", "base64", ValueError),
        ("skip", -1, ValueError),
        ("skip", [1], TypeError),
        ("skip", 10, ValueError),
        ("names", [1, 2], TypeError),
        ("names", {"t", "y"}, TypeError),
        ("missing", [None], TypeError),
        ("missing", iter([1]), TypeError),
        ("missing", {"y": None}, TypeError),
        ("missing", {0: [1]}, TypeError),
        ("missing", {"y": [[1]]}, TypeError),
        ("comment", True, TypeError),
    ],
)
def test_a_bad_field_is_named(save, field, value, error):
    with pytest.raises(error, match=field):
        fit("t", "y", data=CsvFile(save(line(2)), **{field: value}))
