"""What the commands share. The names that are gathered here need no JAX."""

from .allocator import keep_freed_memory, share_the_gpu
from .parser import (
    Argv,
    Parser,
    add_setting,
    add_task_flag,
    given_seeds,
    given_settings,
    run_command,
)
from .training import (
    add_run_flags,
    file_and_flags,
    parse_training,
    plan_runs,
    run_training,
    tell_scores,
    train_and_tell,
)
