"""A real `depthstore ui`, driven through the GraphQL API that its pages use."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests

DEPTHSTORE = (sys.executable, "-m", "depthstore")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting after {seconds} s"
        time.sleep(0.5)
    return found


@contextmanager
def started(*command, stop=signal.SIGTERM, **options):
    """A process in a session of its own, of which nothing is left afterwards."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class UI:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()
        assert self.address.startswith("http://127.0.0.1:"), "it did not start"

    def ask(self, query, **variables):
        answer = requests.post(
            f"{self.address}/graphql", json={"query": query, "variables": variables}
        ).json()
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def backfill(self, first, last):
        """Of all assets, from the first month to the last."""
        span = {"range": {"start": first, "end": last}}
        assets = [
            {"assetKey": node["assetKey"], "partitions": span if node["isPartitioned"] else None}
            for node in self.ask("{assetNodes {isPartitioned assetKey {path}}}")
        ]
        launched = self.ask(
            "mutation($given: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $given) "
            "{... on LaunchBackfillSuccess {backfillId} ... on Error {message}}}",
            given={"partitionsByAssets": assets},
        )
        assert "backfillId" in launched, launched
        return launched["backfillId"]

    def backfill_status(self, backfill):
        query = "query($id: String!) {partitionBackfillOrError(backfillId: $id) {... on PartitionBackfill {status}}}"
        return self.ask(query, id=backfill)["status"]

    def runs(self):
        found = self.ask("{runsOrError {... on Runs {results {runId status tags {key value}}}}}")["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in found]


@contextmanager
def running_ui(lake):
    command = (*DEPTHSTORE, "ui", "--lake", lake, "--port", free_port())
    with started(*command, stdout=subprocess.PIPE, text=True) as process:
        yield UI(process)
