"""The agents that IFactor is compared with. Docstrings cite the equations of docs/method.md."""
