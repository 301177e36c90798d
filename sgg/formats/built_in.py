"""The formats that the package knows. Of two that fit a file, the later one reads it."""

from sgg.formats import (
    coco,
    coco_results,
    coco_writer,
    gqa,
    interactions,
    jsonl,
    label_studio,
    label_studio_writer,
    open_images_csv,
    psg,
    pysgg,
    sg_benchmark,
    sgdet_annotate,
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
    shape="JSON Lines, with one image on each line",
    recognises=jsonl.recognises,
    suffixes=(".jsonl", ".ndjson"),
    write=jsonl.write,
)
FORMATS["vg150"] = Format(
    vg150.read,
    title="VG150",
    keys=("img_to_first_box",),
    inner_keys=("boxes_1024", "labels", "relationships", "predicates", "split"),
    shape="an HDF5 file",
    suffixes=(".h5",),
    companions=("image_data.json", "*-dicts*.json", "imdb_*.h5"),
    find_companions=vg150.dictionary_files,
    write=vg150_writer.write,
)
FORMATS["visual-genome"] = Format(
    visual_genome.read,
    title="raw Visual Genome",
    keys=("image_id", "relationships", "predicate", "object_id", "x", "y", "w", "h"),
    shape="a list of images, with x and y the top left corner",
    recognises=visual_genome.recognises,
    companions=("image_data.json",),
)
FORMATS["vrd"] = Format(
    vrd.read,
    title="VRD",
    keys=("subject", "predicate", "object", "category", "bbox"),
    shape="an object that gives each photo's name a list of triplets",
    recognises=vrd.recognises,
    companions=("objects.json", "predicates.json", "*_image_metadata.json"),
)
FORMATS["gqa"] = Format(
    gqa.read,
    title="GQA",
    keys=("width", "height", "objects", "name", "x", "y", "w", "h", "relations"),
    shape="an object of images by id",
    recognises=gqa.recognises,
)
FORMATS["psg"] = Format(psg.read, title="PSG", keys=("data", "predicate_classes"))
FORMATS["v-coco"] = Format(
    interactions.read_vcoco, title="V-COCO", keys=("annotations", "classes", "action_to_object")
)
FORMATS["hico-det"] = Format(
    interactions.read_hico,
    title="HICO-DET",
    keys=("annotation", "filenames", "verbs"),
    inner_keys=("objects", "size", "boxes_h", "boxes_o", "verb", "object"),
)
FORMATS["open-images"] = Format(
    open_images_csv.read,
    title="Open Images",
    keys=open_images_csv.COLUMNS,
    shape="a CSV file whose first line is its heading",
    recognises=open_images_csv.recognises,
    suffixes=(".csv",),
    companions=("*class*.csv", "*attribute*.csv"),
)
FORMATS["pysgg"] = Format(
    pysgg.read,
    title="PySGG's Open Images",
    keys=("img_fn", "det_labels"),
    inner_keys=("img_size", "bbox", "rel"),
    shape="a list of images",
    recognises=pysgg.recognises,
    companions=(pysgg.CATEGORIES,),
)
FORMATS["scene-graph-benchmark"] = Format(
    sg_benchmark.read,
    title="Scene-Graph-Benchmark's output",
    keys=sg_benchmark.KEYS,
    shape="an object of images by position",
    recognises=sg_benchmark.recognises,
    companions=(sg_benchmark.DATA_INFO,),
)
FORMATS["label-studio"] = Format(
    label_studio.read,
    title="Label Studio",
    keys=("data", "annotations", "result"),
    inner_keys=("id", "image", "rectanglelabels", "original_width", "original_height"),
    shape="the export named JSON, not JSON-MIN",
    recognises=label_studio.recognises,
    write=label_studio_writer.write,
    instructions=label_studio_writer.instructions,
)
FORMATS["coco-results"] = Format(
    coco_results.read,
    title="COCO's results list",
    keys=("image_id", "category_id", "bbox"),
    shape="a list of detections",
    recognises=coco_results.recognises,
    suffixes=(),  # it lies beside its annotations, which stay the folder's set
    find_companions=coco_results.annotation_files,
)
FORMATS["coco"] = Format(
    coco.read,
    title="COCO",
    keys=("images", "annotations", "categories"),
    inner_keys=("file_name", "image_id", "category_id", "bbox"),
    companions=("rel.json",),
    write=coco_writer.write,
)
FORMATS["sgdet-annotate"] = Format(
    sgdet_annotate.read,
    title="SGDET-Annotate",
    keys=("image-name", "boxes_1024"),
    inner_keys=("labels", "relationships", "predicates"),
    shape="a file for each image",
    per_image=True,
    companions=sgdet_annotate.MAPS,
    vocabulary=sgdet_annotate.vocabulary,
)
