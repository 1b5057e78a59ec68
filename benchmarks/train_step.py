"""Updates per second of the fused train step, on random data. It needs no MuJoCo."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable

from ifactor_jax.cli import Argv, Parser, keep_freed_memory, run_command, share_the_gpu
from ifactor_jax.config import Config, override, show, walk
from ifactor_jax.config.presets import UNGATED
from ifactor_jax.errors import InputError

from . import baselines, report
from .data import cheetah_spec
from .report import OURS, figures
from .timing import Apart, Contender, Row, Work, alternate

# The baselines' processes import this file too, so it imports JAX only inside its functions.

_REPLAY_SLOTS = 2048  # 100 MB at 64 px, which is more than a cache holds
_PRECISIONS = ("float32", "bfloat16")
_IN_PYTORCH = {**UNGATED, "model.blur": 0.0, "model.image_nats": 0.0, "policy.burn_in": 0}


def main(argv: Argv = None) -> None:
    parser = Parser("train_step", __doc__)
    for flag, adds in (
        ("--baselines", "PyTorch, eager and tuned, and SheepRL's DreamerV1; all without gates"),
        ("--precisions", "the other precision"),
        ("--convolutions", "a CPU's other form of convolutions"),
        ("--scaling", "ten times the replay, twice the batch, and twice the length"),
    ):
        parser.add_argument(flag, action="store_true", help=f"also time {adds}")
    parser.add_argument("--vmap", type=int, metavar="N", help="also time N seeds at once")
    parser.add_argument("--no-parts", action="store_true", help="skip the split by part")
    flags = report.parse(parser, argv)
    if flags.vmap is not None and flags.vmap < 2:
        raise InputError(f"--vmap is a number of seeds, at least 2, not {flags.vmap}.")
    if flags.baselines:
        report.require("--baselines", "baselines", "torch")
    share_the_gpu()  # each contender has a process
    keep_freed_memory()
    config = report.chosen_config(flags, **(_IN_PYTORCH if flags.baselines else {}))
    if flags.baselines:
        _check_pytorch_has(config)
    if config.agent != "ifactor" and (flags.baselines or not flags.no_parts):
        raise InputError(f"Time {config.agent} with --no-parts, and without --baselines.")
    rows = measure(config, flags)
    size = f"{config.train.batch} x {config.train.length} frames"
    title = f"{config.preset}, {size}, MI weights {show(config.mi.lambdas)}, {rows[0]['device']}"
    report.publish(flags, title, rows, "updates")
    _print_split(rows[0])


def _check_pytorch_has(config: Config) -> None:
    for item in walk(config):
        needed = _IN_PYTORCH.get(item.name, item.value)
        if needed != item.value:
            raise InputError(
                f"--baselines times the paper's model, so {item.name} must be {show(needed)}."
            )


def measure(config: Config, flags: argparse.Namespace) -> list[Row]:
    import jax

    from ifactor_jax.devices.placement import place

    from .parts import parts, update_flops
    from .updates import large_matmul

    spec, placed = cheetah_spec(config), place(config)
    with contextlib.ExitStack() as stack:
        contenders: dict[str, Contender | Apart] = {}
        for name, make in _entries(config, flags, placed.arithmetic).items():
            print(f"Warming up {name}", file=sys.stderr)
            alone = jax.default_backend() != "tpu"  # a TPU belongs to one process
            contenders[name] = stack.enter_context(Apart(name, make)) if alone else Contender(make)
        print("Warming up the yardstick and the parts", file=sys.stderr)
        matmul = Contender(functools.partial(large_matmul, placed), 0.5)
        makers = {} if flags.no_parts else parts(config, spec, placed)
        split = {name: Contender(make, 0.2) for name, make in makers.items()}
        alternate({**contenders, "matmul": matmul, **split}, flags.repeats)
        rows: list[Row] = [
            {"name": name, "preset": config.preset} | contender.row("updates")
            for name, contender in contenders.items()
        ]
    rows = report.compared(rows, "updates")
    ours, flops = rows[0], update_flops(config, spec)
    ours["flops_per_update"] = flops
    ours["flops_per_second"] = flops * ours["updates_per_second"]
    ours["product_flops_per_second"] = matmul.row("flops")["flops_per_second"]
    ours["part_seconds"] = {name: 1 / x.row("runs")["runs_per_second"] for name, x in split.items()}
    return rows


def _entries(
    config: Config, flags: argparse.Namespace, chosen: tuple[str, str]
) -> dict[str, Callable[[], Work]]:
    from ifactor_jax.devices import machine

    from .updates import our_updates

    def ours(changes: dict[str, object], replay: int = 1, seeds: int = 1) -> Callable[[], Work]:
        capacity = replay * max(_REPLAY_SLOTS, 2 * config.train.length)
        changed = override(config, changes)
        return functools.partial(our_updates, changed, cheetah_spec(config), capacity, seeds)

    entries, (precision, convolutions) = {OURS: ours({})}, chosen
    if flags.precisions:
        (other,) = set(_PRECISIONS) - {precision}
        entries[f"{OURS}_{other}"] = ours({"train.precision": other})
    if flags.convolutions:
        (other,) = {"matmul", "native"} - {convolutions}
        entries[f"{OURS}_{other}"] = ours({"train.convolutions": other})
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


def _print_split(row: Row) -> None:
    rate, best = row["flops_per_second"], row["product_flops_per_second"]
    if row["part_seconds"]:
        report.print_table(
            [
                {
                    "part, timed alone": name,
                    "ms": figures(1000 * seconds),
                    "of an update": f"{seconds * row['updates_per_second']:.1%}",
                }
                for name, seconds in row["part_seconds"].items()
            ]
        )
    print(
        f"An update is {figures(row['flops_per_update'] / 1e9)} GFLOP. {figures(rate / 1e9)} "
        f"GFLOP/s is {rate / best:.0%} of a large matmul's {figures(best / 1e9)}."
    )


if __name__ == "__main__":
    run_command(main)
