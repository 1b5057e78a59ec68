"""Where arrays live: the machine, its hosts, the replay, and the step compiled for them."""
