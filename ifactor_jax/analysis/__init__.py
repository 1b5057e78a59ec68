"""What the blocks of a world model hold."""
