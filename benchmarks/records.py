"""Ranking and reporting large sweeps, from synthetic records in a local home."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, Settings, interleaved
from geombench.api.leaderboard import leaderboard
from geombench.core.home import Home
from tests.support.records import SyntheticSweep, row

MODELS, FOLDS, SEEDS, EPOCHS = 10, 5, 3, 30


def store_sweep(folder: str, trials: int) -> SyntheticSweep:
    """A sweep at SBU's size with that many trials in all, finals included."""
    accuracies = {f"model-{place}": 0.96 - 0.02 * place for place in range(MODELS)}
    budget = trials // (MODELS * FOLDS) - SEEDS
    rows = map(row, accuracies)
    return SyntheticSweep(Home(folder), rows, trials=budget, epochs=EPOCHS).run(accuracies)


def ranking(settings: Settings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        store_sweep(folder, 10_000)
        (seconds,) = interleaved(settings, lambda: leaderboard(home=folder))
    yield Row("Rank 10,000 trials", seconds, unit="s")


def html_report(settings: Settings) -> Iterator[Row]:
    from geombench.api.report import report

    with tempfile.TemporaryDirectory() as folder:
        store_sweep(folder, 5_000)
        (seconds,) = interleaved(settings, lambda: report(home=folder, output=Path(folder)))
    yield Row("Report of 5,000 trials", seconds, unit="s")


def offline_runs(settings: Settings) -> Iterator[Row]:
    from geombench.reporting.live import LivePublisher

    with tempfile.TemporaryDirectory() as folder:
        sweep, started = store_sweep(folder, 200), time.perf_counter()
        with LivePublisher(sweep.home, sweep.definition) as publisher:
            publication = publisher.finish()
        seconds = time.perf_counter() - started
    assert publication.problem is None, publication.summary
    yield Row("Write one offline W&B run, of 200", 1000 * seconds / publication.sent)


LONG = {"ranking": ranking, "report": html_report, "offline-runs": offline_runs}
