"""A session's snapshot on disk. Every function blocks.

The file's name ends in its checksum, since damaged banks can load without complaint and give other masks.
"""

import io
import zlib
from pathlib import Path
from typing import BinaryIO

from aot_app.service.errors import DamagedError
from aot_app.service.storage.folder import write_durably
from aot_app.service.storage.rows import new_id


def write(home: Path, source: Path | bytes) -> str:
    """Gives the new file's name."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        name = f"{new_id()}-{_checksum(file)}.safetensors"
        file.seek(0)
        write_durably(home / name, file)
    return name


def check(path: Path) -> None:
    """A file whose name has no checksum need only be there."""
    promised = path.stem.partition("-")[2]
    try:
        with path.open("rb") as file:
            if promised and _checksum(file) != promised:
                raise lost("It is not as it was written.")
    except OSError as error:
        raise lost(f"{error.strerror}.") from error


def lost(cause: object) -> DamagedError:
    return DamagedError(
        f"The session's saved state is damaged or missing. {cause} Upload a snapshot, or delete the session."
    )


def _checksum(file: BinaryIO) -> str:
    checksum = 0
    while chunk := file.read(1 << 20):
        checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"
