"""The Control Suite on the device: MJX simulates it, and a ray caster draws it."""
