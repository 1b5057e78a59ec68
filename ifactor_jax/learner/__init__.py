"""The agent, its train state, one update, and the scan of updates."""
