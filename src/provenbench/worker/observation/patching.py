"""Replaces pointers in this process's memory for a while, so that a library's calls can be seen."""

import contextlib
import ctypes
import mmap
import re
from collections.abc import Iterator, Mapping
from pathlib import Path


@contextlib.contextmanager
def replaced_words(words: Mapping[int, int]) -> Iterator[None]:
    """Put values at some addresses until the block ends. Their pages may be read-only."""
    read_only = re.findall(r"(?m)^(\w+)-(\w+) r--", Path("/proc/self/maps").read_text())
    spans = [range(int(start, 16), int(end, 16)) for start, end in read_only]
    pages = {address - address % mmap.PAGESIZE for address in words}
    protected = [page for page in pages if any(page in span for span in spans)]

    def write(values: Mapping[int, int]) -> None:
        for page in protected:
            _protect(page, mmap.PROT_READ | mmap.PROT_WRITE)
        for address, value in values.items():
            ctypes.c_size_t.from_address(address).value = value
        for page in protected:
            _protect(page, mmap.PROT_READ)

    before = {address: ctypes.c_size_t.from_address(address).value for address in words}
    write(words)
    try:
        yield
    finally:
        write(before)


def _protect(page: int, protection: int) -> None:
    if ctypes.CDLL(None, use_errno=True).mprotect(ctypes.c_void_p(page), 1, protection):
        raise OSError(ctypes.get_errno(), "mprotect")
