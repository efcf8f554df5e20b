"""`init` and `check` as a user meets them, and a topic to try them on."""

import random
import time
import uuid
from datetime import UTC, datetime

from typer.testing import CliRunner

from driftline.cli.main import app
from driftline.errors import DriftlineError

DAY = 86_400_000
START = int(time.time()) * 1000 - 5 * DAY


def driftline(*arguments):
    """What the command prints, and the message with which it fails, if it does."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    if result.exception and not isinstance(result.exception, DriftlineError):
        raise result.exception
    return result.stdout, result.exception and str(result.exception)


def check(folder, config):
    (folder / "config.toml").write_text(config)
    return driftline("check", folder / "config.toml")


def payments(count):
    rng = random.Random(1)
    for index in range(count):
        amount, moment = round(rng.uniform(1, 100), 2), START + 1000 * index
        fraud = amount > 97
        yield {
            "id": f"p-{index}",
            "session": str(uuid.UUID(int=rng.getrandbits(128))),
            "sequence": 5000 + index,
            "created_at": moment,
            "signed_up": datetime.fromtimestamp(rng.uniform(1e9, 1.6e9), UTC).isoformat(),
            "amount": amount,
            "fee": f"{rng.random():.2f}",
            "card": {"country": rng.choice(["FR", "DE"]), "mcc": rng.choice([5411, 5812])},
            "status": "charged_back" if fraud else rng.choice(["paid", "settled"]),
            "refunded": amount if fraud else 0,
            "fraud": fraud,
        }
