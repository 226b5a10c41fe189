"""Dagster's daemon, looking at backfills more often."""

from dagster._daemon import controller
from dagster._daemon.cli import main

if __name__ == "__main__":
    # There is no setting for this. At the stock 30 s, a short backfill mostly waits between its stages.
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 5
    main()
