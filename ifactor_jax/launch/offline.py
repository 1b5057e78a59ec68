"""Training a world model on a dataset."""

import contextlib
import time
from typing import Any

from ..common.console import say
from ..common.optimisation import parameter_count
from ..config import Config, override
from ..data.check import NO_REWARD
from ..devices.compilation_cache import enable_compilation_cache
from ..devices.memory import check_sizes
from ..devices.placement import place
from ..method import agent_with_model
from ..storage import Progress, RunFolder, Writer, checkpoints
from ..training.drivers.dataset import DatasetDriver, sources
from ..training.loop import Loop
from .offline_data import OfflineData
from .restore import Restored
from .startup import introduce, open_run

_VECTOR_UPDATES = 2000


def with_usual_budget(config: Config, data: OfflineData, folder: RunFolder) -> Config:
    """Vectors take fewer updates than frames or a policy do. A run that has begun loses none."""
    if "image" in data.whole.steps.observation or config.offline.learn_policy:
        return config
    begun = folder.required_config().offline.updates if folder.has_checkpoint() else 0
    budget = min(config.offline.updates, max(_VECTOR_UPDATES, begun))
    return override(config, {"offline.updates": budget})


def train_offline(config: Config, data: OfflineData, folder: RunFolder) -> dict[str, Any]:
    """Trains to `offline.updates`, from the folder's checkpoint if any. Returns result.json."""
    started = time.monotonic()
    budget, spec = config.offline.updates, data.record.spec(config)
    placement = place(config, folder=folder)
    enable_compilation_cache()
    agent = agent_with_model(config, spec)
    subject = f"{len(data.training):,} recorded steps for {budget:,} updates"
    introduce(config, agent, spec, subject, placement)
    check_sizes(config, agent, spec)
    folder.check_has_weights()
    start = Restored(Progress([]), checkpoints.load(folder, agent)).checkpoint(agent, config)
    done = int(start.state.updates)
    placement = placement.resuming(done)
    if (scale := data.record.units.reward_scale) != 1:
        say("rewards", f"divided by {scale:g}, the largest in size")
    if not data.record.has_reward:
        say("rewards", NO_REWARD)
    say("parameters", f"{parameter_count(start.state.agent.world):,}")
    say("run folder", f"{folder.path} (resuming at {done:,} updates)" if done else str(folder.path))
    if done >= budget and (result := folder.stored_result()):
        say("", "This run has reached its budget. A larger --updates extends it.")
        return result
    with contextlib.ExitStack() as stack, Writer() as writer:
        run = open_run(config, folder, agent, None, start, placement, writer, stack, started)
        data.record.write(folder)
        if done < budget:
            folder.latents.unlink(missing_ok=True)
            feed = sources(data.training, config, done, placement.scan_length)
            stack.callback(feed.close)
            driver = DatasetDriver(data.training, feed, placement.train_step(config, spec))
            Loop([run], driver, writer).run()
        else:
            run.finish()
    return run.result()
