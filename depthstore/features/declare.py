"""The decorators that declare a function as a view, and the rules that a declaration must keep."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from depthstore.errors import DepthstoreError
from depthstore.features.inputs import Input, parameter_of
from depthstore.features.view import LONGEST_REACH, REVISION, Definition, Duration, View
from depthstore.times import DAY, HOUR, duration

Inputs = Sequence[str] | Mapping[str, Input | Sequence[str] | None]
_collected: ContextVar[list[View]] = ContextVar("collected")


@contextmanager
def collecting() -> Iterator[list[View]]:
    """Gives a list of the views that are declared inside the block. Two versions can share a function's name."""
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


def collect(view: View) -> None:
    """Add a view to those of the enclosing `collecting` block."""
    _collected.get([]).append(view)


def feature_view(
    name: str | None = None,
    *,
    version: int,
    inputs: Inputs,
    lookback: Duration = "0s",
    cadence: Duration | None = None,
    max_age: Duration | None = None,
    streams_only: bool = False,
    restarts_daily: bool = False,
    per_second: Mapping[str, float] | None = None,
    warm_up: Duration = "0s",
    handles_gaps: bool = False,
    instruments: Sequence[str] | None = None,
    on_request: bool = False,
) -> Callable[[Callable[..., Any]], View]:
    """Declare a function as a view. It takes a Polars frame for each input.

    It gets `span` and `as_of` if it has those parameters. It returns `available_at` and its features, and may return
    `ts` and `sequence`.

    name: by default the function's.
    inputs: tables or other views, such as `["books", "trade_flow@1"]`, or a mapping from each to the columns wanted,
        or from a parameter's name to an `Input`.
    lookback: how far before its `available_at` a row may look.
    cadence: the spacing of its rows, if they are on a grid.
    max_age: how long a row is served; by default twice the cadence, or the source's, and at least 5 s.
    streams_only: build it only from books that were replayed from an update stream.
    restarts_daily: it is recursive and starts anew at UTC midnight, so it always gets its inputs from there.
    per_second: features that a read advances by so much for each second of the row's age, as a countdown.
    warm_up: it is null until it has this much unbroken history, and again after each loss. It extends `lookback`.
    handles_gaps: by default a row is null if data was lost within its lookback. True leaves that to the function.
    instruments: those that it is built for, such as `["bybit-linear ETHUSDT", "binance-usdm *"]`; by default all.
    on_request: build it only if `include` under `[features]` names it, or a view that is built reads it.
    """
    options: dict[str, Any] = {
        "streams_only": streams_only,
        "restarts_daily": restarts_daily,
        "per_second": per_second or {},
    }
    options |= {"warm_up": duration(warm_up, "warm_up"), "handles_gaps": handles_gaps}
    return _declare(name, version, inputs, lookback, cadence, max_age, instruments, on_request, options)


def label_view(
    name: str | None = None,
    *,
    version: int,
    inputs: Inputs,
    horizon: Duration,
    lookback: Duration = "1m",
    cadence: Duration | None = None,
    max_age: Duration | None = None,
    handles_gaps: bool = False,
    instruments: Sequence[str] | None = None,
    on_request: bool = False,
) -> Callable[[Callable[..., Any]], View]:
    """Declare a function as labels, which look up to `horizon` past their `ts` and are never served as features.

    It returns `ts` and its labels. Its inputs reach `lookback` before the first row and past the last horizon.
    A label is null if data was lost within its horizon, unless `handles_gaps` leaves that to the function.
    """
    return _declare(
        name,
        version,
        inputs,
        lookback,
        cadence,
        max_age,
        instruments,
        on_request,
        {"horizon": duration(horizon, "horizon"), "handles_gaps": handles_gaps},
    )


def sampling(view: View) -> View:
    """For a built-in view that reads only the last row at each time of its grid. See `Definition.samples`."""
    return replace(view, definition=replace(view.definition, samples=True))


def _declare(
    name: str | None,
    version: int,
    inputs: Inputs,
    lookback: Duration,
    cadence: Duration | None,
    max_age: Duration | None,
    instruments: Sequence[str] | None,
    on_request: bool,
    options: dict[str, Any],
) -> Callable[[Callable[..., Any]], View]:
    wanted = inputs if isinstance(inputs, Mapping) else dict.fromkeys(_names(inputs))
    reach = max(duration(lookback, "lookback"), options.get("warm_up") or -DAY)
    reads = {
        key: (each if isinstance(each, Input) else Input(key, each)).for_lookback(reach)
        for key, each in wanted.items()
    }

    if any(each.source == "book_updates" and each.is_own for each in reads.values()):
        options = options | {"streams_only": True}

    def declare(function: Callable[..., Any]) -> View:
        definition = Definition(
            name or function.__name__,
            version,
            inspect.getdoc(function) or "",
            reads,
            reach,
            None if cadence is None else duration(cadence, "cadence"),
            None if max_age is None else duration(max_age, "max_age"),
            revision=REVISION,
            instruments=() if instruments is None else _patterns(instruments),
            takes_size_unit="size_unit" in inspect.signature(function).parameters
            and "size_unit" not in reads,
            joins="as_of" in inspect.signature(function).parameters and "as_of" not in reads,
            **options,
        )
        _validate(definition)
        view = View(definition, function, on_request)
        collect(view)
        return view

    return declare


def _names(inputs: Sequence[str]) -> list[str]:
    names = [inputs] if isinstance(inputs, str | Input) else list(inputs)
    if unnamed := [each for each in names if not isinstance(each, str)]:
        raise DepthstoreError(f'The input {unnamed[0]} needs a name, as in inputs={{"spot": Input(...)}}.')
    return names


def _patterns(instruments: Sequence[str]) -> list[str]:
    patterns = [instruments] if isinstance(instruments, str) else list(instruments)
    if not patterns or not all(
        isinstance(each, str) and re.fullmatch(r"\S+ \S.*", each) for each in patterns
    ):
        raise DepthstoreError(
            'instruments must each be a venue and a symbol, such as "bybit-linear BTCUSDT" or "* BTCUSDT"; '
            f"got {instruments!r}."
        )
    return patterns


def _validate(view: Definition) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", view.name) or re.search(r"_v\d+$|__", view.name):
        raise DepthstoreError(
            "A view's name must be lower-case letters, digits and single underscores, and not end as _v2 does; "
            f"got {view.name!r}. Give the version as version=2."
        )
    reads, parameters = view.inputs.values(), {*map(parameter_of, view.inputs)}
    rules = {
        f"version must be a whole number from 1; got {view.version!r}": type(view.version) is int
        and view.version >= 1,
        "inputs must name at least one table or view": bool(view.inputs),
        "lookback must be from 0s to 92d": all(
            0 <= each <= LONGEST_REACH for each in (view.lookback, *map(view.lookback_of, reads))
        ),
        "an input's max_age must be from 0s to its lookback": all(
            0 <= (each.max_age or 0) <= view.lookback_of(each) for each in reads
        ),
        "book_updates is streamed, so it can reach at most 1h and cannot restart daily. Sum it into bars in one "
        "view, and read those in another": all(
            view.lookback_of(each) + (view.horizon or 0) <= HOUR and not view.restarts_daily
            for each in view.streamed
        ),
        "two inputs have one name, and as_of cannot tell them apart": not view.joins
        or len(parameters) == len(reads),
        "warm_up must not be negative": view.warm_up >= 0,
        "horizon must be above 0s and at most 92d": view.horizon is None or 0 < view.horizon <= LONGEST_REACH,
        "cadence must be above 0s": view.cadence is None or view.cadence > 0,
        "max_age must not be negative": view.max_age is None or view.max_age >= 0,
    }
    for rule, holds in rules.items():
        if not holds:
            raise DepthstoreError(f"The view {view.name}: {rule}.")
