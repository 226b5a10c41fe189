"""Running chosen derivations alone, where `build` would also run all that they read.

Each function looks at the lake as it is now, whichever snapshot it is given.
"""

import pyarrow as pa

from depthstore.errors import DepthstoreError
from depthstore.lake.pending import pending
from depthstore.lake.period import everything
from depthstore.lake.reconcile import reconcile
from depthstore.market.verdicts import HELD_BACK, Verdicts
from depthstore.operations.discovery import graph_of
from depthstore.progress import quiet


def named(lake, *names):
    """In the order of the graph. A name is that of a derivation, of one of its assets or of a group."""
    known = {each: {each.name, each.group, *each.assets} for each in graph_of(lake.latest()).order}
    assert not (unknown := set(names).difference(*known.values())), f"there is no {unknown}"
    return [each for each, own in known.items() if own.intersection(names)]


def derive(lake, *names, among=everything, progress=quiet):
    """By derivation, the keys that were written or removed. It raises at the first that has a problem."""
    done = {}
    for derivation in named(lake, *names):
        derivation.prepare(lake := lake.latest(), among)
        result = reconcile(derivation, lake, among, progress)
        if result.problems:
            raise DepthstoreError("\n".join(result.problems))
        done[derivation.name] = sorted(result.done)
    return done


def left_to_do(lake, *names):
    """The keys to write or remove, for each of these derivations that has any."""
    lake = lake.latest()
    return {each.name: keys for each in named(lake, *names) if (keys := pending(each, lake).keys)}


def judge(lake):
    """Run the quality suites. Gives the days whose verdicts changed."""
    return derive(lake, "quality")["quality"]


def give_verdicts(lake, hold=(), release=()):
    """Serve each unjudged day without running the suites, which take seconds to import. Gives the lake then."""
    lake = lake.latest()
    verdicts = Verdicts.of(lake)
    failed = pa.table([["books"], ["level_order"], [""]], schema=HELD_BACK.schema)
    days = {*verdicts.unjudged(), *hold, *release}
    lake.commit(
        HELD_BACK,
        [lake.stage(HELD_BACK, day, verdicts.provenance(day), failed[: int(day in hold)]) for day in days],
    )
    return lake.latest()
