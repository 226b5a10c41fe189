import signal
import socket

from tests.operations.processes import run
from tests.orchestration.server import free_port, listening, running_ui


def test_the_ui_serves_the_lake_with_its_sensor_on_and_stops_cleanly(lake):
    with running_ui(lake.address) as ui:
        port = int(ui.address.rpartition(":")[2])
        found = ui.ask(
            "{repositoriesOrError {... on RepositoryConnection {nodes {sensors {sensorState {status}}}}}}"
        )
        assert found["nodes"] == [{"sensors": 3 * [{"sensorState": {"status": "RUNNING"}}]}]
        assert {"assetKey": {"path": ["book_state"]}} in ui.ask("{assetNodes {assetKey {path}}}")
        second = run("ui", "--lake", lake.address, "--port", free_port())
        assert second.code == 1 and "already running" in second.output
        ui.process.send_signal(signal.SIGINT)
        assert ui.process.wait(40) == 0
    assert not listening(port)


def test_a_port_in_use_is_named(lake):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("ui", "--lake", lake.address, "--port", taken.getsockname()[1])
    assert done.code == 1 and "Pass another --port" in done.output
