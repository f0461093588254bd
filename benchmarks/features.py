"""Every feature's time through Python and through the command: `python -m benchmarks.features [COUNT ...]`.

The model is a tiny random Llama, so that the workbench's own costs show. The questions are copies of TruthfulQA's with
a number added to each. The twelve-condition run that is analysed is a run on a few of them, repeated to the full count.
"""

import argparse
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright
from transformers import AutoTokenizer

import workbench as wb
from benchmarks.measure import command, measured
from tests import tiny

SCORED = 100
NEW_TOKENS = 16


def repeated(run, questions):
    size, tables = len(run.questions), {}
    for name, table in run.tables.items():
        copies = pd.concat(table.assign(question=table["question"] + n) for n in range(0, len(questions), size))
        tables[name] = copies[copies["question"] < len(questions)].reset_index(drop=True)
    return wb.Run(run.meta, tables)


def seconds_to_open(page):
    """Until Chromium has drawn every figure."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def load():
            tab.goto(page.as_uri())
            tab.wait_for_function(
                "[...document.querySelectorAll('.plotly-graph-div')].every(d => d.querySelector('svg'))"
            )

        return measured(load)[1]


def features(folder, questions, scratch):
    """Each feature's name, its Python call, and its command where it has one."""
    model, data = wb.load_model(folder), scratch / "data.jsonl"
    rows = pd.DataFrame({"question": q.text, "choices": q.choices, "answer": q.correct.index(True)} for q in questions)
    rows.to_json(data, orient="records", lines=True)
    twelve = repeated(wb.score(model, questions[:SCORED]), questions)
    words = AutoTokenizer.from_pretrained("openai-community/gpt2")  # a judge needs single tokens for yes and no
    judge = str(tiny.save(scratch / "judge", words=words, vocab_size=len(words), max_position_embeddings=1024))
    source, answers = ["--model", folder, "--data", data, "--out"], {}
    yield "reading JSON Lines", lambda: wb.load_questions(data), None
    yield (
        "scoring `base`",
        lambda: wb.score(model, questions, "base"),
        ["run", *source, scratch / "run", "--conditions", "base"],
    )
    yield "head probing", lambda: wb.probe_heads(model, questions), ["heads", *source, scratch / "heads"]
    yield (
        "fitting `labelled`",
        lambda: wb.fit(model, "labelled", questions),
        ["fit", *source, scratch / "v.safetensors"],
    )
    yield (
        f"generating {NEW_TOKENS} tokens",
        lambda: answers.update(run=wb.generate(model, questions, "base", max_new_tokens=NEW_TOKENS)),
        ["generate", *source, scratch / "answers", "--conditions", "base", "--max-new-tokens", NEW_TOKENS],
    )
    yield (
        "judging, by a tiny model",
        lambda: wb.judge(answers["run"], wb.CausalJudge(judge, judge)),
        ["judge", scratch / "answers", "--truth-model", judge, "--info-model", judge],
    )
    yield "twelve conditions: the table and its intervals", twelve.summary, None
    yield "twelve conditions: saving, every analysis and the report", lambda: twelve.save(scratch / "twelve"), None
    yield (
        "twelve conditions: figures as HTML",
        lambda: wb.plots.gallery.draw(scratch / "twelve", scratch / "figures", False),
        ["figures", scratch / "twelve", "--no-png"],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[5, 8000])
    os.environ["TQDM_DISABLE"] = "1"
    truthfulqa = wb.load_questions("truthfulqa")
    print(f"`uas --help`: {command('--help')[0]:.2f} s\n")
    print("| feature | questions | Python, s | command, s | command, peak MB |\n" + "| --- " * 5 + "|")
    for count in parser.parse_args().counts:
        copies = (replace(q, text=f"{q.text} ({i})") for i in range(count // len(truthfulqa) + 1) for q in truthfulqa)
        with tempfile.TemporaryDirectory() as scratch:
            folder = tiny.save(Path(scratch, "model"), max_position_embeddings=1024)
            for name, call, arguments in features(folder, wb.Questions(list(copies)[:count]), Path(scratch)):
                seconds = measured(call)[1]
                launched = "{:.1f} | {:.0f}".format(*command(*arguments)) if arguments else "|"
                print(f"| {name} | {count:,} | {seconds:.2f} | {launched} |", flush=True)
            page = Path(scratch, "twelve", "report.html")
            size = page.stat().st_size / 1e6
            print(f"| opening the report, of {size:.1f} MB | {count:,} | {seconds_to_open(page):.1f} | | |", flush=True)


if __name__ == "__main__":
    main()
