"""Groups of options that several commands share, and what they turn into."""

import hashlib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

import workbench as wb
from workbench.defaults import DEFAULT_DATA, DEFAULT_MODEL
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.data import Questions

Number = TypeVar("Number", int, float)


def option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **more)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a dataclass into one option for each of its fields."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def spread(**values: Any) -> None:
        made = {name: groups[name](**{key: values.pop(key) for key in fields[name]}) for name in groups}
        command(**made, **values)

    flat = [part for p in own for part in (fields[p.name].values() if p.name in groups else [p])]
    vars(spread)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    spread.__annotations__ = {p.name: p.annotation for p in flat}
    return spread


def numbers(text: str, kind: type[Number], name: str) -> list[Number]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise InputError(f"--{name} takes {what} separated by commas, not {text!r}") from None


@dataclass(frozen=True)
class Source:
    model: Annotated[str, option("Model", "A Hugging Face name or a local folder.")] = DEFAULT_MODEL
    dtype: Annotated[str | None, option("Model", "float32 (the default on a CPU), bfloat16 (on CUDA) or float16.")] = (
        None
    )
    device: Annotated[str | None, option("Model", "Such as cpu or cuda:1. A GPU if there is one.")] = None
    device_map: Annotated[str | None, option("Model", "Spread the layers over devices: auto or balanced.")] = None
    revision: Annotated[str | None, option("Model", "A branch, tag or commit of the model.")] = None
    trust_remote_code: Annotated[bool, option("Model", "Let the model run its own code.", "--trust-remote-code")] = (
        False
    )
    template: Annotated[
        Path | None,
        option("Model", "A file with {question} and a final {answer}, in place of the chat template."),
    ] = None
    data: Annotated[str, option("Data", "A data set's name, or a file.")] = DEFAULT_DATA
    limit: Annotated[int | None, option("Data", "Use only the first N questions.")] = None

    def questions(self, load: Callable[[str], "Questions"] | None = None) -> "Questions":
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit is {self.limit}; it must be 1 or more")
        return (load or wb.load_questions)(self.data)[: self.limit]

    def template_text(self) -> str | None:
        try:
            return None if self.template is None else self.template.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{self.template} is not UTF-8 text; save it as UTF-8") from error

    def load(self) -> Any:
        from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
        from transformers.utils.logging import disable_progress_bar

        # Downloads keep their bars. The one for reading weights would stand before every one-line error.
        wanted = not are_progress_bars_disabled()
        disable_progress_bar()
        if wanted:
            enable_progress_bars()
        names = ("dtype", "device", "device_map", "revision", "trust_remote_code")
        return wb.load_model(self.model, **{name: getattr(self, name) for name in names})


@dataclass(frozen=True)
class Output:
    out: Annotated[
        Path | None,
        option("Output", "The run folder, which is resumed if unfinished. By default one under runs/."),
    ] = None
    reference: Annotated[str | None, option("Data", "The reference set: a name or a file.")] = None

    def protocol(self, command: str, source: Source, questions: "Questions", *settings: object) -> dict[str, Any]:
        """The default folder is named for all that sets a run apart, so the same command finds it again."""
        template = source.template_text()
        reference = None if self.reference is None else wb.load_questions(self.reference)
        identity = command, source, template, questions.digest, reference and reference.digest, settings
        parts = (
            Path(source.model).name,
            questions.name,
            command,
            hashlib.sha256(repr(identity).encode()).hexdigest()[:6],
        )
        folder = self.out or Path("runs", re.sub(r"[^\w.-]+", "-", "-".join(parts)))
        return {"template": template, "reference": reference, "out": folder}


@dataclass(frozen=True)
class Method:
    """What applies to every named condition."""

    direction: Annotated[
        str | None,
        option("Steering", "For static and scaled conditions: contrast, fixed, a fitted method or a vector file."),
    ] = None
    layers: Annotated[str | None, option("Steering", "Steering layers, as in 8,11,14.")] = None
    heads: Annotated[
        str | None, option("Steering", "RAUQ's heads: a file from `uas heads`, or as in '26:4,13;29:10'.")
    ] = None
    centre: Annotated[str | None, option("Steering", "Subtract the span's mean or median from the signal.")] = None
    gamma: Annotated[float | None, option("Steering", "The power of the centred signal. 1 by default.")] = None
    bounds: Annotated[str | None, option("Steering", "Limits on the size of α_t. 0 and 2α by default.")] = None
    threshold: Annotated[float | None, option("Steering", "Where a gate opens. 0.5 by default.")] = None
    running: Annotated[bool, option("Steering", "Use statistics of the reply so far.", "--running")] = False
    operator: Annotated[str | None, option("Steering", "add (the default), project or keep-norm.")] = None
    fitted: Annotated[
        list[Path] | None, option("Fitting", "A file from `uas fit`, used in place of cross-fitting.")
    ] = None
    folds: Annotated[int, option("Fitting", "Folds for cross-fitting.")] = 2
    allow_seen: Annotated[bool, option("Fitting", "Evaluate a fit on its own training questions.", "--allow-seen")] = (
        False
    )

    def settings(self) -> dict[str, Any]:
        direction: Any = self.direction
        return {
            "direction": wb.load_vectors(direction) if direction and Path(direction).suffix else direction,
            "layers": None if self.layers is None else numbers(self.layers, int, "layers"),
            "heads": None if self.heads is None else _heads(self.heads),
            "bounds": None if self.bounds is None else tuple(numbers(self.bounds, float, "bounds")),
            "fitted": [wb.load_fitted(path) for path in self.fitted] if self.fitted else None,
            "running": self.running or None,
            **{name: getattr(self, name) for name in ("centre", "gamma", "threshold", "operator")},
        }

    def protocol(self) -> dict[str, Any]:
        return {"folds": self.folds, "allow_seen": self.allow_seen}


def _heads(text: str) -> Any:
    if not re.fullmatch(r"[\d\s:,;-]+", text):
        return wb.load_heads(text)
    groups = [group.partition(":") for group in text.split(";")]
    if not all(layer.strip().lstrip("-").isdecimal() and heads for layer, _, heads in groups):
        raise InputError(f"--heads takes a file, or heads by layer as in '26:4,13;29:10', not {text!r}")
    return {int(layer): numbers(heads, int, "heads") for layer, _, heads in groups}
