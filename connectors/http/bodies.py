"""From a request's body to its records, and from their answers to a body in the same form."""

import codecs
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

JSON, JSON_LINES = "application/json", "application/x-ndjson"
_NAMES_OF_JSON_LINES = {JSON_LINES, "application/ndjson", "application/jsonl", "application/jsonlines"}

_values = msgspec.json.Decoder(msgspec.Raw)
_array = msgspec.json.Decoder(list[msgspec.Raw])
_NOT_JSON = msgspec.DecodeError, UnicodeDecodeError, RecursionError


class Body(NamedTuple):
    form: Literal["one", "lines", "array"]
    positions: Sequence[int]
    records: list[bytes | None]

    @property
    def media_type(self) -> str:
        return JSON_LINES if self.form == "lines" else JSON

    def join(self, answers: list[bytes]) -> bytes:
        return b"[%b]\n" % b",".join(answers) if self.form == "array" else b"\n".join([*answers, b""])


def split(content: bytes, content_type: str = "") -> Body:
    """Unless the type says JSON Lines, the content decides: curl calls whatever it posts a form."""
    content = content.removeprefix(codecs.BOM_UTF8)
    text = content.strip()
    if not text or content_type.partition(";")[0].strip().lower() in _NAMES_OF_JSON_LINES:
        return _lines(content)
    try:
        if text.startswith(b"["):
            return _numbered("array", _array.decode(text))
        _values.decode(text)
    except _NOT_JSON:
        return _several_or_malformed(content, text)
    return Body("one", [1], [text])


def _several_or_malformed(content: bytes, text: bytes) -> Body:
    body = _lines(content)
    whole_objects = (line.startswith(b"{") and line.endswith(b"}") for line in body.records if line)
    if len(body.records) > 1 and (any(whole_objects) or not text.startswith((b"{", b"["))):
        return body
    try:  # `curl -d @file` drops the line ends, and jq spreads each event over several lines
        return _numbered("lines", _values.decode_lines(text))
    except _NOT_JSON:
        return Body("one", [1], [text])


def _lines(content: bytes) -> Body:
    lines = [line.strip() for line in content.split(b"\n")]
    return Body("lines", [number for number, line in enumerate(lines, 1) if line], [line for line in lines if line])


def _numbered(form: Literal["lines", "array"], values: list[msgspec.Raw]) -> Body:
    return Body(form, list(range(1, len(values) + 1)), [bytes(value) for value in values])


class Answer(msgspec.Struct):
    """As much of an answer as tells what became of its record."""

    type: Literal["prediction", "duplicate", "dead_letter"] = "prediction"
    reason: str = ""


read_answer = msgspec.json.Decoder(Answer).decode
