"""Prefixing an argument error with the function or file that it came from."""

from collections.abc import Iterator
from contextlib import contextmanager

from vs_vfi_models.errors import VFIError


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Re-raise a ValueError with `prefix` before its message. A `VFIError` keeps its type."""
    try:
        yield
    except ValueError as error:
        error_type = type(error) if isinstance(error, VFIError) else ValueError
        raise error_type(f"{prefix}: {error}") from None
