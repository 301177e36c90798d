from dataclasses import replace

import pytest
import torch
from tiny_hub import write_owl

from sgg.core.boxes import pairwise_iou
from sgg.modeling import Batch, Sample
from sgg.modeling.detectors.token_head import TokenHead, assigned, head_losses
from sgg.modeling.detectors.tuned import TunedDetector
from sgg.modeling.detectors.zero_shot import ABSENT, Proposals
from sgg.modeling.detectors.zooming import is_cut, zoom_windows

SIZE = torch.tensor([500.0, 300.0])


def sample(size, boxes=(), labels=(), image=None):
    boxes, none = torch.tensor(boxes).float().view(-1, 4), torch.zeros(0, 3).long()
    labels = torch.tensor(labels).long()
    return Sample(size, boxes, labels, torch.ones(len(labels)), none, none, image)


def proposals():
    """Four boxes in a row, and one of padding."""
    torch.manual_seed(0)
    boxes = torch.tensor([[x, 0.2, x + 0.2, 0.6] for x in (0, 0.25, 0.5, 0.75)] + [[0] * 4])
    logits = torch.tensor([-3.0] * 4 + [ABSENT])[None, :, None, None].repeat(1, 1, 2, 1)
    return Proposals(boxes[None], logits, torch.randn(1, 5, 16), torch.zeros(1, 16, 1, 1))


def test_an_untrained_head_changes_nothing():
    found = proposals()
    torch.testing.assert_close(TokenHead(16, 2)(found), found)


def test_the_head_learns_classes_and_boxes():
    found, head = proposals(), TokenHead(16, 2)
    truth = torch.tensor([[28, 25, 47, 65], [72, 15, 93, 55]])
    batch = Batch.of([sample((100, 100), truth.tolist(), [1, 0])])
    optimizer = torch.optim.Adam(head.parameters(), 0.002)
    for _ in range(150):
        optimizer.zero_grad()
        sum(head_losses(found, head(found), batch).values()).backward()
        optimizer.step()
    learnt = head.eval()(found)
    assert (learnt.logits[0, ..., 0] > 0).nonzero().tolist() == [[1, 1], [3, 0]]
    assert (pairwise_iou(100 * learnt.boxes[0, [1, 3]], truth).diag() > 0.85).all()
    assert not learnt.boxes[0, 4].any() and (learnt.logits[0, 4] == ABSENT).all()


def test_an_image_without_objects_has_a_finite_loss():
    found = proposals()
    losses = head_losses(found, TokenHead(16, 2)(found), Batch.of([sample((100, 100))]))
    assert 0 < losses["loss_cls"] < 1 and losses["loss_box_reg"] == 0


def test_an_object_gets_its_two_best_proposals_or_else_the_nearest():
    truth = torch.tensor([[[0, 0, 10, 10], [50, 50, 54, 54], [80, 80, 90, 90]]]).float()
    boxes = [[0, 0, 10, 9], [0, 0, 10, 6], [0, 0, 10, 8], [48, 48, 58, 58], [48, 48, 60, 60]]
    boxes = torch.tensor([[*boxes, [80, 80, 90, 90]]]).float()
    rows = assigned(boxes, truth, torch.tensor([[True, True, False]]))
    assert rows.tolist() == [[0, -1, 0, 1, -1, -1]]


def test_windows_go_to_sure_small_objects():
    crowd, single = [[400, 220, 420, 240], [450, 250, 470, 270]], [[10, 10, 30, 30]]
    boxes = torch.tensor([*crowd, *single, [200, 50, 350, 200], [250, 5, 260, 15]]).float()
    scores = torch.tensor([0.6, 0.6, 0.7, 1.0, 0.05])
    first, second = zoom_windows(boxes, scores, SIZE, 5).tolist()
    assert (first, second) == ([300, 100, 500, 300], [0, 0, 200, 200])
    assert zoom_windows(boxes, scores, SIZE, 1).tolist() == [first]
    assert zoom_windows(boxes[3:], scores[3:], SIZE, 5).shape == (0, 4)


def test_a_box_is_cut_by_the_window_but_not_by_the_photos_edge():
    boxes = torch.tensor([[300, 150, 320, 170], [480, 150, 500, 170], [350, 150, 370, 170]])
    assert is_cut(boxes, torch.tensor([300, 100, 500, 300]), SIZE).tolist() == [True, False, False]


@pytest.fixture(scope="module")
def owl(tmp_path_factory):
    return str(write_owl(tmp_path_factory.mktemp("owl")))


def test_a_closer_look_finds_a_box_in_the_photos_own_pixels(owl):
    def look(image):
        """Finds the white patch: too wide and less surely where the view is large."""
        rows, columns = image[0].nonzero().T
        corners = torch.tensor([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        is_far = image.shape[2] == 500
        box = (corners + torch.tensor([0, 0, 9 * is_far, 0])) / torch.tensor(image.shape[:0:-1] * 2)
        logits = torch.tensor([[[ABSENT], [0.0 if is_far else 2.0]]])
        features = {"tokens": torch.ones(1, 16), "context": torch.ones(16, 2, 2)}
        return {"boxes": box[None], "logits": logits, **features}

    image = torch.zeros(3, 300, 500, dtype=torch.uint8)
    image[:, 200:220, 330:345] = 255
    detector = TunedDetector(owl, ["cat", "dog"], min_score=0.1).eval()
    detector.look = look
    for detector.zooms, right in (0, 354), (1, 345):
        nodes = detector(Batch.of([sample((500, 300), image=image)]), ["sgdet"])["sgdet"][0]
        torch.testing.assert_close(nodes.boxes, torch.tensor([[[330.0, 200, right, 220]]]))
        assert nodes.best_labels()[0].tolist() == [[1]]


@pytest.mark.parametrize("size", [(60, 40), (4, 32), (4, 4)])
def test_an_images_detections_do_not_depend_on_its_batch(owl, size):
    torch.manual_seed(0)
    detector = TunedDetector(owl, ["cat", "dog"], detections=5).eval()
    detector.zero_shot.embed_names()
    detector.zooms = 2
    torch.nn.init.normal_(detector.head.logits.weight, std=0.1)
    one, other = (
        sample(own, image=torch.randint(256, (3, *own[::-1])).byte()) for own in (size, (48, 48))
    )
    alone, together = (detector(Batch.of(x), ["sgdet"])["sgdet"][0] for x in ([one], [one, other]))
    torch.testing.assert_close(alone.boxes, together.boxes, atol=1e-3, rtol=0)
    torch.testing.assert_close(alone.confidence, together.confidence, atol=1e-4, rtol=0)
    cached = replace(one, image=None, look=detector.look(one.image))
    direct, from_cache = (detector.losses(detector.encode(Batch.of([x]))) for x in (one, cached))
    assert direct == from_cache
