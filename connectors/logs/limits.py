"""What a reader refuses, so that a small file cannot take all memory or time."""

from ...engine.errors import InputError

MAX_COLUMNS = 5_000
MAX_NESTING = 32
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


def check_expansion(unpacked: int, packed: int, where: str) -> None:
    if unpacked > max(EXPANSION_ALLOWANCE, MAX_EXPANSION * packed):
        raise InputError(
            f"{where}: unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust the file, unpack it first or pass it as a data frame"
        )
