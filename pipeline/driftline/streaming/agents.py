"""The faust app: an agent for each learner, fed whole batches by the poll loop.

faust's own transport is off. It is a hundred times slower than batches through confluent-kafka,
and it commits the offset of an event whose agent raised.
"""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterable, Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import faust
import mode
from faust.types import Message

from driftline.config import Config
from driftline.engine.batches import ModelBatch
from driftline.engine.engine import RunLearners, run_in_turn
from driftline.engine.runner import LearnerRunner


class AgentJob(NamedTuple):
    runner: LearnerRunner
    batch: ModelBatch
    answer: Future[None]


async def learn(jobs: AsyncIterable[AgentJob]) -> None:
    async for job in jobs:
        try:
            job.runner.run(job.batch)
            job.answer.set_result(None)
        except Exception as error:
            job.answer.set_exception(error)  # the poll loop ends the worker, and commits nothing


class _WithoutTransport(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka = False
    enable_web = False
    enable_sensors = False


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _WithoutTransport
    logger = logging.getLogger("faust")


def run_with_agents(config: Config, poll_loop: Callable[[RunLearners], None]) -> None:
    """Run `poll_loop` on a thread of its own, with a way to hand each batch to the agents."""
    with tempfile.TemporaryDirectory() as folder:  # faust wants one, though it stores nothing
        asyncio.run(_run(config, poll_loop, folder))


async def _run(config: Config, poll_loop: Callable[[RunLearners], None], folder: str) -> None:
    loop = asyncio.get_running_loop()
    app = _App(
        config.name,
        broker="confluent://unused",  # this driver is built, and never started
        datadir=folder,
        loop=loop,
        web_enabled=False,
        agent_supervisor=mode.CrashingSupervisor,
    )
    channels = {spec.name: app.channel(maxsize=1) for spec in config.learners}
    for name, channel in channels.items():
        app.agent(channel, name=name)(learn)

    async def hand_over(jobs: list[AgentJob]) -> None:
        for job in jobs:
            await channels[job.runner.name].put(_event(app, job))

    def run_learners(runners: list[LearnerRunner], batch: ModelBatch) -> None:
        jobs = [AgentJob(runner, batch, Future()) for runner in runners if not runner.baseline]
        asyncio.run_coroutine_threadsafe(hand_over(jobs), loop).result()
        wait([job.answer for job in jobs])
        for job in jobs:
            job.answer.result()
        run_in_turn([runner for runner in runners if runner.baseline], batch)

    await app.start()
    app.flow_control.resume()
    try:
        await asyncio.to_thread(poll_loop, run_learners)
    finally:
        await app.stop()


def _event(app: Any, job: AgentJob) -> Any:
    message = Message(
        topic=job.runner.name,
        partition=0,
        offset=0,
        timestamp=0.0,
        timestamp_type=0,
        headers=None,
        key=None,
        value=None,
        checksum=None,
        generation_id=app.consumer_generation_id,
    )
    return app.create_event(None, job, None, message)
