from pathlib import PurePosixPath

import pytest

from service.errors import InvalidInputError
from service.uploads.manifest import decode_manifest, parse_manifest
from service.uploads.manifest_files import assign_rows, find_manifest

EXPECTED_ROWS = [
    ("a.png", "cœur", [1, 2, 30, 40.5], {"sku": "007"}),
    ("b.png", "010", None, {}),
]


def parse_rows(text):
    manifest = parse_manifest(decode_manifest(text.encode()))
    assert manifest.unusable_rows == []
    return [(file, entry.label, entry.box, entry.metadata) for file, entry in manifest.rows]


@pytest.mark.parametrize(
    "text",
    [
        'file,label,box,sku\na.png,cœur,"1,2,30,40.5",007\nb.png,010,,\n',
        "\ufeffFile;LABEL;Box;SKU\r\na.png;cœur;1,2,30,40.5;007\r\n;;;\r\nb.png;010\r\n",
        "sku\tlabel\tFile name\tbox\r007\tcœur\ta.png\t[1 2 30 40.5]\r\r\t010\tb.png\t\r",
        'sep=,\n"Stock" 2027,,\n\n file , label,box,sku,,\na.png, cœur , "1, 2, 30, 40.5",007,,\nb.png,010',
        ",file,label,x,y,width,height,sku\n0,a.png,cœur,1,2,30,40.5,007\n1,b.png,010,,,,,\n",
        "file|label|box|sku\na.png|cœur|1;2;30;40.5|007\nfile|label|box|sku\nb.png|010||\n",
        '{"file": "a.png", "label": "cœur", "box": [1, 2, 30, 40.5], "sku": "007"}\r\n\r\n'
        '{"File": "b.png", "label": "010", "box": null, "metadata": {}}',
    ],
)
def test_every_dialect_gives_the_same_rows(text):
    assert parse_rows(text) == EXPECTED_ROWS


def test_the_rows_of_a_label_share_their_metadata():
    rows = parse_rows("file,label,sku,set\nfront.png,ace,007,\nback.png,ace,,alpha\n")
    assert [metadata for *_, metadata in rows] == [{"sku": "007", "set": "alpha"}] * 2


def test_a_manifest_without_metadata_columns_keeps_the_stored_metadata():
    assert parse_rows("file,label\na.png,ace\n") == [("a.png", "ace", None, None)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("b.png,,,,", "`label` is empty"),
        (",king,,,", "`file` is empty"),
        ("b.png,king,1 2 3,,", "`box` is '1 2 3'"),
        ("b.png,king,1 2 nan 4,,", "expected numbers"),
        ("b.png,king,,1 2 3 4 5 6 7,", "3 or more corners"),
        ("b.png,king,1,2,3,4", "Column 6 has the value '4' and no header"),
        ("b.png,ace,,,7", "'sku' is '7', but '007' in row 3"),
    ],
)
def test_an_unusable_row_is_listed_by_its_number(line, reason):
    manifest = parse_manifest(f"Title\nfile,label,box,polygon,sku\na.png,ace,,,007\n\n{line}\n")
    [unusable] = manifest.unusable_rows
    assert (len(manifest.rows), unusable.row) == (1, 5)
    assert reason in unusable.reason


@pytest.mark.parametrize(
    "line",
    ['{"file": "b.png",', "[1]", '{"file": "b", "label": 1.10}', '{"file": "b", "label": "b", "n": 1e999}'],
)
def test_an_unusable_json_line_is_listed(line):
    manifest = parse_manifest(f'{{"file": "a.png", "label": 7}}\n{line}\n')
    assert [row.entry.label for row in manifest.rows] == ["7"]
    assert [unusable.row for unusable in manifest.unusable_rows] == [2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("file,label\na.png,cœur".encode("cp1252"), "CSV UTF-8"),
        ("file,label\na.png,ace".encode("utf-16-le"), "CSV UTF-8"),
        (b"", "no header row"),
        (b"file,label\n", "no rows"),
        (b"file;name\na.png;ace", "no `label` column"),
        (b"file,label,SKU,sku\na.png,ace,1,2", "two columns named 'sku'"),
        (b'file,label\na.png,"ace\nb.png,king\n', "Row 2 .* quotation marks"),
        (b'[{"file": "a.png", "label": "ace"}]', "JSON Lines"),
    ],
)
def test_an_unusable_manifest_names_the_cause(data, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_manifest(decode_manifest(data))


@pytest.mark.parametrize(
    ("files", "expected_labels", "expected_reason"),
    [
        (["a\\1.png", "./b/1.png", "E\u0301.PNG"], ["0", "1", "2"], None),
        (["1.png"], [None, None, None], "could be top/a/1.png or top/b/1.png"),
        (["b/é.png", "é.png"], [None, None, "0"], "no image 'é.png'"),
        (["../../etc/passwd"], [None, None, None], "no image"),
        (["a/1.png", "a/1.png"], ["0", None, None], "Row 2 gives 'a/1.png' the label '0'"),
    ],
)
def test_rows_are_matched_to_files(files, expected_labels, expected_reason):
    manifest = parse_manifest("file,label\n" + "".join(f"{file},{n}\n" for n, file in enumerate(files)))
    paths = [PurePosixPath(name) for name in ("top/a/1.png", "top/b/1.png", "top/b/é.png")]
    entries, unusable_rows = assign_rows(manifest, paths, [PurePosixPath("top")])
    assert [each[0].label if each else None for each in entries] == expected_labels
    assert [expected_reason in row.reason for row in unusable_rows] == [True] * bool(expected_reason)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["set/Manifest.CSV", "set/a/1.png", "README.txt"], "set/Manifest.CSV"),
        (["a/manifest.csv", "a/1.png", "b/1.png"], "None"),
        (["labels.csv", "1.png"], "None"),
    ],
)
def test_a_manifest_is_found_by_its_name_above_every_image(names, expected):
    assert str(find_manifest([PurePosixPath(name) for name in names])) == expected
