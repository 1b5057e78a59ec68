"""The lines with which a training command says what it is about to do."""

from ..settings.fields import show
from ..settings.schema import Config
from . import hosts
from .placement import Placement


def introduce(config: Config, subject: str, placement: Placement) -> None:
    how = "; collecting overlaps learning" if placement.overlap else ""
    how = "; environments and updates in one scan" if placement.fused else how
    say("preset", f"{config.preset}: {subject}")
    say("device", placement.describe() + how)
    say("precision", placement.precision)
    if config.method == "ifactor":
        say("MI weights", show(config.mi.lambdas))


def say(name: str, value: str) -> None:
    if hosts.is_leader():
        print(f"{name:<12}{value}", flush=True)
