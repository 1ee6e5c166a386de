"""A folder in the storage that the workers share: on a disk, or at any fsspec URL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from ...models.errors import InputError
from ..atomic import replacing


class StorageError(OSError):
    """Trouble with the storage, which may pass. It says nothing about what a file holds."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.strerror = cause


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file system has its own, and their words may quote a signed URL
        number = getattr(error.__context__ if isinstance(error, InputError) else error, "errno", None)
        raise StorageError(os.strerror(number) if isinstance(number, int) else type(error).__name__) from None


class Folder:
    """Files appear whole or not at all. Every method raises StorageError."""

    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path, self._local = system, path.rstrip("/"), isinstance(system, LocalFileSystem)

    @classmethod
    def at(cls, url: str) -> Self:
        try:
            return cls(*url_to_fs(url, use_listings_cache=False))
        except (ImportError, ValueError):
            advice = "pip install 'foretrace[s3]'" if url.startswith("s3") else "is its fsspec package installed?"
            raise InputError(f"cannot keep state at a {url.partition(':')[0]}:// address: {advice}") from None

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._system, f"{self._path}/{name}")

    def names(self) -> list[str]:
        """Sorted. One that starts with a dot is a draft: being written, or left by a crash."""
        with _storage_errors(), suppress(FileNotFoundError):
            paths = os.listdir(self._path) if self._local else self._system.ls(self._path, detail=False)  # noqa: PTH208
            return sorted(path.rpartition("/")[2] for path in paths)
        return []

    def read(self, name: str) -> bytes | None:
        with _storage_errors(), suppress(FileNotFoundError):
            return self._system.cat_file(f"{self._path}/{name}")
        return None

    def write(self, name: str, content: bytes) -> None:
        with _storage_errors():
            if not self._local:
                return self._system.pipe_file(f"{self._path}/{name}", content)
            with replacing(self._made() / name) as file:
                file.write(content)

    def create(self, name: str) -> bool:
        """Make an empty file. Of all who try one name, only one succeeds."""
        with _storage_errors(), suppress(FileExistsError):
            if self._local:  # fsspec would look first and write later
                (self._made() / name).touch(exist_ok=False)
            else:
                self._system.pipe_file(f"{self._path}/{name}", b"", mode="create")
            return True
        return False

    def remove(self, name: str) -> None:
        with _storage_errors(), suppress(FileNotFoundError):
            self._system.rm_file(f"{self._path}/{name}")

    def _made(self) -> Path:
        Path(self._path).mkdir(parents=True, exist_ok=True)
        return Path(self._path)
