"""Each client is pointed at a server on loopback, which notes the key that signed each request."""

import os
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
from deltalake import DeltaTable

from depthstore.errors import DepthstoreError
from depthstore.lake.storage import Storage


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.keys.update(
            re.findall(r"Credential=(\w+)/\d+/([\w-]+)/", self.headers["Authorization"] or "")
        )
        self.send_error(404)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def keys(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[profile research]\nregion = eu-west-1\n")
    entry = "[{}]\naws_access_key_id = {}\naws_secret_access_key = only-for-this-test\n"
    (tmp_path / "credentials").write_text(
        entry.format("default", "DEFAULT") + entry.format("research", "RESEARCH")
    )
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys = set()
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_CONFIG_FILE": tmp_path / "config",
            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "credentials",
            "AWS_PROFILE": "research",
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.keys
        server.shutdown()


CLIENTS = {
    "pyarrow": lambda storage: storage.get("file"),
    "polars": lambda storage: pl.read_parquet(storage.uri("file"), storage_options=storage.options),
    "deltalake": lambda storage: DeltaTable(storage.uri("table"), storage_options=storage.options),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_every_client_signs_with_the_named_profile(keys, client):
    storage = Storage("s3://bucket/lake")
    with suppress(Exception):  # The server has no files.
        CLIENTS[client](storage)
    assert keys == {("RESEARCH", "eu-west-1")}


def test_a_profile_that_does_not_exist_is_named(keys, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "misspelt")
    with pytest.raises(DepthstoreError, match=r"misspelt.*Correct AWS_PROFILE"):
        Storage("s3://bucket/lake").get("file")
    assert not keys
