"""Compare runs: learning curves, final returns and MI curves, by task, distractor and agent."""

from pathlib import Path

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.errors import InputError


def main(argv: Argv = None) -> None:
    parser = Parser("report", __doc__)
    parser.usage = "report RUN... [--out DIR] [--published[=CSV]]"
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help="or a folder of runs")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/report"), metavar="DIR", help="[runs/report]"
    )
    parser.add_argument(
        "--published",
        nargs="?",
        const="",
        metavar="CSV",
        help="also show other agents' published returns: those that we ship, or this file's",
    )
    flags = parser.parse(argv)
    if flags.published and Path(flags.published).expanduser().is_dir():
        parser.error(
            f"--published took the folder {flags.published} for a CSV. Put the runs first."
        )
    if not flags.runs:
        parser.error("Name a run, or a folder of runs.")
    from ifactor_jax.comparison.groups import find_runs, group_runs
    from ifactor_jax.comparison.published import SHIPPED
    from ifactor_jax.comparison.report import write_report

    scores = None if flags.published is None else Path(flags.published or SHIPPED).expanduser()
    groups = group_runs(find_runs(flags.runs))
    try:
        print(write_report(groups, flags.out.expanduser(), scores))
    except OSError as error:
        raise InputError(f"Cannot write the report to {flags.out}: {error}") from error
    print(f"\nThe figures, tables and CSV files are in {flags.out}")


if __name__ == "__main__":
    run_command(main)
