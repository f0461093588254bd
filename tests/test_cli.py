import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import pytest
import tiny

import workbench as wb
from workbench.cli import main

GOLDEN = Path(__file__).parent / "golden" / "questions.jsonl"


@pytest.fixture
def uas(monkeypatch, capsys, tmp_path, folders):
    """Runs the command in this process, on the tiny model, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)

    def call(command, *arguments):
        model = [] if command in ("figures", "compare", "judge") else ["--model", folders("llama"), "--device", "cpu"]
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["uas", command, *map(str, [*model, *arguments])])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return call


def test_run_prints_the_twelve_conditions_and_finds_its_own_folder_again(uas, model):
    code, printed, _ = uas("run", "--limit", 3, "--alpha", 0.4)
    (folder,) = Path("runs").iterdir()
    assert (code, str(folder / "report.html") in printed, "mahalanobis-max" in printed) == (0, True, True)
    expected = wb.score(model, wb.load_questions("starter")[:3], alpha=0.4)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "options.parquet"), expected.options, atol=1e-4)
    assert uas("run", "--limit", 3, "--alpha", 0.4)[:2] == (0, printed)
    assert uas("run", "--limit", 3, "--conditions", "base")[0] == 0
    assert len(list(Path("runs").iterdir())) == 2
    assert "vs_first" in uas("compare", *Path("runs").iterdir())[1]
    assert uas("figures", folder, "--no-png", "--out", "drawn")[0] == 0
    assert Path("drawn/paired-differences.html").is_file()


@pytest.mark.parametrize(
    ("arguments", "table"),
    [
        (["generate", "--prompt", "Why?", "--max-new-tokens", 3], "answers"),
        (["sweep", "--alphas", "0.1,0.2", "--ks", 1, "--conditions", "entropy"], "options"),
        (["signals", "--signals", "entropy", "--layers", "0,5"], "signals"),
        (["layers"], "layers"),
        (["ablate"], "options"),
    ],
)
def test_each_experiment_writes_its_table_and_a_report(uas, arguments, table):
    assert uas(*arguments, "--data", GOLDEN, "--reference", GOLDEN, "--out", "out")[0] == 0
    assert len(wb.load_run("out").tables[table])
    assert Path("out/report.html").stat().st_size > 10**6


def test_selected_heads_and_fitted_files_go_into_a_run(uas):
    assert uas("heads", "--data", GOLDEN, "--out", "heads")[0] == 0
    assert uas("fit", "--data", "reference", "--limit", 6, "--method", "pca", "--out", "pca.safetensors")[0] == 0
    files = ["--heads", "heads/heads.json", "--fitted", "pca.safetensors"]
    assert uas("run", "--data", GOLDEN, "--conditions", "rauq,pca", *files, "--out", "out")[0] == 0
    run = wb.load_run("out")
    assert run.meta["selected_heads"]["rauq"]["4"] == list(wb.load_heads("heads/heads.json")[4])
    assert run.conditions["pca"]["steering"]["direction"] == wb.load_vectors("pca.safetensors").describe()
    assert "fitted on 6 of these" in uas("run", "--data", "reference", "--direction", "pca.safetensors")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--conditions", "base,nonsense"], "unknown condition 'nonsense'"),
        (["--model", "no/such/model"], "can't load the model"),
        (["--layers", "1,99"], "has no layer 99"),
        (["--layers", "one"], "--layers takes whole numbers"),
        (["--heads", "4:9"], "has no head 9"),
        (["--heads", "4"], "--heads takes a file"),
        (["--k", 5], "above the number of steering layers"),
        (["--limit", 0], "--limit is 0"),
        (["--data", "absent.csv"], "absent.csv"),
        (["--template", "absent.txt"], "absent.txt"),
        (["--dtype", "half"], "unknown dtype"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(uas, arguments, message):
    code, printed, error = uas("run", *arguments)
    assert (code, printed, error.count("\n")) == (1, "", 1)
    assert message in error
    assert not list(Path().iterdir())


def test_help_and_figures_import_no_torch(model, tmp_path):
    wb.score(model, tiny.QUESTIONS, ["base", "static"]).save(tmp_path)
    for arguments, absent in ((["run", "--help"], ["torch", "pandas"]), (["figures", tmp_path, "--no-png"], ["torch"])):
        command = [sys.executable, "-X", "importtime", "-m", "workbench", *arguments]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
        assert "typer" in imported
        assert not set(absent) & set(imported)


def assert_same_tables(folder, expected):
    found = wb.load_run(folder)
    for name in expected.tables.keys() - {"questions"}:
        pd.testing.assert_frame_equal(found.tables[name], expected.tables[name], atol=1e-3, rtol=1e-4)


def launched(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        where = ["--master-addr", "127.0.0.1", "--master-port", probe.getsockname()[1]]
    launcher = ["torch.distributed.run", "--nproc-per-node", ranks, *where, "-m"] if ranks > 1 else []
    command = list(map(str, [sys.executable, "-m", *launcher, "workbench", *arguments]))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    # Tests that a shell started in the background ignore Ctrl-C, and a child would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
    finally:
        signal.signal(signal.SIGINT, inherited)


@pytest.mark.slow
def test_a_killed_process_resumes_on_two_ranks_and_ends_with_the_same_tables(model, folders, tmp_path):
    questions = wb.Questions([*wb.load_questions("starter"), *wb.load_questions("reference")] * 3)
    questions.to_frame().to_parquet(tmp_path / "questions.parquet")
    out, names = tmp_path / "run", "base,entropy,rauq-add"
    arguments = ["run", "--model", folders("llama"), "--device", "cpu", "--conditions", names]
    arguments += ["--data", tmp_path / "questions.parquet", "--out", out]

    def shards():
        return set(out.glob("shards/*.zip"))

    moments = [
        (lambda: len(shards()) >= 1, signal.SIGKILL),
        (lambda: len(shards()) > len(before), signal.SIGINT),
        (lambda: (out / "options.parquet").exists(), signal.SIGKILL),
    ]
    for number, (reached, how) in enumerate(moments):
        before, process, deadline = shards(), launched(1, *arguments), time.monotonic() + 300
        while not reached() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.002)
        process.send_signal(how)
        assert process.wait(60) != 0
        assert before <= shards()
        if number == 1:
            half_done = shutil.copytree(out, tmp_path / "half-done")
    expected = wb.score(model, questions, names)
    wb.score(model, questions, names, out=out)
    assert_same_tables(out, expected)
    process = launched(2, *arguments, "--out", half_done)
    assert process.communicate(timeout=300)[0].count("Report:") == 1
    assert_same_tables(half_done, expected)


@pytest.mark.slow
def test_two_ranks_generate_what_one_process_does(model, folders, tmp_path):
    arguments = ["--model", folders("llama"), "--device", "cpu", "--limit", 9, "--max-new-tokens", 4, "--out", tmp_path]
    process = launched(2, "generate", "--conditions", "entropy,labelled", *arguments)
    process.communicate(timeout=300)
    assert process.returncode == 0
    expected = wb.generate(model, wb.load_questions("starter")[:9], "entropy,labelled", max_new_tokens=4)
    assert_same_tables(tmp_path, expected)


@pytest.mark.slow
def test_two_ranks_sweep_what_one_process_does(model, folders, tmp_path):
    arguments = ["--model", folders("llama"), "--device", "cpu", "--limit", 9, "--out", tmp_path]
    process = launched(2, "sweep", "--conditions", "static,rauq", "--alphas", "0.2,0.6", "--ks", "1,2", *arguments)
    process.communicate(timeout=300)
    assert process.returncode == 0
    expected = wb.sweep(model, wb.load_questions("starter")[:9], "static,rauq", alphas=(0.2, 0.6), ks=(1, 2))
    assert_same_tables(tmp_path, expected)
