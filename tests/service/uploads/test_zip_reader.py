import io
import unicodedata
import zipfile
import zlib

import pytest

from service.errors import InvalidInputError, TooLargeError
from service.imaging.limits import Limits
from service.uploads.zip_reader import is_zip, read_zip
from tests.support.image_files import build_zip, build_zip_with_raw_names


def read_labels(file, filename_encoding=None):
    return [member.label for member in read_zip(file, Limits(), filename_encoding).members]


@pytest.mark.parametrize(
    "labels",
    [
        {"cat/1.png": "cat", "dog/1.JPG": "dog"},
        {"pets/cat/1.png": "cat", "pets/dog/1.png": "dog"},
        {"pets\\cat\\1.png": "cat", "pets\\dog\\1.png": "dog"},
        {"./cat/1.png": "cat", "/dog/no-extension": "dog"},
        {"a/red/1.png": "a/red", "b/red/1.png": "b/red"},
        {"obj1__0.png": "obj1", "obj2__0.png": "obj2"},
        {"coil/obj1__0.png": "obj1", "coil/obj2__0.png": "obj2"},
        {"cat/1.png": "cat", "cat/2.png": "cat"},
        {"cat/a__1.png": "cat", "dog/a__1.png": "dog"},
        {"queen.png": "queen", "king.png": "king"},
    ],
)
def test_labels_come_from_directories_or_names(labels):
    assert read_labels(build_zip(dict.fromkeys(labels, b"x"))) == list(labels.values())


def test_system_files_are_listed_and_do_not_change_the_labels():
    system_files = [
        "__MACOSX/set/cat/._1.png",
        "set/.DS_Store",
        "set/cat/Thumbs.db",
        "set/cat/._2.png",
        "notes.txt",
    ]
    file = build_zip(
        {"set/": b"", "set/cat/1.png": b"one", "set/dog/1.png": b"two"} | dict.fromkeys(system_files, b"x")
    )
    contents = read_zip(io.BytesIO(file), Limits())
    assert is_zip(file)
    assert [(member.label, member.read()) for member in contents.members] == [
        ("cat", b"one"),
        ("dog", b"two"),
    ]
    assert [skipped.name for skipped in contents.skipped] == system_files


def test_unflagged_utf8_names_from_macos_keep_their_accents():
    name = unicodedata.normalize("NFD", "café/1.png").encode()
    assert read_labels(build_zip_with_raw_names({name: b"x"})) == ["café"]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp850", ["café", "søster"]), ("cp932", ["表", "ソ"]), ("GBK", ["猫", "狗"])],  # 表 and ソ end in 0x5C
)
def test_names_in_a_code_page_need_filename_encoding(encoding, labels):
    file = build_zip_with_raw_names({f"{label}/1.png".encode(encoding): b"x" for label in labels})
    with pytest.raises(InvalidInputError, match="filename_encoding"):
        read_labels(file)
    assert read_labels(file, encoding) == labels


def test_names_that_the_zip_marks_as_unicode_ignore_filename_encoding():
    assert read_labels(build_zip({"猫/1.png": b"x"}), "cp850") == ["猫"]
    raw_name, entry = "é/1.png".encode("cp850"), zipfile.ZipInfo("Q/1.png")
    field = b"\1" + zlib.crc32(raw_name).to_bytes(4, "little") + "é/1.png".encode()
    entry.extra = b"up" + len(field).to_bytes(2, "little") + field  # Info-ZIP's Unicode path
    assert read_labels(build_zip({entry: b"x"}).replace(b"Q/1.png", raw_name)) == ["é"]


@pytest.mark.parametrize("encoding", ["klingon", "", "utf-16", "base64", "unicode_escape", "a\0"])
def test_an_unknown_filename_encoding_is_rejected(encoding):
    with pytest.raises(InvalidInputError, match="not a known code page"):
        read_labels(build_zip({"a.png": b"x"}), encoding)


@pytest.mark.parametrize("limits", [Limits(max_zip_entries=2), Limits(max_unpacked_bytes=2999)])
def test_limits_are_checked_before_unpacking(limits):
    with pytest.raises(TooLargeError, match="limit"):
        read_zip(build_zip({f"{number}.png": bytes(1000) for number in range(3)}), limits)


def test_an_entry_past_the_image_limit_is_rejected():
    (member,) = read_zip(build_zip({"a.png": bytes(1000)}), Limits(max_image_bytes=999)).members
    with pytest.raises(TooLargeError):
        member.read()


def test_an_entry_that_understates_its_size_is_rejected():
    size = (100_000).to_bytes(4, "little")
    (member,) = read_zip(build_zip({"a.png": bytes(100_000)}).replace(size, b"\x09\0\0\0"), Limits()).members
    with pytest.raises(InvalidInputError, match="damaged"):
        member.read()


def test_unusual_compression_is_named():
    (member,) = read_zip(build_zip({"a.png": b"x"}, zipfile.ZIP_BZIP2), Limits()).members
    with pytest.raises(InvalidInputError, match="Deflate"):
        member.read()


def test_a_truncated_zip_is_rejected():
    with pytest.raises(InvalidInputError, match="truncated"):
        read_zip(build_zip({"a.png": b"x"})[:-30], Limits())
