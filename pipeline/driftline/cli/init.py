"""`driftline init`."""

from typing import Annotated

from typer import Option


def init(
    *,
    brokers: Annotated[str, Option(help="Kafka's address, as HOST:PORT.")],
    topic: Annotated[str, Option(help="The topic of events.")],
    label: Annotated[
        str | None, Option(help="The field to predict. With --labels-topic, a field of that topic.")
    ] = None,
    labels_topic: Annotated[str | None, Option(help="A topic on which labels arrive late.")] = None,
    id_field: Annotated[
        str | None, Option("--id", help="The field that identifies an event, or @key.")
    ] = None,
    key: Annotated[
        str | None, Option(help="Keep one model for each value of this field, or of @key.")
    ] = None,
    kafka: Annotated[
        list[str] | None,
        Option("--kafka", "-X", metavar="NAME=VALUE", help="A librdkafka setting. Repeatable."),
    ] = None,
    registry: Annotated[str | None, Option(metavar="URL", help="The Schema Registry.")] = None,
    registry_setting: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A setting of the registry's client. Repeatable."),
    ] = None,
    sample: Annotated[
        int, Option(min=1, max=100_000, help="How many of the latest records to read.")
    ] = 5000,
) -> None:
    """Sample a topic, and print a config for it. Changes nothing in the cluster."""
    from driftline.streaming.onboarding.draft import Request, draft_config
    from driftline.streaming.onboarding.settings import TypedSettings

    url = [f"url={registry}"] if registry else []
    request = Request(
        kafka=TypedSettings("kafka", [f"bootstrap.servers={brokers}", *(kafka or [])]),
        registry=TypedSettings("registry", [*url, *(registry_setting or [])]),
        topic=topic,
        labels_topic=labels_topic,
        label=label,
        id=id_field,
        key=key,
        sample=sample,
    )
    print(draft_config(request), end="")
