"""The jobs against the command, which must be on the PATH."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

import emc2d

# A name that is a flag, and would break a line, a cell or a shell's word.
ODD = '--help, "$(x)"\nemc2d done .cxi'
SHORT = {"classes": 2, "rotations": 12, "iterations": 3, "threads": 2, "backend": "cpu"}
ENDLESS = SHORT | {"iterations": 10**6}


def command(line):
    return subprocess.run(f"emc2d {line}", shell=True, check=True, capture_output=True, text=True)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    command(f"simulate {folder} --runs 2 --frames 200 --radius 12 --classes 2")
    with h5py.File(folder / "run1.cxi", "a") as file:
        file["train"] = 2**63 + np.arange(100, dtype=np.uint64)
    emc2d.run(folder / "run1.cxi", output=folder / "result.h5", **SHORT)
    return folder


@pytest.fixture(autouse=True)
def result(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "copy"))
    return emc2d.Result("result.h5")


class Bar:
    def __init__(self, action=lambda: None):
        self.count, self.action = 0, action

    def update(self, n):
        self.count += n
        if self.count == 3:
            self.action()


def test_a_run_has_the_bits_of_the_command_and_prints_nothing(capfd, caplog):
    flags = {"fit_fluence": False, "beam_centre": (-0.5, 0), "mask": None, "overwrite": False}
    bar, files = Bar(), sorted(Path().glob("run*.cxi"))
    with caplog.at_level(logging.INFO, "emc2d"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours = emc2d.run(files, output="a.h5", progress=bar, **SHORT, **flags)
    short = " ".join(f"--{name} {value}" for name, value in SHORT.items())
    command(f"run run*.cxi -o b.h5 {short} --fit-fluence 0 --beam-centre -0.5,0")
    with h5py.File("b.h5") as theirs:
        assert np.array_equal(ours.classes(), theirs["classes"])
        assert np.array_equal(ours.labels(), theirs["frames/label"])
    assert bar.count == 3 and "after 3 iterations" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_a_result_opens_without_its_frames_and_draws_itself():
    emc2d.run("run1.cxi", output="own.h5", **SHORT)
    os.remove("run1.cxi")
    result = pickle.loads(pickle.dumps(emc2d.Result("own.h5")))
    with h5py.File(result) as file:
        assert np.array_equal(result.array("model_error"), file["frames/model_error"])
        counts = file["class/count"][()]
    assert "100 frames, 2 classes" in repr(result)
    gallery = result._repr_html_()
    assert gallery.count("<img") == 2 and f"<span>{counts[1]} frames" in gallery
    panel = result.plot().axes[1]
    assert panel.get_title() == f"1: {counts[1]} frames"
    drawn = panel.images[0].get_array()
    assert drawn.argmax() == result.classes()[1].T.argmax() and drawn.mask[0, 0]


def test_only_the_plot_needs_matplotlib():
    code = "import sys; sys.modules['matplotlib'] = None; import emc2d\n"
    code += "assert '<img' in emc2d.Result('result.h5')._repr_html_()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_select_gives_a_table_or_writes_files(result):
    cuts = {"classes": np.array([1]), "where": ["photons>300", "photons<700"]}
    table, photons = emc2d.select(result, column="/train", **cuts), result.array("photons")
    expected = np.flatnonzero((result.labels() == 1) & (photons > 300) & (photons < 700))
    assert expected.size and np.array_equal(table["frame"], expected)
    assert table["/train"].tolist() == [2**63 + int(frame) for frame in expected]
    assert table["angle"].dtype == float and table["file"][0].endswith("run1.cxi")
    assert emc2d.select(result, where="photons<0")["frame"].size == 0
    emc2d.select(result, format="dragonfly", output=Path("project"), **cuts)
    assert len(Path("project/frames.csv").read_text().splitlines()) == 1 + expected.size


def test_jobs_go_on_from_a_result(result):
    second = emc2d.run(from_=result, keep=[0], output="second.h5", iterations=2)
    assert second.get("n_frames") == np.sum(result.labels() == 0)
    more = emc2d.run("run2.cxi", from_=result, output="more.h5", iterations=1)
    assert more.get("n_frames") == 200
    labelled = emc2d.classify("run2.cxi", model=result, output="labels.h5")
    assert np.array_equal(labelled.classes(), result.classes())
    assert (
        emc2d.compare(result, more, classes=0)
        == command(f"compare {result.path} {more.path} --classes 0").stdout
    )


def test_inspect_and_report_write_their_pages(result):
    text = emc2d.inspect("run1.cxi", output="frames.html")
    assert "would choose rotations" in text and repr(text) == text
    assert "The mean frame" in Path("frames.html").read_text()
    with pytest.warns(RuntimeWarning, match="no frames") as caught:
        shutil.copy("run1.cxi", "gone.cxi")
        gone = emc2d.run("gone.cxi", output="gone.h5", **SHORT)
        os.remove("gone.cxi")
        emc2d.report(gone, output="page.html")
    assert caught[0].filename == __file__ and "Class 1" in Path("page.html").read_text()


def test_names_stay_names():
    with pytest.raises(emc2d.FileError) as failure:
        emc2d.run(ODD, output="odd.h5", **SHORT)
    assert ODD in str(failure.value)
    os.rename("run1.cxi", ODD)
    result = emc2d.run(ODD, output="-odd.h5", **SHORT)
    assert emc2d.select(result)["file"][0] == str(Path(ODD).absolute())


@pytest.mark.parametrize(
    ("job", "kind", "words"),
    [
        (lambda: emc2d.run("run1.cxi", output="result.h5"), "file", "exists"),
        (lambda: emc2d.run("run1.cxi", output="x.h5", clases=2), "argument", "--classes"),
        (lambda: emc2d.run(output="x.h5"), "argument", "PHOTONS"),
        (lambda: emc2d.run([], from_="result.h5", output="x.h5"), "argument", "is empty"),
        (lambda: emc2d.classify(iter([]), model="result.h5", output="x.h5"), "argument", "empty"),
        (lambda: emc2d.run("run1.cxi", output="x.h5", progress=print), "argument", "a bar"),
        (lambda: emc2d.run(output="result.h5", resume=True, classes=5), "state", "not 5"),
        (lambda: emc2d.select("result.h5", classes=[]), "argument", "must be a class"),
        (lambda: emc2d.select("result.h5", classes=[True, False]), "argument", "bool"),
        (lambda: emc2d.select("result.h5", classes=False), "argument", "classes"),
        (lambda: emc2d.select("result.h5", format="blacklist"), "argument", "needs an output"),
        (lambda: emc2d.select("result.h5", output="x.cxi"), "argument", "no CXI"),
        (lambda: emc2d.inspect("run1.cxi", mask=np.eye(25)), "argument", "ndarray"),
        (lambda: emc2d.inspect("a\0b"), "argument", "NUL"),
    ],
)
def test_failures_are_exceptions_of_their_kind(job, kind, words):
    with pytest.raises(emc2d.Error, match=words) as failure:
        job()
    assert failure.value.kind == kind


def test_ctrl_c_saves_the_run():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        bar = Bar(lambda: signal.raise_signal(signal.SIGINT))
        emc2d.run("run1.cxi", output="x.h5", progress=bar, **ENDLESS)
    done = emc2d.Result("x.h5").get("iteration")
    assert done >= 3
    assert emc2d.run(output="x.h5", resume=True, iterations=done + 1).get("iteration") == done + 1


def test_a_run_saves_and_stops_when_python_is_killed():
    code = "import os, types, emc2d\nbar = types.SimpleNamespace(update=lambda n: os._exit(7))\n"
    code += f"emc2d.run('run1.cxi', output='x.h5', progress=bar, **{ENDLESS})"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 7
    deadline = time.monotonic() + 60
    while not Path("x.h5").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert emc2d.Result("x.h5").get("iteration") >= 1


def test_a_job_runs_alone_in_a_rank_that_ignores_its_children(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert emc2d.run("run1.cxi", output="x.h5", **SHORT).get("n_frames") == 100
        with pytest.raises(emc2d.FileError):
            emc2d.run("run1.cxi", output="x.h5", **SHORT)
    finally:
        signal.signal(signal.SIGCHLD, before)
