"""Time loading a generated VG150 of the real size, and converting annotation JSON of 1 GB."""

import argparse
import io
import json
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from tools.benchmark.measure import run_python, run_sgg
from tools.benchmark.synthetic import HEIGHT, WIDTH

IMAGES, BOXES, RELATIONS = 108_073, 1_145_398, 622_705
# Training and test images that have relations, and images that have none.
TRAINING, TESTING = 62_723, 26_446


def write_vg150(folder: Path) -> None:
    import h5py

    random = np.random.default_rng(0)
    related = random.permutation(IMAGES) < TRAINING + TESTING
    box_counts = 2 + random.multinomial(BOXES - 2 * IMAGES, np.full(IMAGES, 1 / IMAGES))
    counts = related + random.multinomial(RELATIONS - related.sum(), related / related.sum())
    subjects = random.integers(box_counts.repeat(counts))
    ends = np.column_stack([subjects, (subjects + 1) % box_counts.repeat(counts)])
    with h5py.File(folder / "VG-SGG.h5", "w") as file:
        for kind, rows in ("box", box_counts), ("rel", counts):
            file[f"img_to_first_{kind}"] = np.where(rows, rows.cumsum() - rows, -1)
            file[f"img_to_last_{kind}"] = np.where(rows, rows.cumsum() - 1, -1)
        file["split"] = 2 * (related.cumsum() > TRAINING)
        file["boxes_1024"] = random.integers(100, 600, (BOXES, 4), dtype=np.int32)
        file["labels"] = random.integers(1, 151, (BOXES, 1))
        file["attributes"] = random.integers(1, 201, (BOXES, 10)) * (np.arange(10) < 1)
        file["relationships"] = ends + (box_counts.cumsum() - box_counts).repeat(counts)[:, None]
        file["predicates"] = random.integers(1, 51, (RELATIONS, 1))
    sizes = {"label": 150, "predicate": 50, "attribute": 200}
    names = {f"idx_to_{k}": {i + 1: f"{k}{i}" for i in range(n)} for k, n in sizes.items()}
    (folder / "VG-SGG-dicts.json").write_text(json.dumps(names))
    ids = range(1, IMAGES + 5)
    entries = [{"image_id": number, "width": WIDTH, "height": HEIGHT} for number in ids]
    (folder / "image_data.json").write_text(json.dumps(entries))
    photo = io.BytesIO()
    Image.new("RGB", (WIDTH, HEIGHT)).save(photo, "JPEG")
    (folder / "VG_100K").mkdir()
    for number in ids:
        (folder / f"VG_100K/{number}.jpg").write_bytes(photo.getvalue())


def write_raw_genome(path: Path, size: int) -> None:
    """Visual Genome's `scene_graphs.json`, with its 35 objects and 21 relations an image."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        number = 0
        while file.tell() < size:
            objects = [
                {"object_id": row, "x": x, "y": y, "w": w, "h": h, "names": [f"thing {x * y}"]}
                | {"synsets": ["thing.n.01"], "attributes": ["green"] * (row % 2)}
                for row, (x, y, w, h) in enumerate(random.integers(1, 300, (35, 4)).tolist())
            ]
            relations = [
                {"subject_id": s, "object_id": o, "predicate": f"ON {p}", "synsets": ["on.r.01"]}
                for s, o, p in random.integers(35, size=(21, 3)).tolist()
            ]
            entry = {"image_id": number, "objects": objects, "relationships": relations}
            file.write(("," if number else "[") + json.dumps(entry))
            number += 1
        file.write("]")


def private_megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1024


def load_for_training(folder: Path) -> None:
    """Everything between a config and the first batch, and then a pass by forked workers."""
    from torch.utils.data import DataLoader

    from sgg.config import find_config, load_config
    from sgg.data.datasets import training_set
    from sgg.modeling.priors import Priors

    cfg = load_config(find_config("sgg_res101_joint.yaml"), {"DATASETS.TRAIN": str(folder)})
    started = time.perf_counter()
    graphs, _ = training_set(cfg, folder)
    Priors.count(graphs)
    print(f"{graphs.census()}: ready in {time.perf_counter() - started:.1f} s")
    if Path("/proc/self/smaps_rollup").exists():
        sizes = DataLoader(
            graphs,  # type: ignore[arg-type, var-annotated]
            batch_size=8,
            num_workers=2,
            collate_fn=lambda _: private_megabytes(os.getpid()),
        )
        print(f"a worker that reads its share of every graph holds {max(sizes):.0f} MB of its own")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json-megabytes", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--load", type=Path, help="only load this VG150 folder")
    options = parser.parse_args()
    if options.load:
        load_for_training(options.load)
        return
    with TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        script = f"from tools.benchmark.data import *; write_vg150(Path({name!r}))"
        run_python("-c", script)
        run = run_python("-m", "tools.benchmark.data", "--load", folder)
        print(f"{run.output}peak memory, torch and Detectron2 included: {run.megabytes:.0f} MB")
    for megabytes in options.json_megabytes:
        with TemporaryDirectory() as name:
            source = Path(name, "scene_graphs.json")
            write_raw_genome(source, megabytes * 2**20)
            for out in ("out.jsonl", "coco.json", "back.jsonl"):
                size = source.stat().st_size / 2**20
                run = run_sgg("convert", source, "--out", Path(name, out))
                print(
                    f"convert {source.name} ({size:,.0f} MB) to {out}: {run.seconds:.0f} s, "
                    f"{run.megabytes:,.0f} MB, {run.megabytes / size:.1f} times its size"
                )
                source = Path(name, out) if out == "coco.json" else source


if __name__ == "__main__":
    main()
