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
