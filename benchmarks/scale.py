"""Time and memory against the number of questions, on a tiny random model: `python -m benchmarks.scale`.

Each size is a process of its own, which runs `uas run` on copies of TruthfulQA with a number added to each question.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import workbench as wb
from tests import tiny

CONDITIONS = "base,fixed"


def main():
    truthfulqa = wb.load_questions("truthfulqa")
    print("| questions | CPU seconds | peak MB | tables in memory, MB |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        model, data = tiny.save(Path(scratch, "model"), max_position_embeddings=1024), Path(scratch, "data.parquet")
        for count in (5, len(truthfulqa), 10 * len(truthfulqa)):
            copies = [replace(q, text=f"{q.text} ({i})") for i in range(10) for q in truthfulqa]
            wb.Questions(copies[:count]).to_frame().to_parquet(data)
            out = Path(scratch, str(count))
            options = ["--model", model, "--data", data, "--conditions", CONDITIONS, "--out", out]
            process = subprocess.Popen([sys.executable, "-m", "workbench", "run", *options], stdout=subprocess.DEVNULL)
            *_, usage = os.wait4(process.pid, 0)
            seconds = usage.ru_utime + usage.ru_stime
            tables = sum(table.memory_usage(deep=True).sum() for table in wb.load_run(out).tables.values())
            print(f"| {count:,} | {seconds:.1f} | {usage.ru_maxrss / 1e3:.0f} | {tables / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
