from dataclasses import replace

import numpy as np
import polars as pl

from depthstore.models.liquidity.layers import ladder
from depthstore.models.liquidity.scores import score
from depthstore.models.liquidity.settings import LiquiditySettings
from depthstore.times import instant


def test_a_layer_that_does_harm_is_no_discovery_even_if_its_shuffles_do_more():
    settings, where = (
        LiquiditySettings(),
        {"venue": pl.lit("v"), "symbol": pl.lit("S"), "horizon": pl.lit("5m")},
    )
    where |= {"fold": pl.lit("2024-02"), "kind": pl.lit("event")}
    times = pl.datetime_range(instant("2024-02-01"), instant("2024-02-20"), "6h", eager=True)
    windows = pl.DataFrame({"window_at": times, "cluster_at": times, "window_id": times.cast(pl.String)})
    calm = {"tree": 0.6, "tree_flow": 0.5, "context+tree": 0.6, "context+tree_flow": 0.5}
    predictions = pl.concat(
        windows.with_columns(model=pl.lit(model), p_calm=p, p_mixed=1 - p, p_stressed=0.0)
        for model, p in calm.items()
    ).with_columns(**where, pre_state=pl.lit("calm"), label=pl.lit("calm"))
    nulls = pl.DataFrame(
        {"shuffle": np.tile(range(64), 2), "blocks": np.repeat(["state", "hour"], 64)}
    ).with_columns(
        **where,
        model=pl.lit("tree_flow"),
        regime=pl.lit("calm"),
        n=len(times),
        permutable=len(times),
        joint_loss=1e3,
    )
    layers = {name: ladder(settings)[name] for name in ("tree_flow",)} | {
        "tree": replace(ladder(settings)["tree"], baselines=())
    }
    cells = score(predictions, nulls, layers, settings).cells.drop_nulls("q_value")
    assert len(cells) == 2 and (cells["q_value"] < 0.05).all() and (cells["joint_gain"] < 0).all()
    assert cells["discovery"].to_list() == cells["robust"].to_list() == [False, False]
