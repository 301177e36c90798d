"""Training one config under several settings and seeds, and picking up where that stopped."""

import multiprocessing
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sgg.config import find_config, flatten, load_config
from sgg.core import InputError
from sgg.core.errors import printable
from sgg.core.files import write_json
from sgg.engine.run_folder import RunFolder
from sgg.engine.runner import TRANSIENT_KEYS
from sgg.engine.scene_graph_experiment import SceneGraphExperiment
from sgg.evaluation.runs import METRICS_FILE
from sgg.formats.json_text import read_json
from sgg.modeling import CRITERIA
from sgg.modeling.heads import RELATION_HEADS

RECORD_FILE = "sweep_settings.json"
# Runs that differ only in these share one trained model.
SCORING_KEYS = (
    *("DATASETS.TEST", "TEST.LOGIT_ADJUSTMENT", "TEST.PRIOR_CAP", "TEST.TDE_WEIGHT"),
    *("TEST.RELATEDNESS_POWER", "TEST.TRIPLETS_PER_IMAGE", "TEST.PROTOCOL", "TEST.PER_PAIR"),
)


@dataclass
class Job:
    """One setting with one seed."""

    config_file: str
    overrides: dict[str, Any]
    folder: Path
    training: dict[str, Any]  # the whole config, but for the SCORING_KEYS
    scoring: dict[str, Any]
    trained_in: Path  # its own folder, or that of a job with the same `training`

    def is_done(self) -> bool:
        has_report = (self.folder / METRICS_FILE).exists()
        return has_report and _record(self.folder).get("scoring") == self.scoring

    def run(self) -> None:
        model = RunFolder(self.trained_in)
        # Stated in full, or the shared model's own would be recalled.
        overrides = self.overrides | self.scoring | {"OUTPUT_DIR": str(self.folder)}
        write_json(self.folder / RECORD_FILE, {"training": self.training})
        if not model.final.exists() and self.trained_in == self.folder:
            SceneGraphExperiment(self.config_file, overrides, resume=model.overrides.exists()).run()
        else:
            overrides["MODEL.WEIGHTS"] = str(model.final)
            SceneGraphExperiment(self.config_file, overrides, inference=True).run()
        write_json(self.folder / RECORD_FILE, {"training": self.training, "scoring": self.scoring})


def _record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD_FILE
    return read_json(path, dict[str, dict[str, Any]]) if path.exists() else {}


def _changed(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    return next((key for key, value in now.items() if before.get(key, value) != value), None)


def plan(
    config_file: str, rows: Mapping[str, Mapping[str, Any]], seeds: int, out: Path
) -> list[Job]:
    """The jobs in `out`/ROW/seed_N, for each row's overrides. Every config is checked first."""
    folders = (record.parent for record in sorted(out.glob(f"*/seed_*/{RECORD_FILE}")))
    models = {f: _record(f).get("training", {}) for f in folders if RunFolder(f).overrides.exists()}
    jobs = []
    for name, own in rows.items():
        if not name or name[0] == "." or {*name} & {*"/\\"} or printable(name) != name:
            raise InputError(f"{name!r} cannot name a setting, because it cannot name a folder")
        for reserved in {"SEED", "OUTPUT_DIR"} & own.keys():
            raise InputError(f"{name}: a sweep sets {reserved} itself; use --seeds and --out")
        cfg = load_config(find_config(config_file), own)
        _ = RELATION_HEADS[cfg.MODEL.RELATION.ALGORITHM], CRITERIA[cfg.MODEL.CRITERION.NAME]
        if not cfg.DATASETS.TEST:
            raise InputError(f"{config_file}: set DATASETS.TEST, which the runs are scored on")
        settings = {key: x for key, x in flatten(cfg).items() if key not in TRANSIENT_KEYS}
        scoring = {key: settings.pop(key) for key in SCORING_KEYS}
        for seed in range(seeds):
            folder, training = out / name / f"seed_{seed}", settings | {"SEED": seed}
            before = _record(folder).get("training", {})
            if not before and any(folder.glob("[!.]*")):
                raise InputError(f"{folder}: holds files of no sweep; choose another --out")
            has_results = folder in models or (folder / METRICS_FILE).exists()
            if has_results and (key := _changed(before, training)):
                raise InputError(
                    f"{folder}: was trained with {key} {before[key]}, not {training[key]}; "
                    "give the setting another name, or choose another --out"
                )
            alike = (other for other, its in models.items() if not _changed(its, training))
            trained_in = folder if folder in models else next(alike, folder)
            models[trained_in] = training
            jobs.append(
                Job(config_file, {**own, "SEED": seed}, folder, training, scoring, trained_in)
            )
    return jobs


def run_jobs(
    jobs: list[Job], at_once: int, prepare: Callable[[], None]
) -> Iterator[tuple[Path, str | None]]:
    """Each job's folder as it ends, with the cause if it failed.

    Several `at_once` run in processes of their own, which call `prepare` first.
    """
    chains: dict[Path, list[Job]] = defaultdict(list)  # a model is trained before it is shared
    for job in sorted(jobs, key=lambda job: (job.overrides["SEED"], job.trained_in != job.folder)):
        chains[job.trained_in].append(job)
    if (processes := min(at_once, len(chains))) <= 1:
        for chain in chains.values():
            yield from _run_chain(chain)
        return
    start = prepare, max(1, torch.get_num_threads() // processes)
    pool = ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), _start_worker, start
    )
    try:
        for done in as_completed([pool.submit(_run_chain, chain) for chain in chains.values()]):
            yield from done.result()
    except BrokenExecutor as error:
        raise InputError(
            "a run was killed, perhaps for lack of memory; try fewer --jobs"
        ) from error
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _run_chain(chain: list[Job]) -> list[tuple[Path, str | None]]:
    results: list[tuple[Path, str | None]] = []
    for job in chain:
        try:
            with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(nowhere):
                job.run()  # its folder has the log
            results.append((job.folder, None))
        except InputError as error:
            results.append((job.folder, str(error)))
    return results


def _start_worker(prepare: Callable[[], None], threads: int) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)  # or a killed sweep would keep its folders locked

    threading.Thread(target=end_with_parent, daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # loaders start as in any other run
    torch.set_num_threads(threads)
    prepare()
