"""The faust app: an agent for each learner, fed whole batches by the pump.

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
from driftline.engine.lane import Lane
from driftline.engine.plan import Plan, Verdicts
from driftline.streaming.slot import RunLanes


class Task(NamedTuple):
    lane: Lane
    plan: Plan
    answer: Future[Verdicts]


async def learn(tasks: AsyncIterable[Task]) -> None:
    async for task in tasks:
        try:
            task.answer.set_result(task.lane.run(task.plan))
        except Exception as error:
            task.answer.set_exception(error)  # the pump ends the worker, and commits nothing


class _WithoutTransport(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka = False
    enable_web = False
    enable_sensors = False


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _WithoutTransport
    logger = logging.getLogger("faust")


def run_with_agents(config: Config, pump: Callable[[RunLanes], None]) -> None:
    """Run `pump` on a thread of its own, with a way to hand each plan to the agents."""
    with tempfile.TemporaryDirectory() as folder:  # faust wants one, though it stores nothing
        asyncio.run(_run(config, pump, folder))


async def _run(config: Config, pump: Callable[[RunLanes], None], folder: str) -> None:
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

    async def hand_over(tasks: list[Task]) -> None:
        for task in tasks:
            await channels[task.lane.name].put(_event(app, task))

    def run_lanes(lanes: list[Lane], plan: Plan) -> list[Verdicts]:
        tasks = [Task(lane, plan, Future()) for lane in lanes if not lane.baseline]
        asyncio.run_coroutine_threadsafe(hand_over(tasks), loop).result()
        wait([task.answer for task in tasks])
        answers = [task.answer.result() for task in tasks]
        return answers + [lane.run(plan) for lane in lanes if lane.baseline]

    await app.start()
    app.flow_control.resume()
    try:
        await asyncio.to_thread(pump, run_lanes)
    finally:
        await app.stop()


def _event(app: Any, task: Task) -> Any:
    message = Message(
        topic=task.lane.name,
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
    return app.create_event(None, task, None, message)
