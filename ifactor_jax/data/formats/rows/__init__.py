"""What flat columns say about their rows: roles, order in time, and the ends of episodes."""
