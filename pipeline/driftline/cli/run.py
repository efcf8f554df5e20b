"""`driftline run`"""

from driftline.cli.service import ConfigPath, log_to_stderr
from driftline.config import load_config


def run(config: ConfigPath) -> None:
    """Run a worker. Start more with the same config to share the work."""
    settings = load_config(config)
    from driftline.streaming.publishing import until_signalled

    with until_signalled() as stop:
        from driftline.streaming.worker import run_worker

        log_to_stderr()
        run_worker(settings, stop)
