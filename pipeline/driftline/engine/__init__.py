"""The deterministic core that `backtest` and `run` share. It reads no clock."""
