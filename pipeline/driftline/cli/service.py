"""What the commands that act on a configured pipeline share."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

ConfigPath = Annotated[Path, Argument(metavar="CONFIG", help="The pipeline's TOML file.")]


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("driftline").setLevel(logging.INFO)
