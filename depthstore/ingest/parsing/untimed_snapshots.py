"""Give a time to Binance REST snapshots that were recorded with none."""

import numpy as np

from depthstore.book.messages import NO_ID, Messages, new_messages


class UntimedSnapshots:
    """Takes such a snapshot to arrive just after the first diff that reaches its id.

    Its place in the file proves nothing: recorders often write it first, before diffs that it already includes.
    """

    def __init__(self) -> None:
        self.waiting = Messages(new_messages(0), np.empty(0), np.empty(0))
        """The snapshots that no diff has reached yet."""
        self._last_id = NO_ID

    def push(self, new: Messages, untimed: np.ndarray) -> Messages:
        """Add one stream's next messages, and return those that have a time, in order of arrival."""
        held = len(self.waiting.messages)
        stream = Messages.join([self.waiting, new]) if held else new
        messages, ids = stream.messages, stream.messages["update_id"]
        diffs = np.flatnonzero(~messages["is_snapshot"])
        last_ids = np.append(self._last_id, ids[diffs])
        self._last_id = int(last_ids[-1])
        snapshots = np.append(np.arange(held), held + np.flatnonzero(untimed))
        if not len(snapshots):
            return stream
        places = np.arange(len(messages), dtype=np.float64)
        for i in snapshots:
            earlier = np.searchsorted(diffs, i)
            if last_ids[earlier] >= ids[i]:
                continue
            places[i] = np.inf
            if len(reaching := diffs[earlier:][ids[diffs[earlier:]] >= ids[i]]):
                places[i] = reaching[0] + 0.5
                for name in ("ts", "available_at"):
                    messages[name][i] = messages[name][reaching[0]]
        self.waiting = stream.at(np.flatnonzero(np.isinf(places)))
        return stream.at(np.argsort(places, kind="stable")[: np.isfinite(places).sum()])
