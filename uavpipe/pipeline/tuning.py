"""`uavpipe tune`: a genetic search whose trials run on the cluster.

A generation is bred from the whole of those before it, so neither the workers nor the order in which trials end has a
say. A search that was stopped breeds the same trials again, and finds the finished ones in the cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from dask.system import cpu_count
from distributed.system import MEMORY_LIMIT

from uavpipe.detect.devices import choose_cards
from uavpipe.errors import InputError, PhotoError
from uavpipe.flight.photo import Skipped
from uavpipe.pipeline.cache import Cache
from uavpipe.pipeline.cluster import Cluster
from uavpipe.pipeline.dispatch import dispatch
from uavpipe.pipeline.outcome import Outcome
from uavpipe.pipeline.progress import progress_bar
from uavpipe.pipeline.resuming import install, model_files, photos_digest, training_key
from uavpipe.pipeline.trial import run_trial
from uavpipe.publish.tables import write_csv
from uavpipe.settings import DetectorSettings, settle
from uavpipe.settings.config import FORMAT_VERSION, VERSION_KEY
from uavpipe.settings.training import TrainSettings
from uavpipe.settings.tuning import TuneSettings
from uavpipe.storage import claiming, drafting
from uavpipe.train.datasets import read_dataset
from uavpipe.train.search import WEIGHTS, Child, Trial, Values, breed
from uavpipe.wording import counted

TRIAL_BYTES = 3 * 2**30  # allowed for each trial on a CPU, in sizing a local cluster
# With keep_better, every trial that did harm would score as the starting model does.
IN_TRIALS = {"int8": False, "keep_better": False}


@dataclass(frozen=True, kw_only=True)
class Tuning(Outcome):
    config: Path
    best: Values
    fitness: float
    trials: pd.DataFrame


def tune_training(data: str | Path, *, config: str | Path | None = None, **options: Any) -> Tuning:
    """Search for the training options that suit a DATA.yaml. Options are those of TuneSettings."""
    settings = settle(TuneSettings, config, options)
    search = _Search(Path(data), settings)
    with (
        Cluster(_cluster_settings(settings)) as cluster,
        claiming(settings.out),
        progress_bar("Tuning", settings.trials, "trials") as advance,
    ):
        while (left := settings.trials - len(search.trials)) > 0:
            search.run_generation(min(left, settings.population), cluster, advance)
    trials = search.trials
    if (number := _best(trials)) is None:
        raise InputError(f"{settings.out / 'trials.csv'}: every trial diverged; lower --learning-rate")
    best, path = trials[number], settings.out / "best.yaml"
    values = ", ".join(f"{name} {value:g}" for name, value in best.child.values.items() if value is not None)
    return Tuning(
        headline=f"Trial {number + 1} of {len(trials):,} is the fittest on the validation photos: {best.fitness:.3f}, "
        f"against {trials[0].fitness:.3f} for the starting options.\n"
        f"  mAP50 {best.figures['map50']:.3f}, F1 {best.figures['f1']:.3f}\n  {values}",
        skipped=list(dict.fromkeys(search.skipped)),
        notes=search.notes + _remarks(trials, best, search.reused),
        files=f"Train with --config {path}. Every trial is in {settings.out / 'trials.csv'}.",
        config=path,
        best=best.child.values,
        fitness=best.fitness,
        trials=_table(dict(enumerate(trials)), settings.population),
    )


class _Search:
    def __init__(self, data: Path, settings: TuneSettings) -> None:
        dataset = read_dataset(data)
        splits = [dataset.read(name) for name in ("train", "val") if name == "train" or name in dataset.sources]
        self.trials: list[Trial] = []
        self.skipped = [photo for split in splits for photo in split.skipped]
        self.notes = [note for split in splits for note in split.notes]
        self.reused = 0
        self._data, self._settings, self._cache = data.absolute(), settings, Cache(settings.out / "cache")
        self._photos = photos_digest([split.examples for split in splits], dataset.classes)
        files = model_files(settings)
        self._shared = [self._data, *files.values()]
        self._given = {name: value for name, value in settings.training.items() if name != "device"}
        self._given |= {name: str(path) for name, path in files.items()}
        self._start: Values = {gene.name: getattr(settings, gene.name) for gene in settings.genes}
        self._identity = f"{self._key(self._start)} {settings.genes} {settings.population}"

    def run_generation(self, count: int, cluster: Cluster, advance: Callable[[str], None]) -> None:
        """The table and the best config are written again as each trial ends."""
        first, done = len(self.trials), dict(enumerate(self.trials))
        children = breed(self._settings.genes, self._start, self.trials, count, self._settings.seed)
        keys, waiting = [(self._key(child.values),) for child in children], []
        for place, child in enumerate(children):
            if (stored := self._cache.get("trial", keys[place])) is None:
                waiting.append(place)
            else:
                done[first + place] = Trial(child, {name: float(figure) for name, figure in stored.items()})
                self.reused += 1
                advance("")
        cluster.shared = self._shared
        task = partial(run_trial, data=self._data, cpu_threads=_threads(self._settings))
        for index, result in dispatch(cluster, task, [self._options(children[p]) for p in waiting], training=True):
            place = waiting[index]
            if isinstance(result, PhotoError):
                raise InputError(f"trial {first + place + 1} lost its worker twice; lower --batch or --workers")
            self._cache.put("trial", keys[place], {name: np.array(value) for name, value in result["figures"].items()})
            done[first + place] = Trial(children[place], result["figures"])
            self.skipped += [Skipped(*photo) for photo in result["skipped"]]
            self._write(done)
            advance(f"best {max(trial.fitness for trial in done.values()):.3f}")
        self.trials = [done[number] for number in range(first + count)]
        if len(self.trials) == self._settings.trials:
            self._write(done)

    def _options(self, child: Child) -> dict[str, Any]:
        return self._given | child.values | IN_TRIALS

    def _key(self, values: Values) -> str:
        settings = TrainSettings.model_validate(self._options(Child(values, None)) | {"out": ""})
        return training_key(self._photos, settings)

    def _write(self, done: dict[int, Trial]) -> None:
        out, numbers = self._settings.out, sorted(done)
        with drafting(out) as drafts:
            write_csv(drafts / "trials.csv", _table(done, self._settings.population))
            if (place := _best([done[number] for number in numbers])) is not None:
                (drafts / "best.yaml").write_text(_config(self._given, numbers[place], done[numbers[place]]))
            self.notes += install(drafts, ("trials.csv", "best.yaml"), out, self._cache, self._identity)


def _best(trials: Sequence[Trial]) -> int | None:
    """The place of the first of the fittest. None if all diverged."""
    finished = [place for place, trial in enumerate(trials) if trial.figures]
    return max(finished, key=lambda place: trials[place].fitness, default=None)


def _config(given: dict[str, Any], number: int, trial: Trial) -> str:
    options = {VERSION_KEY: FORMAT_VERSION} | given | trial.child.values
    options = {name: value for name, value in options.items() if value is not None}
    return (
        f"# Trial {number + 1} of `uavpipe tune`, with fitness {trial.fitness:.4f}.\n"
        "#   uavpipe train DATA.yaml --config best.yaml --out DIR\n" + yaml.safe_dump(options, sort_keys=False)
    )


def _table(trials: dict[int, Trial], population: int) -> pd.DataFrame:
    rows = [
        {"trial": number + 1, "generation": number // population + 1}
        | {"parent": None if trial.child.parent is None else trial.child.parent + 1}
        | {"status": "ok" if trial.figures else "diverged", "fitness": trial.fitness}
        | {name: trial.figures.get(name) for name in WEIGHTS}
        | trial.child.values
        for number, trial in sorted(trials.items())
    ]
    return pd.DataFrame(rows).astype({"parent": "Int64"})


def _remarks(trials: Sequence[Trial], best: Trial, reused: int) -> list[str]:
    remarks = [f"Took {counted(reused, 'trial')} from an earlier run."] if reused else []
    if diverged := sum(not trial.figures for trial in trials):
        remarks.append(f"{counted(diverged, 'trial')} diverged, and scored 0.")
    if not best.fitness:
        return [*remarks, "No trial found any fruit, so none is better than another; raise --epochs."]
    return [*remarks, "The best of many trials is partly luck: train with it, and evaluate on other photos."]


def _threads(settings: TuneSettings) -> int:
    """Whatever the number of workers, since sums over another number of threads round differently."""
    return settings.threads or (1 if settings.scheduler else max(1, cpu_count() // settings.population))


def _cluster_settings(settings: TuneSettings) -> DetectorSettings:
    workers = settings.workers
    if not (workers or settings.scheduler or choose_cards(settings.device)):
        room = cpu_count() // _threads(settings), MEMORY_LIMIT // TRIAL_BYTES
        workers = max(1, min(settings.population, settings.trials, *room))
    options = {"device": settings.device, "workers": workers, "scheduler": settings.scheduler}
    return settle(DetectorSettings, None, options)
