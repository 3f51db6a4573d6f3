"""Where to keep what can be made again, such as compiled kernels, on machines where little may be written."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def is_writable(folder: Path) -> bool:
    """Whether files can be made in a folder, which is created if need be."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def cache_folder() -> Path | None:
    """A folder in the user's cache, or else a private one among the temporary files, if either can be written."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hogdet")
    if home.is_absolute() and is_writable(home):
        return home
    if os.name != "posix":
        return None
    with suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"hogdet-{os.getuid()}")
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
        private = status.st_uid == os.getuid() and not status.st_mode & 0o077  # what is kept there gets executed
        if private and is_writable(spare):
            return spare
    return None


def settle_triton_cache() -> None:
    """Triton cannot compile without writing, so give it our folder if it cannot write its own."""
    own = Path(os.environ.get("TRITON_HOME") or os.path.expanduser("~"), ".triton", "cache")
    settled = "TRITON_CACHE_DIR" in os.environ or (own.is_absolute() and is_writable(own))
    if not settled and (folder := cache_folder()):
        os.environ["TRITON_CACHE_DIR"] = str(folder / "triton")
