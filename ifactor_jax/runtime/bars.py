"""Progress bars that stay short in a log file."""

import sys

from tqdm import tqdm


def progress_bar(total: int, initial: int, unit: str, shown: bool = True) -> tqdm:
    return tqdm(
        total=total,
        initial=initial,
        unit=unit,
        smoothing=0.05,
        dynamic_ncols=True,
        mininterval=0.5 if sys.stderr.isatty() else 30,
        maxinterval=60,
        disable=not shown,
    )
