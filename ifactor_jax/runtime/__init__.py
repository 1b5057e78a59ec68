"""The host side of a run: collecting, the loop, devices, files and logs."""
