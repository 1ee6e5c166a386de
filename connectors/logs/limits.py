"""What a reader refuses, so that a small file cannot take all memory or time."""

from pathlib import Path

from ...models.errors import InputError

MAX_COLUMNS = 5_000
MAX_NESTING = 32
MAX_NAME_LENGTH = 1_000
MAX_TAG_LENGTH = 1_000_000
MAX_TITLE_ROWS = 50

# Deflate tops out near 1,030 to 1; the public XES logs, the most repetitive format, reach 54 to 1.
MAX_EXPANSION = 400
EXPANSION_ALLOWANCE = 32 * 2**20


def check_columns(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{where}: more than {MAX_COLUMNS:,} columns or attribute names, which is the limit")


def check_nesting(depth: int, where: str) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"{where}: nested more than {MAX_NESTING} levels deep, which is the limit")


def check_name(name: str, where: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"{where}: a name of more than {MAX_NAME_LENGTH:,} characters, which is the limit")
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        raise InputError(f'{where}: polars would take the name "{name}" for a pattern. Rename it')


def check_tag(length: int, where: str) -> None:
    if length > MAX_TAG_LENGTH:
        raise InputError(f"{where}: a tag or comment of more than {MAX_TAG_LENGTH:,} characters, which is the limit")


def check_expansion(count: int, unit: str, path: Path, bytes_read: int | None = None) -> None:
    """Hold unpacked bytes, or a table's cells (the empty ones take memory too), in proportion to the file."""
    if count > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * (bytes_read or path.stat().st_size)):
        raise InputError(
            f"{path.name}: expands to more than {MAX_EXPANSION} {unit} for each of its bytes, which is the limit. "
            "If you trust the file, unpack it first or pass it as a data frame"
        )
