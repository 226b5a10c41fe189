"""The report's words for the lake's column names and codes."""

from collections.abc import Sequence

from depthstore.models.direction.tables import LAST_DAY, LATER_MONTH, TEST, WALK_FORWARD

_HEADINGS = {
    "n": "rows",
    "table_name": "table",
    "check_name": "check",
    "missing": "days missing",
    "first_at": "first",
    "last_at": "last",
    "majority_rate": "base rate",
    "ci_low": "interval from",
    "ci_high": "interval to",
    "p_value": "p-value",
    "q_value": "q-value",
    # The liquidity study
    "baseline": "compared with",
    "panel": "windows",
    "regime": "earlier state",
    "joint_gain": "gain",
    "context_gain": "gain with context",
    "context_ci_low": "with context, at least",
    "null_p95": "luck's 95th percentile",
    "null_p95_hour": "luck's 95th percentile, by hour",
    "admitted_hour": "admitted, by hour",
    "permutable_hour": "share shuffled, by hour",
    "win_share": "share of rows won",
    "month_ci_low": "over months, from",
    "month_ci_high": "over months, to",
    "nll_gain": "gain in log-loss",
    "brier_gain": "gain in Brier score",
    # The direction study
    "test_set": "tested on",
    "horizon_ms": "horizon, ms",
    "embargo_ms": "embargo, ms",
    "depth": "levels",
    "history": "books of history",
    "beats_logistic": "beats logistic regression",
    "accuracy_gain": "accuracy over logistic regression",
    "edge_bps": "edge, bp",
    "edge_bps_low": "interval from",
    "edge_bps_high": "interval to",
    "markout_gross_bps": "before costs, bp",
    "markout_net_spread_bps": "after the spread, bp",
    "markout_net_bps": "after fees too, bp",
    "passive_fill_rate": "passive orders filled",
    "passive_markout_bps": "passive fills earn, bp",
    "epsilon": "flat band, in price",
    "epsilon_bps": "flat band, bp",
    "train_down": "rows down",
    "train_flat": "rows flat",
    "train_up": "rows up",
    "kalman_q": "mid: each step",
    "kalman_r": "mid: noise",
    "kalman_size_q": "size: each step",
    "kalman_size_r": "size: noise",
    "train_seconds": "training, s",
    "forward_latency_us": "one prediction, \N{MICRO SIGN}s",
    # The user's models
    "beats_baseline": "beats the baseline",
    "baseline_loss": "baseline's loss",
    "baseline_accuracy": "baseline's accuracy",
    "gain_low": "interval from",
    "gain_high": "interval to",
    "fit_seconds": "fitting, s",
}
_MODELS = {
    "marginal": "base rates",
    "recent_marginal": "last month's rates",
    "best_descriptor": "best single measure",
    "state": "earlier state",
    "multinomial_logit": "multinomial logit",
    "ordered_logit": "ordered logit",
    "tree": "book summaries",
    "tree_flow": "book and trades",
    "flow_only": "trades alone",
    "tree_release": "book and release type",
    "logistic": "logistic regression",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "deeplob": "DeepLOB",
    "cnn_lstm": "CNN and LSTM",
    "cnn_xgboost": "CNN and XGBoost",
    "cnn_catboost": "CNN and CatBoost",
}
_PARTS = {
    "train": "training",
    WALK_FORWARD: "the walk forward",
    LATER_MONTH: "the month after training",
    LAST_DAY: "the held-out last day",
    TEST: "the test after training",
}
_CODES = {
    "model": _MODELS,
    "baseline": _MODELS,
    "test_set": _PARTS,
    "part": _PARTS,
    "smoother": {
        "raw": "no smoothing",
        "kalman": "Kalman",
        "savgol_lagged": "lagged cubic",
        "savgol_edge": "cubic at the edge",
        "savgol_centered": "centred cubic (leaks)",
    },
    "task": {"binary": "up or down", "ternary": "up, flat or down"},
    "inputs": {"features": "book features", "book": "raw levels"},
    "sample": {"all": "all rows", "complete": "complete books"},
    "panel": {"events": "releases", "all": "releases and controls"},
    "metric": {"brier": "Brier score", "squared_error": "squared error"},
    "reason": {
        "held_back": "its day is held back",
        "few_books_before": "too few books before",
        "few_books_after": "too few books after",
        "gap": "books were lost",
    },
}
_SHARES = (
    "accuracy",
    "balanced_accuracy",
    "baseline_accuracy",
    "majority_rate",
    "passive_fill_rate",
    "win_share",
)


def heading(column: str) -> str:
    text = _HEADINGS.get(column) or column.replace("_", " ")
    return text if text[1:2] == "-" else sentence_case(text)


def word(column: str, code: str) -> str:
    """A name that the user chose, such as a layer's, stays as it is."""
    return _CODES.get(column, {}).get(code, code)


def step(model: str, baseline: str) -> str:
    return f"{word('model', model)} over {word('model', baseline)}"


def cell(column: str, value: object, specification: str | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return word(column, value)
    usual = ".1%" if column in _SHARES else {float: ".4f", int: ","}.get(type(value), "")
    return format(value, specification or usual)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
