"""The package against the C program's answer, in the file that EMC2D_MIXTURE names."""

import copy
import gc
import io
import os
import pickle
import queue
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.sparse
import tqdm

import emc2d

NUMBERS = np.array(Path(os.environ["EMC2D_MIXTURE"]).read_text().split(), float)
N_PIXELS, N_FRAMES, SIDE = map(int, NUMBERS[:3])
X, Y, COUNTS, LABELS, CLASSES = np.split(
    NUMBERS[3:], np.cumsum([N_PIXELS, N_PIXELS, N_FRAMES * N_PIXELS, N_FRAMES])
)
COUNTS, CLASSES = COUNTS.reshape(N_FRAMES, N_PIXELS), CLASSES.reshape(3, SIDE, SIDE)
PANEL = 15, 12


def start():
    plan = emc2d.Plan(3, 24, backend="cpu", threads=2, seed=7)
    plan.set_detector(X.reshape(PANEL), Y.reshape(PANEL))
    plan.set_frames(COUNTS)
    return plan


@pytest.fixture
def plan():
    with start() as plan:
        yield plan


def finishes_as_c_did(plan):
    return plan.converge() and np.array_equal(plan.classes(), CLASSES)


def test_a_plan_without_numbers_chooses_them():
    with emc2d.Plan(backend="cpu") as plan:
        plan.set_detector(X, Y)
        plan.set_frames(COUNTS)
        assert plan.converge()
        count, side = plan.get("n_classes"), plan.get("image_size")
        assert plan.classes().shape == (count, side, side)
        assert plan.log_likelihoods().shape == (N_FRAMES, count, plan.get("n_rotations"))
        assert f"classes {count}:" in plan.get("choices")


def test_same_classes_as_c(plan):
    assert finishes_as_c_did(plan)
    found, likeliest = plan.assignments(), plan.posterior(3, range(4, 6))
    assert np.array_equal(found.classes, LABELS)
    assert np.array_equal(likeliest.classes[:, 0], LABELS[4:6])
    assert np.array_equal(likeliest.angles[:, 0], found.angles[4:6])
    assert np.array_equal(plan.array("occupancy").argmax(1), LABELS)
    assert np.array_equal(plan.log_likelihoods().max(2).argmax(1), LABELS)
    assert all(plan.array(row["name"]).ndim for row in emc2d.describe("arrays"))


def test_labelling_other_frames_and_looking_at_them(plan):
    plan.converge()
    plan.set_frames(COUNTS[1:])
    with pytest.warns(RuntimeWarning, match="emc2d_label"):
        plan.assignments()
    plan.label()
    assert np.array_equal(plan.array("label"), LABELS[1:])
    assert np.array_equal(plan.classes(), CLASSES)
    assert np.array_equal(plan.counts(0), COUNTS[1].reshape(PANEL))
    assert np.array_equal(plan.pixel_positions(), [X.reshape(PANEL), Y.reshape(PANEL)])


def test_x_is_the_first_index_of_an_image():
    y, x = np.mgrid[-3:4, -4:5]
    plan = emc2d.Plan(1, 1, prior=0)
    plan.set_detector(x, y)
    plan.set_frames(np.where((x == 3) & (y == -1), 50, 1))
    plan.iterate(3)
    image = plan.classes()[0]
    centre = len(image) // 2
    assert image[centre + 3, centre - 1] == image.max()

    images = np.ones((1, *image.shape), order="F")
    images[0, centre - 2, centre + 1] = 50
    plan.set_array("classes", images)
    with pytest.warns(RuntimeWarning, match="not been fitted"):
        expected = plan.expected_counts(0)
    assert expected[(x == -2) & (y == 1)] == expected.max()


FORMS = {
    **{code: COUNTS.astype(code) for code in [*"BbHhIiQqefg", ">u2", ">f8"]},
    "lists": COUNTS.tolist(),
    "column-major": np.asfortranarray(COUNTS),
    "strided": np.repeat(COUNTS[::-1], 2, axis=1)[::-1, ::2],
    "unaligned": np.frombuffer(b"\0" + COUNTS.tobytes(), offset=1).reshape(COUNTS.shape),
    "panels": COUNTS.reshape(-1, *PANEL),
    "trains": COUNTS.reshape(5, -1, *PANEL),
    "csr": scipy.sparse.csr_array(COUNTS),
    "csc": scipy.sparse.csc_matrix(COUNTS.astype("u1")),
    "coo": scipy.sparse.coo_array(COUNTS.astype("i8")),
    "list of frames": list(COUNTS.reshape(-1, *PANEL)),
    "list of batches": [COUNTS[:9], scipy.sparse.csr_array(COUNTS[9:20]), COUNTS[20:]],
    "iterator": iter(np.array_split(COUNTS.reshape(-1, *PANEL), 7)),
    "by hand": emc2d.SparseFrames(
        np.arange(N_FRAMES + 1) * N_PIXELS, np.tile(range(N_PIXELS), N_FRAMES), COUNTS.ravel()
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_frames_is_the_same(plan, form):
    expected = plan.get("frames_checksum")
    plan.set_frames(COUNTS[0] > 0)
    assert plan.get("frames_checksum") != expected
    plan.set_frames(FORMS[form])
    assert plan.get("frames_checksum") == expected


def test_batches_and_a_column_major_detector(plan):
    x, y = (np.asfortranarray(values.reshape(PANEL)) for values in (X, Y))
    plan.set_detector(x, y, np.ones(PANEL, "f4"), np.zeros(PANEL))
    plan.set_frames(COUNTS[:10])
    plan.add_frames(COUNTS[10].reshape(PANEL))
    plan.add_frames(scipy.sparse.csr_array(COUNTS[11:]))
    assert finishes_as_c_did(plan)


def test_a_dataset_is_read_in_whole_chunks_and_never_at_once(plan, tmp_path, monkeypatch):
    expected, lengths, read = plan.get("frames_checksum"), [], h5py.Dataset.__getitem__

    def watched(dataset, frames):
        lengths.append(len(batch := read(dataset, frames)))
        return batch

    monkeypatch.setattr("emc2d._batches._BATCH_PIXELS", 50 * N_PIXELS)
    monkeypatch.setattr(h5py.Dataset, "__getitem__", watched)
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        file.create_dataset("all", data=FORMS["panels"], dtype="i2", chunks=(16, *PANEL))
        plan.set_frames(file["all"])
        assert plan.get("frames_checksum") == expected and lengths == [48, 48, 48, 6]
        plan.add_frames([file["all"], file.create_dataset("one", data=FORMS["panels"][0])])
    assert plan.get("n_frames") == 2 * N_FRAMES + 1


def test_a_dataset_of_trains_is_read_a_train_at_a_time(plan, tmp_path, monkeypatch):
    expected = plan.get("frames_checksum")
    monkeypatch.delattr(h5py.Dataset, "__array__")
    with h5py.File(tmp_path / "trains.h5", "w") as file:
        parts = np.split(FORMS["trains"], [2])
        plan.set_frames([file.create_dataset(str(len(part)), data=part) for part in parts])
    assert plan.get("frames_checksum") == expected


def test_a_refused_batch_is_placed_and_no_batches_are_no_frames(plan):
    with pytest.raises(emc2d.ArgumentError, match="after the plan's 9 frames: frame 0"):
        plan.set_frames(batch for batch in (COUNTS[:9], COUNTS[9:] - 1))
    with pytest.warns(RuntimeWarning, match="read only once"):
        plan.set_frames(iter(()))
    assert plan.get("n_frames") == 0


def test_a_bar_counts_iterations_and_stops_nothing(plan, capsys):
    # With no least interval, each of its updates returns True.
    with tqdm.tqdm(file=io.StringIO(), mininterval=0) as bar:
        plan.iterate(3, progress=bar)
    assert bar.n == plan.get("iteration") == 3
    plan.iterate(2, progress=True)
    assert "2/2" in capsys.readouterr().err


MISTAKES = {
    "shape \\(180, 150\\)": lambda plan: plan.set_frames(COUNTS.T),
    "shape \\(150, 12, 15\\)": lambda plan: plan.set_frames(FORMS["panels"].swapaxes(1, 2)),
    "each row of frames": lambda plan: plan.set_frames(FORMS["csr"].T),
    "holds 0.5": lambda plan: plan.set_frames(0 * COUNTS + 0.5),
    "holds -1": lambda plan: plan.set_frames(np.full(PANEL, -1, "i1")),
    "holds 4294967297": lambda plan: plan.set_frames(np.full(PANEL, 2**32 + 1)),
    "which is no int32": lambda plan: plan.set_frames(FORMS["csr"] / 4),
    "is 4294967296, which": lambda plan: plan.set_frames(emc2d.SparseFrames([0, 1], [2**32], [1])),
    "counts has the shape": lambda plan: plan.set_frames(emc2d.SparseFrames([0, 2], [0, 1], [1])),
    "not complex128": lambda plan: plan.set_frames(COUNTS + 1j),
    "masked values": lambda plan: plan.set_frames(np.ma.masked_equal(COUNTS, 1)),
    "y has the shape": lambda plan: plan.set_detector(X, Y[1:]),
    "booleans": lambda plan: plan.set_detector(X, Y, mask=X > 0),
    "is 256": lambda plan: plan.set_detector(X, Y, mask=np.full(N_PIXELS, 256)),
    "classes has the shape": lambda plan: plan.set_array("classes", CLASSES.T),
    "voxel_size": lambda plan: plan.set(voxelsize=2),
    "64 bits": lambda plan: plan.set(seed=2**64),
    "NUL": lambda plan: plan.set(method="auto\0x"),
    "NoneType": lambda plan: plan.set(seed=None),
    "n_frames": lambda plan: plan.get("nframes"),
    "a bar or a function": lambda plan: plan.iterate(progress="yes"),
    "there are 150": lambda plan: plan.counts(150),
    "negative": lambda plan: plan.iterate(-1),
    "step of 1": lambda plan: plan.log_likelihoods(range(0, 4, 2)),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(plan, words):
    with pytest.raises(ValueError, match=words) as caught:
        MISTAKES[words](plan)
    assert caught.value.kind == "argument"
    assert finishes_as_c_did(plan)


def test_a_closed_plan_is_refused_and_none_can_be_copied(plan):
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(plan)
    plan.close()
    with pytest.raises(emc2d.Error, match="closed") as caught:
        plan.iterate()
    # Errors cross to the parent of a process pool.
    assert pickle.loads(pickle.dumps(caught.value)).kind == "state"


def test_options_facts_and_backgrounds(plan):
    plan.set(beta=np.float32(0.25), split_merge=np.False_, seed=2**62 + 1)
    found = [plan.get(name) for name in ("beta", "split_merge", "seed", "backend", "n_frames")]
    assert found == [0.25, 0, 2**62 + 1, "cpu", N_FRAMES]
    plan.set_backgrounds(FORMS["panels"][:2])
    assert np.array_equal(plan.array("backgrounds"), COUNTS[:2])
    plan.set_backgrounds(None)
    assert plan.get("n_backgrounds") == 0
    assert {row["name"]: row["default"] for row in emc2d.describe("options")}["symmetry"] == "1"
    assert emc2d.describe("devices")[-1]["backend"] == "cpu"
    assert emc2d.compute_correction([0, 3], [0, 0], 4, 2, "y") == pytest.approx([0.125, 0.064])


def test_a_warning_points_at_the_caller(plan):
    plan.add_frames(np.zeros(PANEL))
    with pytest.warns(RuntimeWarning, match="no photon") as caught:
        plan.iterate()
    assert [warning.filename for warning in caught] == [__file__]
    assert plan.assignments().classes[-1] == -1


def test_progress_stops_a_run_that_a_loaded_plan_finishes(plan, tmp_path):
    assert not plan.converge(100, progress=lambda plan: plan.get("iteration") == 3)
    assert plan.get("iteration") == 3
    plan.save(tmp_path / "result.h5")
    loaded = emc2d.Plan.load(tmp_path / "result.h5", threads=2)
    loaded.set_frames(COUNTS)
    assert finishes_as_c_did(loaded)
    other = start()
    other.read_classes(tmp_path / "result.h5")
    assert other.classes() == pytest.approx(plan.classes(), rel=1e-3, abs=1e-6)


def test_reading_files(plan, tmp_path):
    subprocess.run(["emc2d", "simulate", tmp_path, "--frames=9", "--radius=8", "--cxi"], check=True)
    with pytest.warns(RuntimeWarning, match="more than once"):
        plan.read_files([tmp_path / "frames.cxi"] * 2, beam_centre=(0.5, 1), bin=None)
    assert plan.get("n_frames") == 18
    with pytest.raises(OSError, match=r"absent\.emc"):
        plan.read_files(tmp_path / "absent.emc")


def test_two_ranks_one_of_which_stops_both(plan):
    queues = queue.Queue(), queue.Queue()

    def solve(rank):
        def add_up(values):
            queues[rank].put(values.copy())
            values += queues[1 - rank].get(timeout=60)

        own = start()
        own.set_sum_callback(rank, 2, add_up)
        own.set_frames(np.split(COUNTS, [50])[rank])
        own.iterate(9, progress=lambda plan: rank == 1 and plan.get("iteration") == 2)
        return own.get("log_likelihood")

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.submit(solve, 0), pool.submit(solve, 1)
    plan.iterate(2)
    assert second.result() == pytest.approx(plan.get("log_likelihood"), rel=1e-4)
    assert str(first.exception()).startswith("rank 1: cancelled")


def test_an_exception_from_a_callback_comes_out_of_the_call(plan):
    with pytest.raises(ZeroDivisionError):
        plan.set_sum_callback(0, 2, lambda values: 1 / 0)
    with pytest.raises(emc2d.Error, match="only getters"):
        plan.iterate(5, progress=lambda plan: plan.iterate())
    plan.set_sum_callback(0, 1, None)
    assert plan.get("iteration") == 1 and finishes_as_c_did(plan)


def test_ctrl_c_leaves_the_plan_whole(plan):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    plan.iterate()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        plan.iterate(10**9)
    plan.iterate()
    undisturbed = start()
    undisturbed.iterate(plan.get("iteration"))
    assert np.array_equal(plan.classes(), undisturbed.classes())


def test_ctrl_c_does_not_wait_for_the_iteration():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, y = np.mgrid[-60:61, -60:61]
    plan = emc2d.Plan(64, 4096, backend="cpu", engine="direct", threads=1)
    plan.set_detector(x, y)
    plan.set_frames(np.ones((400, *x.shape), np.uint8))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        plan.iterate()
    assert plan.get("iteration") == 0


def test_another_thread_cancels(plan):
    def press(plan):
        thread = threading.Thread(target=plan.cancel)
        thread.start()
        thread.join()

    with pytest.raises(emc2d.Error) as caught:
        plan.iterate(9, progress=press)
    assert caught.value.kind == "cancelled" and plan.get("iteration") == 1
    plan.cancel()
    assert finishes_as_c_did(plan)


def test_the_finaliser_ends_the_workers():
    def threads():
        return set(os.listdir("/proc/self/task"))

    before, plan = threads(), start()
    plan.iterate()
    workers = threads() - before
    del plan
    gc.collect()
    # The kernel may list a thread for a moment after it has been joined.
    assert workers and any(time.sleep(0.01) or not workers & threads() for _ in range(1000))
