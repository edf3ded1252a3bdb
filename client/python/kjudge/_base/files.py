"""Files that are read whole, as in kernels/base/files.h."""

import os
import stat

from kjudge.errors import InvalidArgument

_LARGEST_PIPE = 128 << 20  # It has to be held before its size is known.


def read_text_file(path: str, kind: str, most_bytes: int) -> bytearray:
    """It stops soon after a NUL, for which the parser then refuses the file."""
    content = bytearray()
    try:
        with open(path, "rb") as file:
            found = os.fstat(file.fileno())
            most = most_bytes if stat.S_ISREG(found.st_mode) else min(most_bytes, _LARGEST_PIPE)
            while max(found.st_size, len(content)) <= most:
                block = file.read(1 << 16)
                content += block
                if not block or b"\0" in block:
                    return content
    except OSError as error:
        raise InvalidArgument(f"cannot open the {kind} {path}: {error.strerror}") from None
    advice = " from a pipe; save it to a file" if most < most_bytes else ""
    raise InvalidArgument(f"{path} is above the limit of {most >> 20} MiB for a {kind}{advice}")
