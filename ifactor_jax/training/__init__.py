"""The training loop, its drivers, and evaluation."""
