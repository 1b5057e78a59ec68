"""The built-in separators, which decide which pixels and sensors the policy's blocks get to see.

The gates learn from the training batches, but not through the world model's loss.
"""
