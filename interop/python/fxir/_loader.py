"""Loads the native module so that it calls the protobuf that it was built with.

On Linux, a library's calls go to the first global definition of a name. If another protobuf is
global, as that of conda's torch is under TORCH_USE_RTLD_GLOBAL=1, ours would be mixed with it and
crash. One that comes later does no harm, since all our calls are bound at once.
"""

import ctypes
import importlib
import os
import sys

# google::protobuf::ShutdownProtobufLibrary(), which every release has.
_PROTOBUF_SYMBOL = "_ZN6google8protobuf23ShutdownProtobufLibraryEv"


def _malloc_is_replaced() -> bool:
    # Not malloc itself, whose global address may be that of a stub in the interpreter.
    in_use, glibc = (
        ctypes.cast(ctypes.CDLL(library).malloc_usable_size, ctypes.c_void_p).value
        for library in (None, "libc.so.6")
    )
    return in_use != glibc


def _dlopen_flags() -> int:
    flags = os.RTLD_NOW | os.RTLD_LOCAL
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), _PROTOBUF_SYMBOL):
        return flags
    # RTLD_DEEPBIND prefers our own dependencies to what is global. Among those is the C library,
    # so memory from a replaced malloc would be handed to the wrong free.
    if not hasattr(os, "RTLD_DEEPBIND") or _malloc_is_replaced():
        raise ImportError(
            "fxir cannot be kept apart from another protobuf that this process has loaded "
            "globally, because malloc is not glibc's; import fxir first, before torch, or unset "
            "TORCH_USE_RTLD_GLOBAL or LD_PRELOAD"
        )
    return flags | os.RTLD_DEEPBIND


def _load() -> None:
    before = sys.getdlopenflags()
    sys.setdlopenflags(_dlopen_flags())
    try:
        importlib.import_module("fxir._native")
    finally:
        sys.setdlopenflags(before)


_load()
