"""The formats that the package knows. Of two that fit a file, the later one reads it."""

from sgg.formats import (
    coco,
    coco_writer,
    gqa,
    jsonl,
    psg,
    sgdet_annotate,
    vcoco,
    vg150,
    vg150_writer,
    visual_genome,
    vrd,
)
from sgg.formats.format import FORMATS, Format

FORMATS["jsonl"] = Format(
    jsonl.read,
    title="the scene-graph file",
    keys=("image", "objects", "label", "box", "relations", "subject", "predicate", "object"),
    recognises=jsonl.recognises,
    suffixes=(".jsonl", ".ndjson"),
    write=jsonl.write,
)
FORMATS["vg150"] = Format(
    vg150.read,
    title="VG150",
    keys=("img_to_first_box",),
    suffixes=(".h5",),
    companions=("image_data.json", "*-dicts*.json", "imdb_*.h5"),
    write=vg150_writer.write,
)
FORMATS["visual-genome"] = Format(
    visual_genome.read,
    title="raw Visual Genome",
    keys=("image_id", "relationships", "predicate", "object_id", "x", "y", "w", "h"),
    recognises=visual_genome.recognises,
    companions=("image_data.json",),
)
FORMATS["vrd"] = Format(
    vrd.read,
    title="VRD",
    keys=("subject", "predicate", "object", "category", "bbox"),
    recognises=vrd.recognises,
    companions=("objects.json", "predicates.json", "*_image_metadata.json"),
)
FORMATS["gqa"] = Format(
    gqa.read,
    title="GQA",
    keys=("width", "height", "objects", "name", "x", "y", "w", "h", "relations"),
    recognises=gqa.recognises,
)
FORMATS["psg"] = Format(psg.read, title="PSG", keys=("data", "predicate_classes"))
FORMATS["v-coco"] = Format(
    vcoco.read, title="V-COCO", keys=("annotations", "classes", "action_to_object")
)
FORMATS["coco"] = Format(
    coco.read,
    title="COCO",
    keys=("images", "annotations", "categories"),
    companions=("rel.json",),
    write=coco_writer.write,
)
FORMATS["sgdet-annotate"] = Format(
    sgdet_annotate.read,
    title="SGDET-Annotate",
    keys=("image-name", "boxes_1024"),
    per_image=True,
    companions=sgdet_annotate.MAPS,
    vocabulary=sgdet_annotate.vocabulary,
)
