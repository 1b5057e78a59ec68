"""The identifiability study on a known process, with no agent."""
