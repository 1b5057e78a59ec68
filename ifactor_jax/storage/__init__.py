"""The run folder: its config, checkpoints, replay files and logs, and their migrations.

The names that are gathered here need no JAX.
"""

from .config_files import is_toml, read_settings, read_table, study_of, write_config
from .progress import Episode, Progress, Scores
from .run_folder import RunFolder
from .writer import Writer
