"""Updates per second of the train step, on random data. It needs no MuJoCo."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ifactor_jax.cli import Argv, Parser, keep_freed_memory, run_command, share_the_gpu
from ifactor_jax.common.files import write_json
from ifactor_jax.config import Config, override, show, walk
from ifactor_jax.errors import InputError

from . import baselines, report
from .data import cheetah_spec
from .report import OURS, figures
from .timing import Apart, Contender, Row, Work, alternate

# The baselines' processes import this file too, so it imports JAX only inside its functions.

_REPLAY_SLOTS = 2048  # 100 MB at 64 px, which is more than a cache holds
_PRECISIONS = ("float32", "bfloat16")
_FADED = {"policy.novelty": 0}  # as it is for most of a run. The baselines have no bonus.
_UNGATED = {"model.separator": (), "model.blur": 0.0, "model.image_nats": 0.0}


def main(argv: Argv = None) -> None:
    parser = Parser("train_step", __doc__)
    for flag, adds in (
        ("--baselines", "PyTorch, eager and tuned, and SheepRL's DreamerV1"),
        ("--precisions", "the other precision"),
        ("--scaling", "ten times the replay, twice the batch, and twice the length"),
    ):
        parser.add_argument(flag, action="store_true", help=f"also time {adds}")
    parser.add_argument("--vmap", type=int, metavar="N", help="also time N seeds at once")
    parser.add_argument("--against", metavar="SETTING=VALUE", help="also time that change")
    parser.add_argument("--no-parts", action="store_true", help="skip the profile by named scope")
    flags = report.parse(parser, argv)
    if flags.vmap is not None and flags.vmap < 2:
        raise InputError(f"--vmap is a number of seeds, at least 2, not {flags.vmap}.")
    if flags.baselines:
        report.require("--baselines", "baselines", "torch")
    share_the_gpu()  # each contender has a process
    keep_freed_memory()
    config = _in_pytorch(flags) if flags.baselines else report.chosen_config(flags)
    with contextlib.ExitStack() as stack:
        contenders = _warmed_up(config, flags, stack)
        alternate(contenders, flags.repeats)
        rows = [
            {"name": name, "preset": config.preset} | contender.row("updates")
            for name, contender in contenders.items()
        ]
        rows = report.compared(rows, "updates")
        size = f"{config.train.batch} x {config.train.length} frames"
        about = f"{size}, MI weights {show(config.mi.lambdas)}, {rows[0]['device']}"
        report.publish(flags, f"{config.preset}, {about}", rows, "updates")
        if not flags.no_parts:
            rows[0] |= contenders[OURS].profile()
            rows[0]["product_flops_per_second"] = _matmul_rate(config)
            _print_profile(rows[0])
            if flags.json:
                write_json(flags.json, rows)


def _in_pytorch(flags: argparse.Namespace) -> Config:
    """The baselines have the object gate on blurred frames, as `small` does, or else no gate."""
    config = report.chosen_config(flags)
    if config.agent != "ifactor":
        raise InputError(f"--baselines times IFactor, not {config.agent}.")
    model = config.model
    is_gated = "object_gate" in model.separator and model.blur and model.image_nats
    needed = _FADED | ({} if is_gated else _UNGATED)
    for item in walk(config := report.chosen_config(flags, **needed)):
        if needed.get(item.name, item.value) != item.value:
            raise InputError(f"With --baselines, {item.name} must be {show(needed[item.name])}.")
    return config


def _warmed_up(
    config: Config, flags: argparse.Namespace, stack: contextlib.ExitStack
) -> dict[str, Contender | Apart]:
    from ifactor_jax.devices.placement import place

    placed = place(config)
    entries = _entries(config, flags, placed.precision)
    print(f"Warming up {', '.join(entries)}", file=sys.stderr)
    if len(entries) == 1 or placed.mesh.devices.flat[0].platform == "tpu":  # it takes one process
        return {name: Contender(make) for name, make in entries.items()}
    # Beside an accelerator the host has cores enough to compile for all of them at once.
    with ThreadPoolExecutor(1 if placed.on_cpu else len(entries)) as threads:
        apart = threads.map(Apart, entries, entries.values())
        return dict(zip(entries, map(stack.enter_context, apart), strict=True))


def _matmul_rate(config: Config) -> float:
    from ifactor_jax.devices.placement import place

    from .updates import large_matmul

    matmul = Contender(functools.partial(large_matmul, place(config)), 0.3)
    alternate({"matmul": matmul}, 3)
    return matmul.row("flops")["flops_per_second"]


def _entries(
    config: Config, flags: argparse.Namespace, precision: str
) -> dict[str, Callable[[], Work]]:
    from ifactor_jax.devices import machine

    from .updates import our_updates

    def ours(changes: dict[str, object], replay: int = 1, seeds: int = 1) -> Callable[[], Work]:
        capacity = replay * max(_REPLAY_SLOTS, 2 * config.train.length)
        changed = override(config, changes)
        return functools.partial(our_updates, changed, cheetah_spec(config), capacity, seeds)

    entries = {OURS: ours({})}
    if flags.precisions:
        (other,) = set(_PRECISIONS) - {precision}
        entries[f"{OURS}_{other}"] = ours({"train.precision": other})
    if flags.against:
        setting, _, value = flags.against.partition("=")
        entries[f"{OURS}_against"] = ours({setting: value})
    if flags.vmap:
        entries[f"{OURS}_{flags.vmap}_seeds"] = ours({}, seeds=flags.vmap)
    if flags.scaling:
        entries[f"{OURS}_replay_x10"] = ours({}, replay=10)
        entries[f"{OURS}_batch_x2"] = ours({"train.batch": 2 * config.train.batch})
        entries[f"{OURS}_length_x2"] = ours({"train.length": 2 * config.train.length})
    if flags.baselines:
        forced = config.train.precision != "auto"
        bfloat16 = precision == "bfloat16" if forced else machine.has_bfloat16()
        entries |= baselines.entries(config, not machine.on_cpu(), bfloat16)
    return entries


def _print_profile(row: Row) -> None:
    total = sum(row["part_seconds"].values())
    report.print_table(
        [
            {
                "scope": name,
                "ms in kernels": figures(1000 * seconds),
                "share": f"{seconds / total:.1%}",
                "kernels": f"{row['part_kernels'][name]:,}",
            }
            for name, seconds in row["part_seconds"].items()
        ]
        or [{"scope": "The profiler recorded no kernel on this device."}]
    )
    flops, best = row["flops_per_update"], row["product_flops_per_second"]
    rate = flops * row["updates_per_second"]
    print(
        f"An update is {figures(flops / 1e9)} GFLOP. {figures(rate / 1e9)} "
        f"GFLOP/s is {rate / best:.0%} of a large matmul's {figures(best / 1e9)}."
    )


if __name__ == "__main__":
    run_command(main)
