"""Write a run's policy as one file that JAX alone can load, with `jax.export.deserialize`.

Its function is act(state, observation) -> (state, action). An episode's first state is zeros.
"""

from pathlib import Path

from ifactor_jax.cli import Argv, Parser, add_task_flag, run_command, share_the_gpu
from ifactor_jax.common.files import output_file, replacing, writing


def main(argv: Argv = None) -> None:
    parser = Parser("export", __doc__)
    parser.add_stored_run()
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="what to write")
    parser.add_argument(
        "--checkpoint", type=int, metavar="N", help="one that was kept [the newest]"
    )
    add_task_flag(parser)
    flags = parser.parse(argv)
    out = output_file("--out", flags.out)
    share_the_gpu()
    from ifactor_jax.policy import export_policy, load_policy

    policy = load_policy(flags.logdir, flags.checkpoint, flags.named_task)
    exported = export_policy(policy)
    with writing(out), replacing(out) as file:
        file.write(exported.serialize())
    state, *seen = (x.str_short() for x in exported.in_avals)
    print(f"{out} takes a state {state}, at first zeros, and an observation {', '.join(seen)}.")
    action, limits = exported.out_avals[-1].str_short(), policy._forms.actions.describe()
    print(f"It gives the next state, and an action {action} in {limits}.")
    if policy._forms.needs_float64:
        print("Call it under `jax.enable_x64()`: float32 would lose the changes of a sensor.")


if __name__ == "__main__":
    run_command(main)
