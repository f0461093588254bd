import json

import pytest
import tiny
from huggingface_hub.errors import GatedRepoError
from reference import close

import workbench as wb
from workbench.engine import loading


def test_a_name_that_is_nowhere_gets_one_line(tmp_path):
    with pytest.raises(wb.InputError, match=r"^can't load the model '.*absent'[^\n]*$"):
        wb.load_model(tmp_path / "is" / "absent")


def test_a_gated_model_says_how_to_log_in(monkeypatch):
    def gated(*_, **__):
        raise OSError("You are trying to access a gated repo.") from GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(loading.AutoConfig, "from_pretrained", gated)
    with pytest.raises(wb.InputError, match="hf auth login"):
        wb.load_model("some/model")


def test_remote_code_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(wb.InputError, match="would run its own code"):
        wb.load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_damaged_weights_get_one_line(tmp_path):
    weights = tiny.save(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(wb.InputError, match="can't load the model in"):
        wb.load_model(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dtype": "int3"}, "unknown dtype"),
        ({"device": "abacus"}, "can't use the device"),
        ({"device": "cpu", "device_map": "auto"}, "not both"),
    ],
)
def test_bad_settings_are_named(folders, settings, message):
    with pytest.raises(wb.InputError, match=message):
        wb.load_model(folders("llama"), **settings)


def test_a_bare_hugging_face_model_is_refused_rather_than_rewired(folders):
    with pytest.raises(wb.InputError, match="not a LlamaForCausalLM"):
        wb.load_model(tiny.bare(folders("llama"))[0])


def test_a_bridge_that_the_user_booted_gets_no_stray_bos(model, folders):
    from transformer_lens.model_bridge import TransformerBridge

    held = TransformerBridge.boot_transformers(str(folders("llama")), device="cpu")
    runs = [wb.score(m, tiny.QUESTIONS, ["base"], template="Q: {question}\nA: {answer}") for m in (held, model)]
    close(runs[0].options["logprob"], runs[1].options["logprob"], 1e-5)


def test_a_model_spread_by_a_device_map_scores_the_same(model, folders):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head"], "cpu")
    places |= {f"model.layers.{layer}": "cpu" if layer < 3 else "disk" for layer in range(6)}
    spread = wb.load_model(folders("llama"), device_map=places)
    assert {weight.device.type for weight in spread.parameters()} == {"cpu", "meta"}
    runs = [wb.score(m, tiny.QUESTIONS, ["entropy"]) for m in (spread, model)]
    close(runs[0].options["logprob"], runs[1].options["logprob"], 1e-5)
