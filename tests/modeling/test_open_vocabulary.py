import numpy as np
import pytest
import torch
import transformers
from helpers import random_boxes
from PIL import Image
from tiny_hub import write_detector, write_grounding_dino, write_omdet, write_owl
from torchvision.ops import box_convert, nms

from sgg.core import InputError
from sgg.core.boxes import pairwise_iou
from sgg.modeling import Batch, Sample
from sgg.modeling.detectors.open_vocabulary import OpenVocabularyDetector, parse_synonyms
from sgg.modeling.detectors.rescoring import Rescorer, Shortlist, survivors
from sgg.modeling.detectors.zero_shot import Proposals, load_zero_shot

NAMES = ["cat", "dog", "mat", "teapot"]
FAMILIES = "OwlViT", "Owlv2", "GroundingDino", "MMGroundingDino", "OmDetTurbo"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    writers = write_owl, write_owl, write_grounding_dino, write_grounding_dino, write_omdet
    return {x: str(write(folder / x, x)) for x, write in zip(FAMILIES, writers, strict=True)}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def image(width=48, height=48, seed=0):
    return torch.tensor(np.random.default_rng(seed).integers(256, size=(3, height, width))).byte()


def batch(*images, boxes=((2, 2, 20, 20),)):
    truth = torch.tensor(boxes).float(), torch.zeros(len(boxes)).long(), torch.ones(len(boxes))
    none = torch.zeros(0, 3).long()
    return Batch.of([Sample(x.shape[:0:-1], *truth, none, none, x) for x in images])


def detector(folder, names=NAMES, **options):
    built = OpenVocabularyDetector(folder, names, **options).eval()
    built.zero_shot.embed_names()
    return built


def reference(folder, pixels, text):
    """What transformers' own processor and model give."""
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    photo = Image.fromarray(pixels.permute(1, 2, 0).numpy())
    processor = transformers.AutoProcessor.from_pretrained(folder)
    outputs = model(**processor(images=photo, text=text, padding=True, return_tensors="pt"))
    return box_convert(outputs.pred_boxes, "cxcywh", "xyxy"), outputs.logits


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_owl_finds_what_transformers_does(hub, family):
    found = detector(hub[family]).zero_shot([image()])
    boxes, logits = reference(hub[family], image(), [NAMES])
    torch.testing.assert_close(found.boxes, boxes.clamp(0, 1), atol=1e-4, rtol=0)
    torch.testing.assert_close(found.logits[..., 1], logits, atol=1e-3, rtol=0)


def test_boxes_in_a_padded_photo_are_fractions_of_the_photo(hub):
    square = torch.cat([image(48, 24), torch.full((3, 24, 48), 127.5)], dim=1)
    network = detector(hub["OwlViT"]).zero_shot
    expected = (network([square]).boxes * torch.tensor([1, 2, 1, 2])).clamp(max=1)
    torch.testing.assert_close(network([image(48, 24)]).boxes, expected)


@pytest.mark.parametrize("family", FAMILIES[2:4])
def test_grounding_dino_reads_a_long_vocabulary_in_several_captions(hub, family):
    found = detector(hub[family]).zero_shot([image()])
    boxes, logits = reference(hub[family], image(), "cat. dog.")
    torch.testing.assert_close(found.boxes[:, :6], boxes.clamp(0, 1))
    scores = found.logits[0, :, :, 0].sigmoid()
    torch.testing.assert_close(scores[:6, 1], logits[0, :, 5:8].sigmoid().mean(dim=1))
    assert (scores > 1e-5).view(3, 6, 4).all(dim=1).nonzero().tolist() == [
        [0, 0],
        [0, 1],
        [1, 2],
        [2, 3],
    ]


def test_omdet_finds_what_transformers_does(hub):
    found = detector(hub["OmDetTurbo"]).zero_shot([image(48, 30)])
    processor = transformers.AutoProcessor.from_pretrained(hub["OmDetTurbo"])
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(hub["OmDetTurbo"])
    outputs = model(**processor(image(48, 30), NAMES, return_tensors="pt"))
    best = processor.post_process_grounded_object_detection(outputs, [NAMES], 0, 1, [(1, 1)])[0]
    row, label = divmod(found.logits.argmax().item(), len(NAMES))
    assert best["text_labels"][0] == NAMES[label]
    torch.testing.assert_close(best["boxes"][0], found.boxes[0, row])


@pytest.mark.parametrize("family", FAMILIES)
def test_results_do_not_depend_on_the_batch(hub, family):
    model, images = detector(hub[family], detections=8), [image(48, 30), image(20, 48, seed=1)]
    together = model(batch(*images), model.tasks)
    for row, one in enumerate(images):
        for task, alone in model(batch(one), model.tasks).items():
            assert alone.valid.any()
            for name in "boxes", "probabilities", "features", "context":
                first, second = getattr(together[task][row], name), getattr(alone[0], name)
                torch.testing.assert_close(first, second, atol=1e-3, rtol=1e-3)


def test_without_a_rescorer_it_is_nms_on_each_class_best_boxes(hub):
    model = detector(hub["OwlViT"], labelled=True, detections=15, nms_threshold=0.1)
    found, nodes = model.zero_shot([image()]), model(batch(image()), ["sgdet"])["sgdet"]
    expected = []
    for label, logits in enumerate(found.logits[0, :, :, 0].T):
        scores, rows = logits.sigmoid().topk(20)
        expected += [(scores[k].item(), label) for k in nms(found.boxes[0, rows], scores, 0.1)]
    scores, labels = zip(*sorted(expected, reverse=True)[:15], strict=True)
    assert nodes.best_labels()[0][0].tolist() == list(labels)
    assert nodes.best_labels()[1][0].tolist() == pytest.approx(scores)


def test_a_class_scores_the_best_of_its_synonyms(hub):
    synonyms = parse_synonyms(["CAT: mat / teapot", "absent: dog"])
    merged = detector(hub["OwlViT"], ["Cat", "dog"], synonyms=synonyms).encode(batch(image()))[0]
    each = detector(hub["OwlViT"]).encode(batch(image()))[0].logits
    torch.testing.assert_close(merged.logits[:, :, 0], each[:, :, [0, 2, 3]].amax(dim=2))
    torch.testing.assert_close(merged.logits[:, :, 1], each[:, :, 1])


def test_a_given_box_is_read_from_the_proposal_that_covers_it(hub):
    model = detector(hub["OwlViT"])
    boxes = torch.tensor([[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]])
    logits = torch.tensor([[[0, -5, -5, -5], [-5, -5, -1, -5]]]).float()[..., None]
    found = Proposals(boxes, logits, torch.eye(2)[None], torch.zeros(1, 2, 1, 1))
    given = batch(image(), boxes=[[25, 24, 48, 47], [0, 1, 24, 24]])
    nodes = model(given, ["sgcls"], (found, given.sizes))["sgcls"]
    assert nodes.best_labels()[0].tolist() == [[2, 0]]
    torch.testing.assert_close(nodes.features[0], torch.eye(2).flip(0), atol=0.01, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_survivors_are_those_of_torchvision(seed):
    random = np.random.default_rng(seed)
    boxes, logits = torch.tensor(random_boxes(random, 30)), torch.tensor(random.normal(size=30))
    kept = survivors(boxes.double(), logits, 0.2)
    assert kept.nonzero()[:, 0].tolist() == sorted(nms(boxes.double(), logits, 0.2).tolist())
    assert not kept.all() and pairwise_iou(boxes[kept], boxes[kept]).triu(1).max() <= 0.2


def test_the_rescorer_treats_all_classes_and_both_sides_alike():
    torch.manual_seed(0)
    rescorer = Rescorer(token_dim=4, name_dim=2, wordings=1).eval()
    rescorer.correction[-1].weight.normal_()
    boxes = torch.tensor(random_boxes(np.random.default_rng(0), 30))[None].float() / 200
    found = Proposals(boxes, torch.randn(1, 30, 3, 1), boxes, boxes)
    mirror = torch.stack([1 - boxes[..., 2], boxes[..., 1], 1 - boxes[..., 0], boxes[..., 3]], -1)
    other = found._replace(boxes=mirror, logits=found.logits.flip(2))
    first, second = (rescorer(Shortlist.of(x), torch.zeros(64)) for x in (found, other))
    torch.testing.assert_close(first, second.flip(1), atol=1e-4, rtol=0)


def test_stored_weights_leave_the_network_out_and_refuse_another(hub, tmp_path):
    stored = detector(hub["OwlViT"]).state_dict()
    assert not any("network" in name for name in stored)
    fresh = OpenVocabularyDetector(hub["OwlViT"], NAMES)
    fresh.load_state_dict(stored)
    assert fresh.zero_shot.name_vectors.norm(dim=-1).allclose(torch.tensor(1.0))
    other = OpenVocabularyDetector(str(write_owl(tmp_path, seed=1)), NAMES)
    with pytest.raises(InputError, match="not the weights that the checkpoint was trained on"):
        other.load_state_dict(stored)


def test_bad_settings_are_refused(tmp_path):
    with pytest.raises(InputError, match="'cat kitten' is not like"):
        parse_synonyms(["cat kitten"])
    (write_detector(tmp_path) / "tokenizer_config.json").write_text("{}")
    with pytest.raises(InputError, match="is a conditional_detr model, not one of owlvit"):
        load_zero_shot(str(tmp_path), NAMES)
