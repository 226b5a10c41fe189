"""Windows around scheduled releases, their controls, and what the market did before and after each."""
