"""Each venue's rule for how a message must follow the one before it."""

import numpy as np

from depthstore.book.compiled import inner
from depthstore.book.messages import NO_ID, Rule

LAST_ID, LAST_TS, LAST_AT, AT_SNAPSHOT, OUTCOME, STATE_SIZE = range(6)
"""Indexes into `Ladder.state`."""
RECONNECT_PAUSE = 5_000_000
"""A snapshot after this many silent microseconds means that messages were lost, unless ids show otherwise."""
_CLOCK_SLACK, _RESENT_AFTER = 60_000_000, 2_000_000


@inner
def is_repeat(state: np.ndarray, message: np.void, rule: int) -> bool:
    new, last, snapshot = message["update_id"], state[LAST_ID], message["is_snapshot"]
    if rule == Rule.NO_IDS or new == NO_ID or new > last:
        return False
    if rule == Rule.OKX or rule == Rule.COINBASE:
        # Their ids start again, and a quiet book's heartbeats keep one id, so only the time tells.
        if new == last and snapshot and not state[AT_SNAPSHOT]:
            return False
        return message["ts"] <= state[LAST_TS] and (new == last or message["previous_id"] != last)
    if new < last:
        # A lower id at a later time is not a duplicate: Bybit restarts its ids, and an id can be garbled.
        if rule == Rule.BYBIT and snapshot and new == 1 and message["available_at"] > state[LAST_AT]:
            return False
        # A Binance snapshot is stamped on another clock than the diffs that it makes obsolete.
        loosely = rule != Rule.BYBIT and (snapshot or state[AT_SNAPSHOT] != 0)
        return message["ts"] <= state[LAST_TS] + (_CLOCK_SLACK if loosely else 0)
    if snapshot:
        # Bybit sends an unchanged best bid and ask again every 3 s, which shows that they still hold.
        is_touch = rule == Rule.BYBIT and max(message["bids"], message["asks"]) <= 1
        is_resent = is_touch and message["available_at"] - state[LAST_AT] >= _RESENT_AFTER
        return state[AT_SNAPSHOT] != 0 and message["ts"] == state[LAST_TS] and not is_resent
    return not (rule == Rule.BINANCE_FUTURES and state[AT_SNAPSHOT] != 0)


@inner
def follows(state: np.ndarray, message: np.void, rule: int) -> bool:
    """Whether a delta that is not a duplicate follows the last message without a gap."""
    last = state[LAST_ID]
    if rule == Rule.NO_IDS or message["previous_id"] == last:
        return True
    if rule == Rule.BINANCE_SPOT:
        return message["first_id"] <= last + 1
    if rule == Rule.COINBASE:
        return 0 <= message["first_id"] <= last + 1 <= message["update_id"]
    return rule == Rule.BINANCE_FUTURES and state[AT_SNAPSHOT] != 0 and message["first_id"] <= last


@inner
def shows_loss(state: np.ndarray, message: np.void, rule: int) -> bool:
    """Whether a snapshot on a live book shows that messages before it were missed."""
    if rule == Rule.BYBIT and message["update_id"] != 1:
        return not 0 <= message["update_id"] - state[LAST_ID] <= 1
    if rule == Rule.OKX and message["update_id"] != NO_ID:
        return state[LAST_ID] != message["update_id"] and state[LAST_ID] != message["previous_id"]
    skipped = message["update_id"] == NO_ID or message["update_id"] != state[LAST_ID]
    return skipped and state[AT_SNAPSHOT] == 0 and message["available_at"] - state[LAST_AT] >= RECONNECT_PAUSE
