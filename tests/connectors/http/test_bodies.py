import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrace.connectors.http.bodies import split

A, B, PRETTY = b'{"case":"a"}', b'{"case":"b"}', b'{\r\n  "case": "a",\r\n  "attributes": {"x": 1}\r\n}'


@pytest.mark.parametrize(
    ("content", "form", "records"),
    [
        (A, "one", {1: A}),
        (b"\xef\xbb\xbf" + A + b"\r\n", "one", {1: A}),
        (PRETTY, "one", {1: PRETTY}),
        (PRETTY[:-1] + b",}", "one", {1: PRETTY[:-1] + b",}"}),
        (b"nonsense", "one", {1: b"nonsense"}),
        (b"\xff\xfe", "one", {1: b"\xff\xfe"}),
        (b"[" * 100_000, "one", {1: b"[" * 100_000}),
        (b"\xef\xbb\xbf\r\n" + A + b"\r\n \r\n" + B + b"\r\n", "lines", {2: A, 4: B}),
        (b"{\n" + A + b"\n\xff", "lines", {1: b"{", 2: A, 3: b"\xff"}),
        (b"[1]\n" + A, "lines", {1: b"[1]", 2: A}),
        (b"x\ny", "lines", {1: b"x", 2: b"y"}),
        (A + B, "lines", {1: A, 2: B}),
        (PRETTY + b"\n" + PRETTY, "lines", {1: PRETTY, 2: PRETTY}),
        (b" [\n" + A + b", 3,\n" + B + b"]\n", "array", {1: A, 2: b"3", 3: B}),
        (b"[]", "array", {}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_content_gives_the_form(content, form, records):
    body = split(content, "application/x-www-form-urlencoded")
    assert (body.form, dict(zip(body.positions, body.records, strict=True))) == (form, records)


def test_one_line_is_a_batch_if_the_type_says_so():
    assert split(A, "Application/X-NDJSON; charset=utf-8").form == "lines"


@given(st.lists(st.binary(max_size=20).filter(lambda junk: b"[" not in junk), min_size=1))
def test_no_junk_hides_a_good_line(junk):
    assert split(b"\n".join([A, *junk, B])).records[-1] == B
