"""Small random models in the hub's layout, so that tests need no download."""

import string

import torch
import transformers

LABELS = ("N/A", "person", "horse", "Dining_Table")
TEXT_DIM = 16
transformers.logging.disable_progress_bar()


def write_detector(folder):
    """A Conditional DETR, whose queries point at different places even when they are random."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    sizes = dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 16)
    config = transformers.ConditionalDetrConfig(
        backbone_config=backbone,
        id2label=dict(enumerate(LABELS)),
        num_queries=4,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        **sizes,
    )
    model = transformers.ConditionalDetrForObjectDetection(config)
    with torch.no_grad():
        for weight in (weight for weight in model.parameters() if weight.dim() > 1):
            weight.normal_(std=weight[0].numel() ** -0.5)
        model.model.query_position_embeddings.weight.mul_(8)
        model.class_labels_classifier.weight.mul_(0.2)
        model.class_labels_classifier.bias[:] = torch.tensor([2.0, 1, -9, 0])
        for name, statistic in model.named_buffers():
            if name.endswith(("running_mean", "running_var")):
                statistic.add_(torch.randn_like(statistic) / 10)
    model.save_pretrained(folder)
    size = {"shortest_edge": 48, "longest_edge": 80}
    transformers.ConditionalDetrImageProcessor(size=size).save_pretrained(folder)
    return folder


def write_text_encoder(folder):
    torch.manual_seed(0)
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=TEXT_DIM,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
    )
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def _letter_tokenizer():
    """CLIP's, whose last token has the highest id."""
    tokens = ["!", *string.ascii_lowercase, *(f"{x}</w>" for x in string.ascii_lowercase)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!")


def write_owl(folder, family="OwlViT", seed=0):
    """`family` is OwlViT or Owlv2."""
    torch.manual_seed(seed)
    tokenizer = _letter_tokenizer()
    tower = {"hidden_size": 16, "intermediate_size": 16}
    tower |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 32}
    text |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = getattr(transformers, f"{family}Config")(
        text_config=tower | text,
        vision_config=tower | {"image_size": 48, "patch_size": 8},
        projection_dim=16,
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    with torch.no_grad():
        for weight in (weight for weight in model.parameters() if weight.dim() > 1):
            weight.normal_(std=weight[0].numel() ** -0.5)
    model.save_pretrained(folder)
    images = getattr(transformers, f"{family}ImageProcessor")(size={"height": 48, "width": 48})
    getattr(transformers, f"{family}Processor")(images, tokenizer).save_pretrained(folder)
    return folder


def write_grounding_dino(folder, family="GroundingDino", max_text_len=12):
    """`family` is GroundingDino or MMGroundingDino. Both know BERT's special tokens by number."""
    torch.manual_seed(0)
    tokens = [f"[unused{number}]" for number in range(1030)]
    tokens[0], tokens[1012] = "[PAD]", "."
    tokens[100:104] = "[UNK]", "[CLS]", "[SEP]", "[MASK]"
    tokens += [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokenizer = transformers.BertTokenizer(vocab={token: row for row, token in enumerate(tokens)})
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2, out_indices=[1, 2]
    )
    text = {"model_type": "bert", "vocab_size": len(tokens), "hidden_size": 16}
    text |= {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone,
        text_config=text,
        num_queries=6,
        num_feature_levels=2,
        max_text_len=max_text_len,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        **dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 32),
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    with torch.no_grad():
        model.model.decoder.layer_norm.weight.mul_(0.2)  # or every score would be 0 or 1
    model.save_pretrained(folder)
    images = transformers.GroundingDinoImageProcessor(
        size={"shortest_edge": 32, "longest_edge": 64}
    )
    transformers.GroundingDinoProcessor(images, tokenizer).save_pretrained(folder)
    return folder


def write_omdet(folder, family="OmDetTurbo"):
    torch.manual_seed(0)
    tokenizer = _letter_tokenizer()
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2, out_indices=[1, 2]
    )
    text = {"model_type": "clip_text_model", "vocab_size": len(tokenizer), "hidden_size": 32}
    text |= {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    text |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}

    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone,
        text_config=text,
        apply_layernorm_after_vision_backbone=False,
        encoder_in_channels=[8, 16],
        vision_features_channels=[16, 16],
        encoder_projection_indices=[1],
        num_feature_levels=2,
        num_queries=6,
        decoder_num_layers=1,
        text_projection_in_dim=32,
        text_projection_out_dim=32,
        class_embed_dim=32,
        encoder_hidden_dim=16,
        decoder_hidden_dim=16,
    )
    getattr(transformers, f"{family}ForObjectDetection")(config).save_pretrained(folder)
    images = transformers.DetrImageProcessor(size={"height": 32, "width": 32}, do_pad=False)
    transformers.OmDetTurboProcessor(images, tokenizer).save_pretrained(folder)
    return folder
