import torch
from transformers import DebertaV2Config, DebertaV2ForSequenceClassification

from workbench.judges.deberta import trim_positions


@torch.inference_mode()
def test_trimming_to_ever_shorter_inputs_changes_no_logit():
    torch.manual_seed(0)
    size = {"hidden_size": 16, "pooler_hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    positions = {"position_buckets": 256, "pos_att_type": ["p2c", "c2p"], "norm_rel_ebd": "layer_norm"}
    config = DebertaV2Config(
        vocab_size=50,
        num_hidden_layers=2,
        initializer_range=0.4,
        relative_attention=True,
        **size,
        **positions,
    )
    model = DebertaV2ForSequenceClassification(config).eval()
    inputs = [torch.randint(50, (2, length)) for length in (512, 257, 200, 131, 128, 40, 2)]
    for ids, expected in [(ids, model(ids).logits) for ids in inputs]:
        trim_positions(model, ids.shape[1])
        torch.testing.assert_close(model(ids).logits, expected)
    assert len(model.deberta.encoder.rel_embeddings.weight) == 4
