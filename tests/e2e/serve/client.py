"""Takes a connector through its life, and prints the status code and the shape of each answer."""

import json
import sys
import time

import requests
from kafka_connect import KafkaConnect

URL, CONFIG = sys.argv[1], json.loads(sys.argv[2])
NAME = "shop"
AT = f"/connectors/{NAME}"
# What is under these is each implementation's own.
OPAQUE = {"config", "offset", "partition", "default_value", "value", "group"}
ADDED = {"weir_version", "order"}
client = KafkaConnect(URL)


def shape(value, key=None):
    if isinstance(value, dict) and (key not in OPAQUE or "errors" in value):
        return {name: shape(inner, name) for name, inner in value.items() if name not in ADDED}
    if key in OPAQUE:
        return "any"
    if isinstance(value, list):
        return [shape(item) for item in value[:1]]
    return value if key in {"state", "error_code"} else type(value).__name__


def note(what, answer):
    print(json.dumps([what, shape(answer)]))


def ask(method, path, body=None):
    answer = requests.request(method, URL + path, json=body, timeout=60)
    print(json.dumps([method, path, answer.status_code, shape(answer.json()) if answer.content else None]))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, client.get_connector_status(NAME)
        time.sleep(0.05)


def reach(connector, *tasks):
    def states():
        status = requests.get(f"{URL}{AT}/status", timeout=60).json()
        return [part.get("state") for part in [status.get("connector", {}), *status.get("tasks", [])]]

    until(lambda: states() == [connector, *tasks])
    note("status", client.get_connector_status(NAME))


note("cluster", client.get_cluster_info())
note("plugins", client.list_connector_plugins())
note("validation", client.validate_connector_config("PostgresConnector", {**CONFIG, "name": NAME}))
note("created", client.create_connector({"name": NAME, "config": CONFIG}))
reach("RUNNING", "RUNNING")
until(lambda: client.list_connector_topics(NAME)[NAME]["topics"])
note("topics", client.list_connector_topics(NAME))
note("list", client.list_connectors())
note("connector", client.get_connector(NAME))
note("tasks", client.list_connector_tasks(NAME))
note("task", client.get_connector_task_status(NAME, 0))
client.pause_connector(NAME)
reach("PAUSED", "PAUSED")
client.resume_connector(NAME)
reach("RUNNING", "RUNNING")
note("updated", client.update_connector(NAME, {**client.get_connector_config(NAME), "tombstones.on.delete": "false"}))
assert client.get_connector_config(NAME)["tombstones.on.delete"] == "false"
reach("RUNNING", "RUNNING")

ask("GET", "/connectors/?expand=status&expand=info")
ask("POST", "/connectors", {"name": NAME, "config": CONFIG})
ask("POST", "/connectors", {"name": "bare", "config": {"connector.class": CONFIG["connector.class"]}})
ask("PUT", f"{AT}/config", {**CONFIG, "name": "another"})
ask("DELETE", f"{AT}/offsets")
ask("GET", f"{AT}/tasks/7/status")
ask("POST", f"{AT}/status")
for route in ["", "/config", "/status", "/tasks", "/offsets"]:
    ask("GET", f"/connectors/none{route}")
ask("PUT", "/connectors/none/pause")
ask("DELETE", "/connectors/none")
ask("GET", "/nothing")
ask("GET", "/health")
ask("PUT", f"{AT}/topics/reset")
ask("POST", f"{AT}/restart?includeTasks=true&onlyFailed=true")
for method, route, body in [
    ("PATCH", "config", {"tombstones.on.delete": None}),
    ("POST", "tasks/0/restart", None),
    ("POST", "restart", None),
    ("PUT", "resume", None),
]:
    ask(method, f"{AT}/{route}", body)
    reach("RUNNING", "RUNNING")
ask("PUT", f"{AT}/stop")
reach("STOPPED")
ask("GET", f"{AT}/offsets")
ask("DELETE", f"{AT}/offsets")
client.delete_connector(NAME)
note("list", client.list_connectors())
ask("POST", "/connectors/", {"name": "idle", "config": CONFIG, "initial_state": "STOPPED"})
ask("DELETE", "/connectors/idle")
