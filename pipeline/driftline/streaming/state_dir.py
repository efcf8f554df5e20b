"""The folder for a worker's scratch files."""

import logging
import tempfile
from contextlib import suppress
from pathlib import Path

from driftline.config import Config, Worker
from driftline.errors import ConfigError

logger = logging.getLogger(__name__)


def usable_state_dir(config: Config) -> str:
    """Tried before joining the group, which a worker that joins and dies would stall each time.

    The default lies in the working directory, and gives way to the system's temporary folder.
    That is safe to share: the files are private, and unlinked as soon as they are open.
    """
    folder = config.worker.state_dir
    if not (problem := _cannot_write(folder)):
        return folder
    if folder == Worker().state_dir:
        with suppress(FileNotFoundError):
            temporary = tempfile.gettempdir()
            logger.info("Cannot write to %s (%s). Using %s.", folder, problem, temporary)
            return temporary
    raise ConfigError(
        f"worker.state_dir: cannot write to {folder} ({problem}). Choose another folder."
    )


def _cannot_write(folder: str) -> str | None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"a full disk still takes an empty file")
    except FileExistsError:
        return "Not a directory"
    except OSError as error:
        return error.strerror
    return None
