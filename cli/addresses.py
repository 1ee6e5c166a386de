"""What the values of --from and --to stand for."""

from pathlib import Path
from typing import Literal

from ..engine import InputError


def kind_of(address: str) -> Literal["kafka", "http", "standard", "file"]:
    scheme, is_url, _ = address.partition("://")
    if not is_url:
        return "standard" if address == "-" else "file"
    if scheme not in ("kafka", "http", "https"):  # the rest of the address is not shown: it may hold a secret
        raise InputError(f"cannot use {scheme}://…: give kafka://HOST:PORT/TOPIC, http(s)://…, a file or -")
    return "kafka" if scheme == "kafka" else "http"


def place_of(address: str) -> str:
    """The address in the one spelling by which it can be compared."""
    return str(Path(address).expanduser().resolve()) if kind_of(address) == "file" else address
