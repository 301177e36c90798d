"""transformers' zero-shot detectors, each reduced to boxes with a logit for every name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.checkpoint.hub import import_transformers, load_pretrained, model_folder
from sgg.core import InputError
from sgg.modeling.detectors.hub_detector import manageable, trained_network
from sgg.modeling.layers import full_precision
from sgg.modeling.structures import padded

CONTEXT_GRID = 12
ABSENT = -12.0  # the least logit
# OWL embeds a name far apart in these two, and their mean finds more than either alone.
WORDINGS = ("{}", "a photo of a {}")


class Proposals(NamedTuple):
    """All that a zero-shot detector finds in b images: t boxes, scored for q names."""

    boxes: Tensor  # [b, t, 4] x1, y1, x2, y2 as fractions of the image
    logits: Tensor  # [b, t, q, wordings]; the first wording is the best
    tokens: Tensor  # [b, t, dim] the feature that each box was predicted from
    context: Tensor  # [b, dim, CONTEXT_GRID, CONTEXT_GRID]


class ZeroShotNetwork(nn.Module):
    """A frozen network, prompted with `names`. It maps uint8 images to their `Proposals`.

    Its state dict leaves out the pretrained weights, and holds their checksum instead.

    Args:
        network: a zero-shot object-detection model of transformers.
        processor: its tokenizer and image processor.
        names: what to look for.
    """

    checksum: Tensor
    name_vectors: Tensor  # [q, wordings, width]; no width where text and image are fused
    dim: int  # of the tokens

    def __init__(self, network: Any, processor: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.network, self.processor, self.names = network.requires_grad_(False), processor, names
        total = sum(weight.norm(1, dtype=torch.float64) for weight in network.parameters())
        self.register_buffer("checksum", torch.as_tensor(total).float())
        self.register_buffer("name_vectors", torch.zeros(len(names), 1, 0))
        self.register_state_dict_post_hook(_leave_out_pretrained)
        self.register_load_state_dict_pre_hook(_put_back_pretrained)

    def has_checksum(self, checksum: Tensor) -> bool:
        return torch.allclose(self.checksum.cpu(), checksum.cpu(), rtol=1e-6)

    def embed_names(self) -> None:
        """Fills `name_vectors`, which a checkpoint then keeps."""

    def resize(self, photo: Image.Image) -> Image.Image:
        return manageable(photo)

    def backbones(self) -> list[tuple[nn.Module, bool]]:
        return []


def _leave_out_pretrained(module: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for name in [name for name in state if name.startswith(f"{prefix}network.")]:
        del state[name]


def _put_back_pretrained(module: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    if not module.has_checksum(state[f"{prefix}checksum"]):
        name = module.network.name_or_path
        raise InputError(f"{name}: these are not the weights that the checkpoint was trained on")
    state |= module.network.state_dict(prefix=f"{prefix}network.")


class Owl(ZeroShotNetwork):
    """OWL-ViT and OWLv2, where each patch's token predicts a box and is compared with the names."""

    def __init__(self, network: Any, processor: Any, names: Sequence[str]) -> None:
        super().__init__(network, processor, names)
        vision = network.config.vision_config
        self.dim, self.side = vision.hidden_size, vision.image_size
        width = network.class_head.dense0.out_features
        self.name_vectors = torch.zeros(len(names), 1 + len(WORDINGS), width)
        self.towers_name = network.config.model_type

    @property
    def towers(self) -> Any:
        return getattr(self.network, self.towers_name)

    @torch.no_grad()
    def embed_names(self) -> None:
        texts = [wording.format(name) for name in self.names for wording in WORDINGS]
        length = self.network.config.text_config.max_position_embeddings
        ids = self.processor.tokenizer(
            texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
        ).to(self.checksum.device)
        vectors = self.towers.text_projection(self.towers.text_model(**ids).pooler_output)
        vectors = F.normalize(vectors, dim=-1).unflatten(0, (-1, len(WORDINGS)))
        mean = F.normalize(vectors.mean(dim=1, keepdim=True), dim=-1)
        self.name_vectors = torch.cat([mean, vectors], dim=1)

    def resize(self, photo: Image.Image) -> Image.Image:
        width, height = (max(1, round(side * self.side / max(photo.size))) for side in photo.size)
        return photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)

    def backbones(self) -> list[tuple[nn.Module, bool]]:
        return [(self.towers.vision_model, False)]

    def forward(self, images: Sequence[Tensor]) -> Proposals:
        # Grey padding finds more than stretching to a square, which OWL-ViT's own processor does.
        pixels = torch.full((len(images), 3, self.side, self.side), 0.5, device=images[0].device)
        for square, image in zip(pixels, images, strict=True):
            square[:, : image.shape[1], : image.shape[2]] = image / 255
        settings, vision = self.processor.image_processor, self.towers.vision_model
        mean, std = pixels.new_tensor([settings.image_mean, settings.image_std])[..., None, None]
        states = vision(((pixels - mean) / std).to(next(vision.parameters()).dtype))[0]
        states = vision.post_layernorm(states).float()
        with full_precision(pixels.device):
            tokens = self.network.layer_norm(states[:, 1:] * states[:, :1])
            grid = tokens.unflatten(1, (self.network.num_patches_height, -1))
            vectors = self.name_vectors.flatten(0, 1)[None]
            logits = self.network.class_predictor(tokens, vectors)[0]
            filled = [(image.shape[2] / self.side, image.shape[1] / self.side) for image in images]
            boxes = _corners(self.network.box_predictor(tokens, grid))
            boxes = (boxes / pixels.new_tensor(filled).repeat(1, 2)[:, None]).clamp(0, 1)
            context = [_context(*part) for part in zip(grid.movedim(3, 1), filled, strict=True)]
        logits = logits.unflatten(2, self.name_vectors.shape[:2]).clamp(min=ABSENT)
        return Proposals(boxes, logits, tokens, torch.stack(context))


class GroundingDino(ZeroShotNetwork):
    """It reads the names as one caption, so a long vocabulary takes several passes."""

    def __init__(self, network: Any, processor: Any, names: Sequence[str]) -> None:
        super().__init__(network, processor, names)
        self.dim, tokenizer = network.config.d_model, processor.tokenizer
        stop, room = tokenizer.convert_tokens_to_ids("."), network.config.max_text_len - 3
        self.captions: list[tuple[list[int], list[int]]] = []  # token ids, and each one's name
        for row, name in enumerate(names):
            words = tokenizer(name.replace(".", " "), add_special_tokens=False).input_ids[:room]
            if not self.captions or len(self.captions[-1][0]) + len(words) > room + 1:
                self.captions.append(([tokenizer.cls_token_id], [-1]))
            self.captions[-1][0].extend([*words, stop])
            self.captions[-1][1].extend([row] * len(words) + [-1])
        for ids, _ in self.captions:
            ids.append(tokenizer.sep_token_id)

    def forward(self, images: Sequence[Tensor]) -> Proposals:
        # Each image goes alone, because the processor's padding would change its result.
        with full_precision(images[0].device):
            return Proposals(*map(padded, zip(*map(self._find, images), strict=True)))

    def _find(self, image: Tensor) -> tuple[Tensor, ...]:
        inputs = self.processor.image_processor(images=image, return_tensors="pt").to(image.device)
        maps: list[Tensor] = []
        found, rows = [], torch.arange(len(self.names), device=image.device)
        level = self.network.model.input_proj_vision[0]
        with level.register_forward_hook(lambda _, __, output: maps.append(output)):
            for ids, owners in self.captions:
                outputs = self.network(**inputs, input_ids=rows.new_tensor([ids]))
                # As in the paper's evaluation, a name scores the mean of its words.
                words = (rows.new_tensor(owners)[:, None] == rows).float()
                scores = outputs.logits[0, :, : len(owners)].sigmoid() @ words
                logits = (scores / words.sum(dim=0).clamp(min=1)).logit().clamp(ABSENT, -ABSENT)
                boxes = _corners(outputs.pred_boxes[0]).clamp(0, 1)
                found.append((boxes, logits[..., None], outputs.last_hidden_state[0]))
        return *map(torch.cat, zip(*found, strict=True)), _context(maps[0][0])


class OmDetTurbo(ZeroShotNetwork):
    """It reads the names one by one, and again in a sentence that is cut off if it is too long."""

    def __init__(self, network: Any, processor: Any, names: Sequence[str]) -> None:
        super().__init__(network, processor, names)
        self.dim = network.config.d_model

    def forward(self, images: Sequence[Tensor]) -> Proposals:
        texts = [list(self.names)] * len(images)
        inputs = self.processor(images=list(images), text=texts, return_tensors="pt")
        with full_precision(images[0].device):
            outputs = self.network(**inputs.to(images[0].device), output_hidden_states=True)
        return Proposals(
            _corners(outputs.decoder_coord_logits).clamp(0, 1),
            outputs.decoder_class_logits[..., None].clamp(min=ABSENT),
            outputs.decoder_hidden_states[-1],
            torch.stack(list(map(_context, outputs.encoder_extracted_states[0]))),
        )


def _corners(centred: Tensor) -> Tensor:
    centres, sizes = centred.chunk(2, dim=-1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def _context(feature_map: Tensor, filled: tuple[float, float] = (1, 1)) -> Tensor:
    """`feature_map` is [dim, rows, columns]; `filled` is the image's share of it in x and y."""
    rows, columns = (max(1, round(feature_map.shape[1 + i] * filled[1 - i])) for i in (0, 1))
    return F.adaptive_avg_pool2d(feature_map[:, :rows, :columns], CONTEXT_GRID)


FAMILIES: dict[str, type[ZeroShotNetwork]] = {
    "owlvit": Owl,
    "owlv2": Owl,
    "grounding-dino": GroundingDino,
    "mm-grounding-dino": GroundingDino,
    "omdet-turbo": OmDetTurbo,
}


def load_zero_shot(name: str, names: Sequence[str]) -> ZeroShotNetwork:
    """The model `name`, on the Hugging Face hub or in a folder, to be prompted with `names`."""
    transformers = import_transformers()
    folder = model_folder(name, ("config.json", "*processor_config.json", "tokenizer_config.json"))
    if (kind := load_pretrained(transformers.AutoConfig, folder, name).model_type) not in FAMILIES:
        raise InputError(f"{name}: is a {kind} model, not one of {', '.join(FAMILIES)}")
    network = trained_network(transformers.AutoModelForZeroShotObjectDetection, folder, name)
    return FAMILIES[kind](network, load_pretrained(transformers.AutoProcessor, folder, name), names)
