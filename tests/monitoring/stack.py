"""What the tests of the Compose stack share: its parsed file, its queries and Prometheus's API."""

import json
import os
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from tests.conftest import missing

ROOT = Path(__file__).parents[2]


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def compose_command():
    for command in ["docker", "compose"], ["docker-compose"]:
        found = shutil.which(command[0])
        if found and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    return missing("Docker Compose is not installed")


def compose_environment(**chosen):
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("COMPOSE_", "DRIFTLINE_"))
    }
    return inherited | {"COMPOSE_DISABLE_ENV_FILE": "1"} | chosen


def compose_model(**environment):
    """The output of `docker compose config`."""
    command = [*compose_command(), "config", "--format", "json"]
    done = subprocess.run(
        command, cwd=ROOT, env=compose_environment(**environment), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def dashboards():
    return [json.loads(path.read_text()) for path in sorted(ROOT.glob("grafana/dashboards/*.json"))]


def panels():
    return [panel for board in dashboards() for panel in board["panels"] if panel["type"] != "row"]


def queries(pipeline):
    """Every panel's and annotation's query, with Grafana's variables filled in."""
    found = [target["expr"] for panel in panels() for target in panel["targets"]]
    found += [mark["expr"] for board in dashboards() for mark in board["annotations"]["list"]]
    return {q.replace("$pipeline", pipeline).replace("$__rate_interval", "20s") for q in found}


def get(url):
    """The body, or None while nothing listens or it is not ready."""
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        if error.code < 500:
            raise RuntimeError(f"{url}: {error.read().decode()}") from None
    except OSError:
        pass
    return None


def ask(prometheus, query):
    body = get(f"{prometheus}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
    results = json.loads(body)["data"]["result"] if body else []
    return [result for result in results if result["value"][1] != "NaN"]


def firing(prometheus):
    body = get(f"{prometheus}/api/v1/alerts")
    alerts = json.loads(body)["data"]["alerts"] if body else []
    return {alert["labels"]["alertname"]: alert for alert in alerts if alert["state"] == "firing"}
