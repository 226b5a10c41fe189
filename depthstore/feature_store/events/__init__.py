"""The views of the liquidity study, read at each event window."""
