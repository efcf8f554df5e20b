"""Write each dashboard's JSON, which is committed so that Grafana can load it as it is."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.learners import learners
from grafana.operations import operations
from grafana.overview import overview

FOLDER = Path(__file__).with_name("dashboards")


def rendered():
    makers = overview, learners, operations
    return {FOLDER / f"{make.__name__}.json": as_json(make()) for make in makers}


def as_json(dashboard):
    document = json.loads(json.dumps(dashboard, cls=JSONEncoder))
    for control in document["links"] + document["annotations"]["list"]:
        del control["placement"]  # the SDK always sets it, which hides them in a menu
    return json.dumps(document, indent=1) + "\n"


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
