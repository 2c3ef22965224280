"""The peer for sweeps: Tune, OptunaSearch and WandbLoggerCallback as their manuals show them.

Run as `python -m benchmarks.stock_tune HOME MODEL TRIALS`. It trains through geombench's own
trial, so that only the machinery around it differs, and reuses actors, which is its faster setting.
"""

import os
import sys
import tempfile

from ray import tune
from ray.air.integrations.wandb import WandbLoggerCallback
from ray.tune.search.optuna import OptunaSearch

import geombench
from geombench.distributed.runtime import connect


def main(home: str, model: str, trials: str) -> None:
    def train(config: dict[str, float]) -> None:
        summary = geombench.run_trial(model, "demo", params=config | {"epochs": 1}, home=home)
        tune.report({"accuracy": summary.validation_accuracy})

    os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    with connect(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tune.Tuner(
            train,
            param_space={"lr": tune.loguniform(1e-4, 0.1), "width": tune.choice([4, 8, 16])},
            tune_config=tune.TuneConfig(
                search_alg=OptunaSearch(points_to_evaluate=[{"lr": 0.02, "width": 8}], seed=0),
                metric="accuracy",
                mode="max",
                num_samples=int(trials),
                max_concurrent_trials=os.cpu_count(),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=folder, verbose=0, callbacks=[WandbLoggerCallback(project="peer")]
            ),
        ).fit()


if __name__ == "__main__":
    main(*sys.argv[1:])
