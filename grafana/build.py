"""Write each dashboard's JSON, which is committed so that Grafana can load it as it is."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.learners import learners
from grafana.operations import operations
from grafana.overview import overview

FOLDER = Path(__file__).with_name("dashboards")


def rendered():
    return {
        FOLDER / f"{make.__name__}.json": json.dumps(make(), cls=JSONEncoder, indent=1) + "\n"
        for make in (overview, learners, operations)
    }


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
