"""Write a run's policy as one file that JAX alone can load, with `jax.export.deserialize`.

Its function is act(state, observation) -> (state, action). An episode's first state is zeros.
"""

from pathlib import Path

from ifactor_jax.cli import Argv, Parser, run_command, share_the_gpu
from ifactor_jax.common.files import output_file, replacing, writing


def main(argv: Argv = None) -> None:
    parser = Parser("export", __doc__)
    parser.add_stored_run()
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="what to write")
    parser.add_argument(
        "--checkpoint", type=int, metavar="N", help="one that was kept [the newest]"
    )
    flags = parser.parse(argv)
    out = output_file("--out", flags.out)
    share_the_gpu()
    from ifactor_jax.policy import export_policy, load_policy

    exported = export_policy(load_policy(flags.logdir, flags.checkpoint))
    with writing(out), replacing(out) as file:
        file.write(exported.serialize())
    state, *seen = (x.str_short() for x in exported.in_avals)
    print(f"{out} takes a state {state}, at first zeros, and an observation {', '.join(seen)}.")
    print(f"It gives the next state, and an action {exported.out_avals[-1].str_short()}.")


if __name__ == "__main__":
    run_command(main)
