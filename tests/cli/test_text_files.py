"""Tables and JSON, as people save them, give the same vectors, or a message with the way out."""

import gzip
import io
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pytest
from cli_support import gpuann, hits, nearest, read_back, refusal

ROWS = (np.random.default_rng(3).integers(-400, 400, size=(12, 5)) / 16).astype(np.float32)
NAMES = [f"x{i}" for i in range(5)]


def table(line: str = "{}", between: str = ",", mark: str = ".", end: str = "\n") -> str:
    """Each row goes in place of {}, and its number in place of {n}."""
    cells = ([str(value).replace(".", mark) for value in row] for row in ROWS.tolist())
    return "".join(line.format(between.join(row), n=n) + end for n, row in enumerate(cells))


def saved(**options: str) -> str:
    np.savetxt(file := io.StringIO(), ROWS, **options)
    return file.getvalue()


def json_lines(records: Iterable[object]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


HEADER = ",".join(NAMES) + "\n"
OBJECTS = [{"id": 7 * n, "text": "é", "embedding": row} for n, row in enumerate(ROWS.tolist())]
GOOD_TEXTS = {
    "plain": table(),
    "no last newline": table().strip(),
    "windows": "\ufeff" + HEADER + table(end="\r\n"),
    "old mac": table(end="\r"),
    "padded": table(" {} ", " , "),
    "trailing commas": table("{},,"),
    "all quoted": table('"{}"', '","'),
    "semicolons": table(between=";"),
    "decimal commas": HEADER.replace(",", ";") + table(between=";", mark=","),
    "quoted decimal commas": table('"{}"', '","', ","),
    "tabs and decimal commas": table(between="\t", mark=","),
    "spaces and decimal commas": table(between=" ", mark=","),
    "excel's hint": "sep=;\n" + table(between=";"),
    "minus signs": table().replace("-", "\u2212"),
    "titles and empty rows": "Report,2024,,,\n,,,,\n" + HEADER + table(end="\n,,,,\n\n"),
    "savetxt": saved(header="made in 2024\na b c d e", footer="the end"),
    "aligned": saved(fmt="%+12.4f"),
    "pandas": ",0,1,2,3,4\n" + table("{n},{}"),
    "pandas with no index": "0,1,2,3,4\n" + table(),
    "pandas with ids": "doc_id,0,1,2,3,4\n" + table("9{n},{}"),
    "r": '"V1" "V2" "V3" "V4" "V5"\n' + table('"{n}" {}', " "),
    "ids and text": "ID,title," + HEADER + table('{n},"a, ""b""\n1,2",{}'),
    "numbers in tabbed text": table("chapter 7\t{}", "\t"),
    "stray quotes": table('5" disk\t{}', "\t"),
    "glove": table("w{n} {}", " ").replace("w3", '"').replace("w4", "#").replace("w5", "["),
    "word2vec": "12 5\n" + table("w{n} {} ", " "),
    "pgvector": table("[{}]"),
    "pgvector's copy": table("{n}\tone two\t[{}]"),
    "pgvector's csv": "id,embedding\n" + table('{n},"[{}]"'),
    "psql": " id | embedding\n----+----\n" + table("  {n} | [{}]") + "(12 rows)\n",
    "lists between empty lines": "\n" + table("[{}]", end="\r\r\n") + "\n",
    "postgres arrays": table("{{{}}}"),
    "unquoted lists": table("{n},[{}]", ", "),
    "printed arrays": "id,v\n" + table('{n},"[ {} ]"', "\n "),
    "lists of numpy's": "id,v\n" + table('{n},"[np.float32({})]"', "), np.float32("),
    "lists with no brackets": table("{n}\t{}"),
    "json arrays": json_lines(ROWS.tolist()),
    "json objects": json_lines(OBJECTS).replace("\n", "\r\n\n"),
    "json strings": json_lines({"a": {"v": str(row)}} for row in ROWS.tolist()),
    "json numbers as strings": json_lines({"v": list(map(str, row))} for row in ROWS.tolist()),
    "one json array": json.dumps(OBJECTS, indent=1),
    "json matrix": json.dumps(ROWS.tolist()),
    "json matrix in a field": json.dumps({"model": "m", "embeddings": ROWS.tolist()}),
}


@pytest.mark.parametrize("name", GOOD_TEXTS)
def test_texts(name: str) -> None:
    Path("base").write_bytes(GOOD_TEXTS[name].encode())
    assert np.array_equal(read_back("base", 5), ROWS)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("name", ["ids and text", "json objects"])
def test_byte_order_marks(name: str, encoding: str) -> None:
    Path("base.gz").write_bytes(gzip.compress(f"\ufeff{GOOD_TEXTS[name]}".encode(encoding)))
    assert np.array_equal(read_back("base.gz", 5), ROWS)


def test_what_is_left_out_is_said() -> None:
    Path("a.csv").write_bytes(("id,année," + HEADER + table("{n},été,{}")).encode("cp1252"))
    said = gpuann("build", "a.csv", "-o", "index").stderr
    assert "a.csv: the vectors are in columns 3 to 7 ('x0' to 'x4')" in said
    Path("a.csv").write_text("\n0.5,1\n,\n1.5,2.5\n")
    assert "empty rows, from line 3 on" in gpuann("build", "a.csv", "-o", "index").stderr


def test_gzip_may_be_padded() -> None:
    Path("base.gz").write_bytes(gzip.compress(table().encode()) + bytes(512))
    assert np.array_equal(read_back("base.gz", 5), ROWS)


def test_an_output_keeps_the_mode_of_the_file_that_it_replaces() -> None:
    Path("base").write_text(table())
    Path("ids.npy").touch(0o600)
    gpuann("knn", "base", "base", "-k", 1, "--ids-out", "ids.npy")
    assert Path("ids.npy").stat().st_mode & 0o777 == 0o600
    assert np.load("ids.npy").ravel().tolist() == list(range(12))


TWO_LISTS = "a,b\n" + table('"[1,2]","[{}]"')
TWO_FIELDS = json_lines({"a": [1], "b": {"v": row}} for row in ROWS.tolist())


@pytest.mark.parametrize(
    ("contents", "cause", "way_out"),
    [
        (table("{n}{n},{}"), "column 1 could be a component, or an id", "--column 2:6"),
        (table("{},{n}"), "column 6 could be a component", "--column 1:5"),
        ("price," + HEADER + table("0.5,{}"), "column 1 ('price') could be", "--column 2:6"),
        (table("0.5,word,{}"), "column 2 lies between", "--column 3:"),
        (HEADER[:-1] + ",y\n" + table("{},{n}"), "('y') could be", "--column x0,x1,x2:x4"),
        (TWO_LISTS, "several columns could be meant: 'a', 'b'", "--column b"),
        (TWO_FIELDS, "several fields could be meant: 'a', 'b.v'", "--column b.v"),
    ],
)
def test_ambiguous_columns(contents: str, cause: str, way_out: str) -> None:
    Path("base").write_text(contents)
    line = refusal("build", "base", "-o", "index")
    assert cause in line
    assert "--column" in line
    assert np.array_equal(read_back("base", 5, *way_out.split()), ROWS)


@pytest.mark.parametrize(
    ("contents", "way_out", "rows"),
    [
        ("0,1,2\n5,3,4\n", "--header on", [[5, 3, 4]]),
        ("0,1,2\n5,3,4\n", "--header off", [[0, 1, 2], [5, 3, 4]]),
        ("1,250\t2,500\n", "--decimal comma", [[1.25, 2.5]]),
        ("1.250;2.500\n", "--decimal point", [[1.25, 2.5]]),
        ("".join(f"{n},7,9\n" for n in range(5)), "--column 2:3", [[7, 9]] * 5),
    ],
)
def test_other_ambiguities(contents: str, way_out: str, rows: list[list[float]]) -> None:
    Path("base").write_text(contents)
    assert way_out in refusal("build", "base", "-o", "index")
    assert read_back("base", len(rows[0]), *way_out.split()).tolist() == rows


def test_header_is_obeyed_and_is_of_one_file() -> None:
    Path("base").write_text("400,450,500\n0,1,2\n5,3,4\n")
    Path("queries").write_text("0,1,2\n5,3,4\n")
    knn = "knn", "base", "queries", "-k", 1, "--header", "on"
    assert "--queries-header on or --queries-header off" in refusal(*knn)
    assert hits(gpuann(*knn, "--queries-header", "off"), 1)[0].tolist() == [[0], [1]]
    assert hits(gpuann(*knn, "--queries-header", "on"), 1)[0].tolist() == [[1]]
    same = gpuann("knn", "base", "base", "-k", 1, "--header", "on")
    assert hits(same, 1)[0].tolist() == [[0], [1]]


LATE = "1.5,2.5\n" * 1500
BAD_TEXTS = {
    "1,2,3\n4,5\n": "line 2 has 2 cells, but others have 3",
    "1,2,3,4\n4,5,6\n7,8,9\n": "line 1 has 4 cells",
    "1,x,3\n4,5,6\n7,8,9\n": "line 1, column 2: 'x' is not",
    "a,b\nNA,NA\n4,5\n": "line 2, column 1: 'NA' is not",
    "4,5,6\n\n7,,9\n": "line 3, column 2: a value is missing",
    "0.5,1.5,12%\n2.5,3.5,13%\n": "'12%' is not a plain number",
    "1,5;2.5\n": "'2.5' has a point, but the decimal mark here is a comma",
    "1.234,5;2,5\n": "'1.234,5' is not a plain number",
    LATE + "Total,9\n": "line 1501, column 1: 'Total'",
    LATE + '"1.5,2.5\n3.5,4.5\n': "line 1501 opens a quotation",
    "a,0.5,1.5\nTotal,0.5,1.5\n": "the last line, 2, is a row of totals",
    "1,nan\n": "row 0 of the vectors holds a NaN",
    "a,b\n": "no rows of numbers",
    "\n \n": "no rows of numbers",
    "[1,2,3]\n[4,5]\n": "line 2: the row has 2 values, but the first has 3",
    "[1,2,3]\n\n[4,5,6]\n": "line 2 is empty, as a missing vector is",
    'v\n"[1,2,3]"\n""\n"[4,5,6]"\n': "line 3 is empty",
    "[1,2,3]\n[4,5,6": "no closing bracket",
    'v\n"[1 2 ... 9]"\n': "shortened to '...'",
    '{"v": [1]}\n{"w": [1]}\n': "line 2: the record has no field 'v'",
    '{"v": [1]}\n{"v": null}\n': "line 2: found null",
    '{"v": [1]}\n\n{"v": [1,\n': "line 3 is not JSON",
    '{"id": 1, "text": "a"}\n': "no field holds vectors; it has 'id', 'text'",
    "[[1, 2], [3, null]]": "record 1: found null",
    "[" * 100_000: "is not JSON",
    "0.5," * 16385: "16385 components, and the limit is 16384",
}


@pytest.mark.parametrize("contents", BAD_TEXTS, ids=lambda contents: repr(contents[-20:]))
def test_bad_texts(contents: str) -> None:
    Path("base").write_text(contents)
    line = refusal("build", "base", "-o", "index")
    assert line.startswith("gpuann: base: ")
    assert BAD_TEXTS[contents] in line


def own_ids(*flags: str) -> list[int]:
    np.save("rows.npy", ROWS)
    gpuann("build", "rows.npy", "-o", "index", "--row-ids", "ids", *flags)
    return hits(gpuann("search", "index", "rows.npy", "-k", 1), 1)[0].ravel().tolist()


IDS = [2**62 + 3 * n + 1 for n in range(12)]


@pytest.mark.parametrize(
    "contents",
    [
        "\n".join(map(str, IDS)),
        " ".join(map(str, IDS)),
        str(IDS),
        "\ufeffkey\r\n" + "".join(f"{each}\r\n" for each in IDS),
        "year,id\n" + "".join(f"1999,{each}\n" for each in IDS),
        ",key\n" + "".join(f"{n},{each}\n" for n, each in enumerate(IDS)),
        json_lines({"year": 1999, "id": str(each), "v": [0.5]} for each in IDS),
    ],
    ids=range(7),
)
def test_ids_as_text(contents: str) -> None:
    Path("ids").write_text(contents)
    assert own_ids() == IDS


def test_ids_from_savetxt_and_from_a_named_column() -> None:
    np.savetxt("ids", np.arange(12) * 1000)
    assert own_ids() == list(range(0, 12000, 1000))
    Path("ids").write_text("a,b\n" + "".join(f"5,{each}\n" for each in IDS))
    assert own_ids("--row-ids-column", "b") == IDS


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("4\n-5\n6\n", "id -5 of row 1 is negative"),
        ("4\n5\n4\n", "id 4 is repeated, in rows 0 and 2"),
        ("4\n5\n4294967296\n", "does not fit in the 32 bits"),
        (f"4\n5\n{2**63}\n", "line 3, column 1: id '9223372036854775808' is too large"),
        ("4\n5\n1.23457E+11\n", "may have lost digits"),
        ("4\n5\n6.5\n", "'6.5' is not an integer"),
        ("4\n5\ndoc-6\n", "'doc-6' is not an integer"),
        ("doc-4\ndoc-5\ndoc-6\n", "ids must be integers"),
        ('{"id": "a", "year": 1999}\n', "'a' is not an integer"),
        ("4\n5\n", "holds 2 ids, but there are 3 vectors"),
        ("a,b\n1,2\n3,4\n5,6\n", "pick with --row-ids-column"),
    ],
)
def test_a_bad_id_is_blamed_on_its_file(contents: str, cause: str) -> None:
    np.save("rows.npy", ROWS[:3])
    Path("ids").write_text(contents)
    line = refusal("build", "rows.npy", "-o", "index", "--row-ids", "ids", "--id-storage", 32)
    assert line.startswith("gpuann: ids: ")
    assert cause in line


def test_one_file_gives_vectors_ids_and_truth() -> None:
    truth = 7 * nearest(ROWS, ROWS, 3)[0]
    records = (each | {"near": near} for each, near in zip(OBJECTS, truth.tolist(), strict=True))
    Path("a").write_text(json_lines(records))
    gpuann("build", "a", "-o", "index", "--column", "embedding", "--row-ids", "a")
    found = gpuann("search", "index", "a", "-k", 3, "--column", "embedding", "--truth", "a")
    assert "recall@3: 1.0000" in found.stderr
