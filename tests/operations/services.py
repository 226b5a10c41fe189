"""PostgreSQL, Redis and SeaweedFS on loopback, each yielding the environment that points at it."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress

import pyarrow.fs as pafs

from tests.orchestration.server import free_port, listening, started, wait_for

HOST = "127.0.0.1"
BUCKET = "lakes"


@contextmanager
def postgres(log):
    port = free_port()
    # It refuses to run as root.
    options = {"user": "postgres" if os.geteuid() == 0 else None, "stdout": log, "stderr": log, "cwd": "/"}
    with tempfile.TemporaryDirectory() as folder:
        if options["user"]:
            shutil.chown(folder, "postgres")
        initdb = ["initdb", "-D", folder, "-U", "depthstore", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, **options)
        with started(
            "postgres", "-D", folder, "-h", HOST, "-p", port, "-k", "", stop=signal.SIGINT, **options
        ):
            wait_for(lambda: subprocess.run(["pg_isready", "-qh", HOST, "-p", str(port)]).returncode == 0)
            yield {"DEPTHSTORE_POSTGRES_URL": f"postgresql://depthstore@{HOST}:{port}/postgres"}


@contextmanager
def redis(log):
    port = free_port()
    with started("redis-server", "--bind", HOST, "--port", port, "--save", "", stdout=log, stderr=log):
        wait_for(lambda: listening(port))
        yield {"DEPTHSTORE_REDIS_URL": f"redis://{HOST}:{port}/0"}


@contextmanager
def seaweed(log, folder):
    keys = {"accessKey": "depthstore", "secretKey": "only-for-this-test"}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    flags = ports | {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
    }
    environment = {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{ports['s3.port']}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    arguments = (f"-{name}={value}" for name, value in flags.items())
    with started("weed", "server", *arguments, stop=signal.SIGKILL, cwd=folder, stdout=log, stderr=log):
        wait_for(lambda: listening(ports["s3.port"]))
        yield environment


def make_bucket():
    """With the environment of `seaweed` set."""
    client = pafs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        region=os.environ["AWS_REGION"],
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        allow_bucket_creation=True,
    )

    def made():
        with suppress(OSError):
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as file:
                return file.write(b"yes")

    wait_for(made)
