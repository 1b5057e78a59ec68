"""What sets a run up: its settings, its data, its folder and the weights that it starts from."""
