"""Prints, as JSON, the TaskSpec that Flyte's Python SDK makes of each of a few tasks."""

import asyncio
import json
import pathlib
from dataclasses import dataclass
from datetime import timedelta
from typing import Optional

import flyte
from flyte._internal.imagebuild.image_builder import ImageCache
from flyte._internal.runtime.convert import convert_upload_default_inputs
from flyte._internal.runtime.task_serde import translate_task_to_wire
from flyte.models import SerializationContext
from google.protobuf.json_format import MessageToDict

IMAGE = "example.com/tasks:1.0"
plain = flyte.TaskEnvironment("plain", image=IMAGE)
heavy = flyte.TaskEnvironment(
    "heavy",
    image=IMAGE,
    resources=flyte.Resources(cpu=(0.5, 2), memory="1Gi", gpu="T4:1"),
    env_vars={"GREETING": "héllo <&> 世界"},
    secrets=flyte.Secret(key="token", as_env_var="TOKEN"),
)
warm = flyte.TaskEnvironment(
    "warm", image=IMAGE, reusable=flyte.ReusePolicy(replicas=(1, 3), idle_ttl=90, concurrency=4)
)


@dataclass
class Settings:
    rate: float = 0.001
    layers: int = 3


@plain.task
async def simple(text: str) -> str:
    return text


@plain.task
async def defaults(
    rate: float = 0.1,
    tiny: float = 1e-300,
    huge: float = -1e300,
    zero: float = -0.0,
    endless: float = float("inf"),
    count: int = 2**62,
    wait: timedelta = timedelta(seconds=1.5),
    names: list[str] = ["a", ""],
    note: Optional[str] = None,
) -> None:
    """Has a docstring too."""


@plain.task
async def structured(settings: Settings = Settings(), weights: dict[str, float] = {"a": 0.25}) -> Settings:
    return settings


@heavy.task(retries=3, timeout=timedelta(milliseconds=90_500), cache=flyte.Cache("override", "v2"), report=True)
async def tuned(size: int) -> list[float]:
    return []


@warm.task
async def reused(size: int) -> int:
    return size


async def spec_of(task):
    context = SerializationContext(
        version="v1",
        project="flytesnacks",
        domain="development",
        root_dir=pathlib.Path(__file__).parent,
        image_cache=ImageCache(image_lookup={env.name: IMAGE for env in (plain, heavy, warm)}),
    )
    return MessageToDict(translate_task_to_wire(task, context, await convert_upload_default_inputs(task.interface)))


if __name__ == "__main__":
    tasks = (simple, defaults, structured, tuned, reused)
    print(json.dumps({task.name: asyncio.run(spec_of(task)) for task in tasks}))
