import pytest

from compiler_core.backend.memory.buffer_csv import Allocation, allocate_csv
from compiler_core.support.errors import PasslensError

PLAIN = "id,lower,upper,size\na,0,3,8\nb,2,9,4\nc,3,5,8\n"
PLACED = "id,lower,upper,size,offset\na,0,3,8,0\nb,2,9,4,8\nc,3,5,8,0\n"


@pytest.fixture
def allocate(tmp_path):
    def run(text, encoding="utf-8", seconds=1):
        (tmp_path / "in.csv").write_bytes(text.encode(encoding))
        result = allocate_csv(tmp_path / "in.csv", seconds, tmp_path / "out.csv")
        return result, (tmp_path / "out.csv").read_text()

    return run


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN.replace("\n", "\r\n"), "utf-8-sig"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        ("Buffers of one model;;;\n\n" + PLAIN.replace(",", "; ").replace("size", "Size") + ";;;\n", "utf-8"),
        (PLAIN.replace("\n", ",\n"), "utf-8"),
        (PLACED.replace(",0\n", ",77\n"), "utf-8"),
    ],
)
def test_the_same_rows_come_out_with_offsets(allocate, text, encoding):
    assert allocate(text, encoding) == (Allocation(buffers=3, peak=12, lower_bound=12), PLACED)


def test_other_columns_and_their_order_are_kept(allocate):
    _, placed = allocate('size,note,id,upper,lower\n8.0,"x, y",a,3,0\n', seconds=0)
    assert placed == 'size,note,id,upper,lower,offset\n8.0,"x, y",a,3,0,0\n'


def test_a_header_alone_gives_a_header(allocate):
    assert allocate("id,lower,upper,size\n") == (Allocation(0, 0, 0), "id,lower,upper,size,offset\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("id,start,end,size\n", "needs a header with the columns id, lower, upper, size"),
        ("id,lower,upper,size,size\n", "two columns called size"),
        (PLAIN + "d,1,2\n", "line 5: size must be a whole number"),
        (PLAIN + "d,1,2,1,024\n", "line 5: there are 5 cells for 4 columns"),
        (PLAIN + "d,1,2,1.024\n", "not '1.024'"),
        (PLAIN + "d,1,2,4.000\n", "not '4.000'"),
        (PLAIN + "Total,5,17,20\n", "line 5: this row is a total"),
        (PLAIN + "d,1,2,-4\n", "cannot be negative"),
        (PLAIN + "d,2,1,4\n", r"upper \(1\) comes before lower \(2\)"),
        (PLAIN + f"d,1,2,{2**60}\n", "must be below"),
        ("id,lower,upper,size,alignment\na,0,1,3,4\n", "alignment is not supported"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(allocate, tmp_path, text, message):
    with pytest.raises(PasslensError, match=message):
        allocate(text)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_the_time_must_be_a_real_one(allocate, seconds):
    with pytest.raises(PasslensError, match="0 seconds or more"):
        allocate(PLAIN, seconds=seconds)


@pytest.mark.parametrize("last", ["y", '"7 inch'])
def test_a_stray_quote_swallows_no_row(allocate, last):
    rows = f'id,lower,upper,size,note\na,0,3,4,"5 inch\nb,1,2,3,x\nc,1,2,3,{last}\n'
    with pytest.raises(PasslensError, match="line 2: a cell starts with a quote"):
        allocate(rows)


def test_a_quoted_cell_may_span_lines(allocate):
    assert allocate('id;lower;upper;size;note\na;0;3;4;"one\ntwo"\n"b";1;2;3;x\n')[0].buffers == 2
