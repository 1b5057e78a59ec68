"""The ways that episodes are stored. Each is a function, which `base.Format` describes."""
