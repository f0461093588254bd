"""Getting a TransformerLens model, and the tokenizer that the model was trained with."""

import os
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import torch
from huggingface_hub.errors import GatedRepoError
from safetensors import SafetensorError
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoConfig, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from workbench.defaults import DEFAULT_MODEL
from workbench.errors import InputError

# A TransformerBridge or a HookedTransformer. They share no base class, and 4.x lacks the second.
Model: TypeAlias = Any

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

_tokenizers: WeakKeyDictionary[Model, Any] = WeakKeyDictionary()


def load_model(
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    device_map: str | dict[str, str | int] | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    tokenizer: Any = None,
) -> Model:
    """Load a Hugging Face name or a local folder as a `TransformerBridge`.

    The default is bfloat16 on CUDA where there is a GPU, and float32 on the CPU. A TransformerLens model
    is returned as it is; pass `tokenizer` with one whose own tokenizer can't be loaded again by name.
    """
    if isinstance(model, str | Path):
        name = str(Path(model).expanduser()) if str(model).startswith("~") else str(model)
        if device is not None and device_map is not None:
            raise InputError("give a device or a device_map, not both")
        place = _device(device)
        source = {"revision": revision, "trust_remote_code": trust_remote_code}
        where = {"device": place} if device_map is None else {"device_map": device_map}
        precision = _dtype(dtype, place)
        try:
            refuse_unless_causal(AutoConfig.from_pretrained(name, **source), name)
            tokenizer = tokenizer or AutoTokenizer.from_pretrained(name, **source)
            model = TransformerBridge.boot_transformers(name, dtype=precision, **where, **source)
        except InputError:
            raise
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(_why_not(name, error)) from error
        model.eval()
    elif not (isinstance(model, torch.nn.Module) and hasattr(model, "hook_dict")):
        raise InputError(
            f"a model is a name, a folder, a TransformerBridge or a HookedTransformer, not a {type(model).__name__}"
        )
    elif any(setting is not None for setting in (device, dtype, device_map, revision)):
        raise InputError("a model that is already loaded keeps its device, dtype and revision")
    if tokenizer is not None:
        _tokenizers[model] = tokenizer
    return model


def own_tokenizer(model: Model) -> Any:
    """The model's tokenizer as published. TransformerLens's copy prepends a BOS that many models never saw."""
    if model not in _tokenizers:
        held = model.tokenizer
        name = getattr(held, "name_or_path", "")
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"can't load the model's own tokenizer from {name!r}; pass it with wb.load_model(model, tokenizer=...)"
            ) from error
        if tokenizer.get_vocab() != held.get_vocab():
            raise InputError(
                f"the model's tokenizer has other tokens than {name!r}; "
                "pass the right one with wb.load_model(model, tokenizer=...)"
            )
        tokenizer.chat_template = held.chat_template
        _tokenizers[model] = tokenizer
    return _tokenizers[model]


def refuse_unless_causal(config: Any, name: str) -> None:
    if getattr(config, "is_encoder_decoder", False):
        raise InputError(
            f"{name} is an encoder-decoder model; steering needs a decoder-only one, "
            "whose prompt and reply share a residual stream"
        )
    causal = set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values())
    declared = config.architectures or []
    if declared and not any(kind in causal or kind.endswith("ForCausalLM") for kind in declared):
        raise InputError(f"{name} is a {declared[0]}, not a causal language model")


def _device(device: str | torch.device | None) -> torch.device:
    if device is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"can't use the device {str(device)!r}: {str(error).splitlines()[0]}") from error


def _dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    if dtype is None:
        return torch.bfloat16 if device.type == "cuda" else torch.float32
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise InputError(f"unknown dtype {name!r}; choose from {', '.join(DTYPES)}")
    return DTYPES[name]


def _why_not(name: str, error: Exception) -> str:
    if isinstance(error.__cause__, GatedRepoError):
        return f"{name} is gated: accept its terms at https://huggingface.co/{name}, then run `hf auth login`"
    if "trust_remote_code" in str(error):
        return f"{name} would run its own code; if you trust it, pass trust_remote_code=True or --trust-remote-code"
    reason = str(error).strip().partition("\n")[0]
    if Path(name).is_dir():
        return f"can't load the model in {name}: {reason}"
    return f"can't load the model {name!r}, which is not a local folder either: {reason}"
