import pytest

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import decode_text

TEXT = "first\r\ncafé\rlast"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_chooses_the_encoding(encoding):
    assert decode_text(f"\ufeff{TEXT}".encode(encoding), "a.txt") == "first\ncafé\nlast"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TEXT.encode("cp1252"), "line 2: this is not UTF-8"),
        (b"\xef\xbb\xbfa\n\xe9", "line 2: this is not UTF-8"),
        (TEXT.encode("utf-16")[:-1], "this is not UTF-8"),
        (TEXT.encode("utf-16-le"), "UTF-16 with a byte order mark"),
        ("plain".encode("utf-16-be"), "UTF-16 without a byte order mark"),
        (TEXT.encode("utf-32"), "UTF-32"),
    ],
)
def test_another_encoding_is_refused_and_never_guessed(data, message):
    with pytest.raises(PasslensError, match=rf"a\.txt.*{message}.*save it as UTF-8"):
        decode_text(data, "a.txt")
