"""The shared library, and its errors as exceptions."""

import ctypes
import glob
import os
import sys
from collections.abc import Callable
from pathlib import Path

from . import _declarations as declared


class Error(Exception):
    """A failed call, which the plan survives.

    `kind` is "argument", "state", "memory", "device", "file", "cancelled", "busy", "unsupported"
    or "internal".
    """

    kind: str = "internal"


class ArgumentError(Error, ValueError):
    """A wrong name, shape, type or value."""

    kind = "argument"


class FileError(Error, OSError):
    """A file cannot be read or written."""

    kind = "file"


_KINDS = {
    code: name.removeprefix("EMC2D_ERROR_").lower()
    for name, code in vars(declared).items()
    if name.startswith("EMC2D_ERROR_")
}


def error(kind: str, message: str) -> Error:
    made = {"argument": ArgumentError, "file": FileError}.get(kind, Error)(message)
    made.kind = kind
    return made


def _open() -> ctypes.CDLL:
    name = {"darwin": "libemc2d.dylib", "win32": "emc2d.dll"}.get(sys.platform, "libemc2d.so")
    path = os.environ.get("EMC2D_LIBRARY") or str(Path(__file__).with_name(name))
    try:
        opened = ctypes.CDLL(path)
        for call, (result, *parameters) in declared.SIGNATURES.items():
            function = getattr(opened, call)
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as cause:
        raise ImportError(
            f"cannot use the emc2d library: {cause}. Install the wheel, or set EMC2D_LIBRARY to "
            f"the path of this version's {name}"
        ) from cause
    return opened


def _point_to_nvrtc() -> None:
    """Tells the library of NVIDIA's wheels, since only Python knows where its packages are."""
    # An empty entry is the current folder, from which no one expects a library to be loaded.
    patterns = [
        f"{glob.escape(str(entry))}/nvidia/*/lib/libnvrtc.so*" for entry in sys.path if entry
    ]
    files = [file for pattern in patterns for file in sorted(glob.glob(pattern))]
    folders = dict.fromkeys(os.path.dirname(file) for file in files)
    if folders:
        os.environ.setdefault("EMC2D_NVRTC_PATH", os.pathsep.join(folders))


library = _open()
_point_to_nvrtc()


def check(code: int) -> None:
    if code != declared.EMC2D_OK:
        raise error(_KINDS.get(code, "internal"), library.emc2d_last_error().decode())


def c_text(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ArgumentError(f"{text!r} holds a NUL")
    return encoded


def fetch_text(call: Callable[..., int], *arguments: object) -> str:
    needed = ctypes.c_int64()
    check(call(*arguments, None, 0, needed))
    room = ctypes.create_string_buffer(needed.value)
    check(call(*arguments, room, needed, None))
    return room.value.decode()
