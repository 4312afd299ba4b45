"""Machine code on disk, checked before any of it is read.

Numba has no public hook for this, and its own cache runs whatever bytes it finds. So this module
and `compiler.py` use its internals, and pyproject.toml bounds its version.
"""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def _announce(kept: bool) -> None:
    later = "Later runs reuse the result." if kept else "To keep the result, set NUMBA_CACHE_DIR to a writable folder."
    logging.getLogger("echokern").warning("Compiling for this processor, which takes a few seconds. %s", later)


class _CheckedCache(NullCache):
    """A file for each signature and processor: a digest, and then the code.

    The digest also covers the file's name and what the code was made from. So a file that is
    damaged, half written, swapped or stale fails the one check, and only costs a compilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._format = CompileResultCacheImpl(function)
        self._origin = numba.__version__, llvmlite.__version__, self._format.locator.get_source_stamp()

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:16]
        return Path(self._format.locator.get_cache_path(), f"{self._format.filename_base}.{key}.nbc")

    def _digest(self, file: Path, code: bytes) -> bytes:
        return hashlib.sha256(repr((file.name, self._origin)).encode() + code).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        file = self._file(signature, context.codegen())
        with suppress(OSError):
            contents = file.read_bytes()
            code = contents[_DIGEST_BYTES:]
            if contents[:_DIGEST_BYTES] == self._digest(file, code):
                return self._format.rebuild(context, pickle.loads(code))
        _announce(True)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._format.check_cachable(result):
            file = self._file(signature, result.codegen)
            code = dumps(self._format.reduce(result))
            with suppress(OSError):
                self._format.locator.ensure_cache_path()
                file.write_bytes(self._digest(file, code) + code)


def keep_on_disk(dispatcher: Any) -> None:
    """Have a Numba function save what it compiles, and load what earlier processes did."""
    try:
        dispatcher._cache = _CheckedCache(dispatcher.py_func)
    except RuntimeError:  # no folder is writable: compile in every process instead
        _announce(False)
