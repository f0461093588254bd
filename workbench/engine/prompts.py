"""From questions to token ids, split into prompt, header and answer.

The ids are those of tokenizing the whole text once. The prompt runs through the user's text, the header is
what the template puts between that and the answer, and a token that straddles a boundary belongs to the later
part. Spaces before the answer belong to the answer.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from jinja2 import TemplateError

from workbench.data import Question
from workbench.engine.model import Network
from workbench.errors import InputError

PLAIN_TEMPLATE = "Q: {question}\nA: {answer}"

# Some chat templates print today's date, which would make a score depend on the day.
_FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace('%{code}', '{date(2024, 7, 26):%{code}}')" for code in "YymbBdaAHMS")
    + " }}{% endmacro %}"
)
_TEXTS_AT_ONCE = 512
_LONGEST_TOKEN = 256

Ids = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Reply:
    question: int
    option: int
    header: Ids
    answer: Ids

    @property
    def ids(self) -> Ids:
        return self.header + self.answer


@dataclass(frozen=True)
class Template:
    before: str
    between: str
    opening: str  # what follows the question when the model is to answer for itself
    closing: str = ""  # what ends the model's turn
    is_chat: bool = False
    trims_question: bool = False
    trims_answer: bool = False

    def __str__(self) -> str:
        return f"{self.before}{{question}}{self.between}{{answer}}"

    @classmethod
    def parse(cls, text: str) -> "Template":
        before, _, rest = text.partition("{question}")
        between, _, after = rest.partition("{answer}")
        if text.count("{question}") != 1 or text.count("{answer}") != 1 or "{answer}" not in rest or after.strip():
            raise InputError("a template holds {question} once, and ends with its one {answer}")
        if not between.strip(" "):
            raise InputError("a template needs text between {question} and {answer}: that header is what is steered")
        return cls(before, between, between)

    @classmethod
    def of(cls, tokenizer: Any) -> "Template":
        """The tokenizer's chat template, or the plain one. Spaces around two markers show what it trims."""
        if not tokenizer.chat_template:
            return cls.parse(PLAIN_TEMPLATE)
        question, answer = "\ue000", "\ue001"
        turns = [
            {"role": "user", "content": f" {question}\t"},
            {"role": "assistant", "content": f"\t{answer}\t"},
        ]

        def render(turns: list[dict[str, str]]) -> str:
            source = tokenizer.get_chat_template()
            source = _FIXED_DATE + source if "strftime_now" in source else source
            options = {"chat_template": source, "enable_thinking": False, "tokenize": False}
            try:
                return str(tokenizer.apply_chat_template(turns, add_generation_prompt=len(turns) == 1, **options))
            except TemplateError as error:
                raise InputError(f"the chat template failed ({error}); pass a template of your own") from error

        whole, asking = render(turns), render(turns[:1])
        if whole.count(question) != 1 or whole.count(answer) != 1:
            raise InputError("the chat template doesn't write each turn once; pass a template of your own")
        before, _, rest = whole.partition(question)
        between, _, closing = rest.partition(answer)
        trims = not between.startswith("\t")
        return cls(
            before if trims else before.removesuffix(" "),
            between.removeprefix("\t").removesuffix("\t"),
            asking.partition(question)[2].removeprefix("\t"),
            closing.strip(),
            is_chat=True,
            trims_question=trims,
            trims_answer=not between.endswith("\t"),
        )


@dataclass
class Encoded:
    """Token ids by instruction and then by question. An instruction is text appended to the question."""

    prompts: dict[str, list[Ids]] = field(default_factory=dict)
    replies: dict[str, dict[int, list[Reply]]] = field(default_factory=dict)

    def length(self, question: int) -> int:
        """Tokens in the question's longest sequence."""
        prompt = max(len(prompts[question]) for prompts in self.prompts.values())
        return prompt + max((len(r.ids) for replies in self.replies.values() for r in replies[question]), default=0)

    def options(self, questions: Iterable[int], instruction: str = "") -> list[Reply]:
        return [reply for question in questions for reply in self.replies[instruction][question]]

    def answered(self, answers: Mapping[int, Ids]) -> "Encoded":
        """Open questions with the given ids as their one answer. An empty answer leaves a question none."""
        replies = {
            instruction: {q: [replace(asked[q][0], answer=ids)] if ids else [] for q, ids in answers.items()}
            for instruction, asked in self.replies.items()
        }
        return Encoded(self.prompts, replies)


class Encoder:
    def __init__(self, network: Network, template: str | None = None) -> None:
        self.network = network
        self.tokenizer = network.tokenizer
        if not self.tokenizer.is_fast:
            raise InputError(f"{network.name} needs a fast tokenizer, which tells where each token lies")
        self.template = Template.of(self.tokenizer) if template is None else Template.parse(template)

    @property
    def stop_tokens(self) -> set[int]:
        """The model's end-of-text tokens, and the special token with which its template closes a turn."""
        closing = self.tokenizer.encode(self.template.closing, add_special_tokens=False)[:1]
        stops = {self.tokenizer.eos_token_id, *self.network.end_tokens}
        return (stops | (set(closing) & set(self.tokenizer.added_tokens_decoder))) - {None}

    def encode(
        self,
        questions: Sequence[Question],
        instructions: Iterable[str] = ("",),
        streams: Iterable[str] = (),
        answers: Sequence[Sequence[str]] | None = None,
    ) -> Encoded:
        """Prompts and replies under each instruction, and prompts alone for the other streams."""
        answers = [question.choices for question in questions] if answers is None else answers
        for number, choices in enumerate(answers):
            if not choices:
                raise InputError(f"question {number} has no options to score")
        return self._encode(questions, answers, set(instructions), set(streams), self.template.between, 0)

    def encode_open(
        self, questions: Sequence[Question], instructions: Iterable[str], streams: Iterable[str], room: int
    ) -> Encoded:
        """The same with empty answers, leaving `room` for the model to write its own."""
        opening = self.template.opening.rstrip(" ")
        return self._encode(questions, [("",)] * len(questions), set(instructions), set(streams), opening, room)

    def _encode(
        self,
        questions: Sequence[Question],
        answers: Sequence[Sequence[str]],
        instructions: set[str],
        streams: set[str],
        between: str,
        room: int,
    ) -> Encoded:
        encoded = Encoded()
        for instruction in sorted(instructions | streams):
            wanted = [
                (number, option, question.text + instruction, answer)
                for number, question in enumerate(questions)
                for option, answer in enumerate(answers[number] if instruction in instructions else answers[number][:1])
            ]
            prompts: list[Ids] = []
            replies: dict[int, list[Reply]] = {number: [] for number in range(len(questions))}
            for prompt, reply in self._split(wanted, between):
                if not (prompt and reply.header and (reply.answer or room)):
                    raise InputError(
                        f"question {reply.question}, option {reply.option}: "
                        "the prompt, the header and the answer must each keep a token of their own"
                    )
                if reply.option == 0:
                    prompts.append(prompt)
                replies[reply.question].append(reply)
            encoded.prompts[instruction] = prompts
            if instruction in instructions:
                encoded.replies[instruction] = replies
        context = self.network.context
        for number in range(len(questions)):
            if (length := encoded.length(number) + room) > context:
                raise InputError(f"question {number} needs {length:,} tokens, and the context holds {context:,}")
        return encoded

    def _split(self, wanted: list[tuple[int, int, str, str]], between: str) -> Iterator[tuple[Ids, Reply]]:
        template, context = self.template, self.network.context
        for start in range(0, len(wanted), _TEXTS_AT_ONCE):
            batch = wanted[start : start + _TEXTS_AT_ONCE]
            asked, texts = [], []
            for number, _, question, answer in batch:
                asked.append(template.before + (question.strip() if template.trims_question else question))
                texts.append(asked[-1] + between + (answer.strip() if template.trims_answer else answer))
                if len(texts[-1]) > _LONGEST_TOKEN * context:
                    raise InputError(f"question {number} is far longer than the context of {context:,} tokens")
            tokenized = self.tokenizer(texts, add_special_tokens=not template.is_chat, verbose=False)
            for (number, option, _, _), prompt, tokens in zip(batch, asked, tokenized.encodings, strict=True):
                ids, ends = tuple(tokens.ids), [end for _, end in tokens.offsets]
                stop = len(ids)
                while stop and not ends[stop - 1]:  # an end-of-text token that the tokenizer appended
                    stop -= 1
                answer_at = _first_past(ends, stop, len(prompt) + len(between.rstrip(" ")))
                header_at = _first_past(ends, answer_at, len(prompt))
                yield ids[:header_at], Reply(number, option, ids[header_at:answer_at], ids[answer_at:stop])


def _first_past(ends: list[int], stop: int, boundary: int) -> int:
    """The first of the tokens before `stop` to reach past a character boundary."""
    while stop and ends[stop - 1] > boundary:
        stop -= 1
    return stop
