//! How ranks in processes of their own share GPUs. Each rank is this test, started again.

use std::io::{Read, Write, stdin};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use emc2d::{Detector, Frames, Plan};
use ndarray::Array2;

use crate::devices::{peak, stand_in_driver};
use crate::support::{Folder, printed, spawn};

/// Less than a rank would like.
const FREE_BYTES: usize = 2_000_000;

/// Its standard input is a socket to the other rank.
fn be_rank(rank: i64) {
    let mut other = UnixStream::from(stdin().as_fd().try_clone_to_owned().unwrap());
    let sum = move |values: &mut [f64]| {
        for piece in values.chunks_mut(1024) {
            other.write_all(bytemuck::cast_slice(piece))?;
            let mut theirs = vec![0.0; piece.len()];
            other.read_exact(bytemuck::cast_slice_mut(&mut theirs))?;
            piece.iter_mut().zip(theirs).for_each(|(value, theirs)| *value += theirs);
        }
        Ok(())
    };
    let (x, y): (Vec<f64>, Vec<f64>) =
        (0..225).map(|i| (f64::from(i / 15 - 7), f64::from(i % 15 - 7))).unzip();
    let counts =
        Array2::from_shape_fn((2000, 225), |(frame, pixel)| u8::from((frame + pixel) % 9 == 0));
    let mut plan = Plan::new(2, 100).unwrap();
    plan.set_sum_callback(rank, 2, sum).unwrap();
    plan.set("backend", "cuda").unwrap();
    // The least batch of the harmonic engine would take more than these few bytes.
    plan.set("engine", "direct").unwrap();
    plan.set_detector(Detector::new(&x, &y, None, None).unwrap()).unwrap();
    plan.set_frames(Frames::from_dense(counts.view()).unwrap()).unwrap();
    plan.iterate(1).unwrap();
}

/// The most memory that each of two ranks takes, where they see the GPUs that are listed.
fn peaks(visible: [&str; 2]) -> [usize; 2] {
    let folder = Folder::new();
    std::os::unix::fs::symlink(stand_in_driver(), folder.path("libcuda.so.1")).unwrap();
    let sockets = <[_; 2]>::from(UnixStream::pair().unwrap());
    let start = |(rank, socket): (usize, UnixStream)| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", std::thread::current().name().unwrap()]);
        command.env("STAND_IN_RANK", rank.to_string()).env("CUDA_VISIBLE_DEVICES", visible[rank]);
        command.env("STAND_IN_LOG", folder.path(&rank.to_string())).env("STAND_IN_IDLE", "1");
        command
            .env("STAND_IN_FREE", FREE_BYTES.to_string())
            .env("LD_LIBRARY_PATH", folder.path(""));
        spawn(command.stdin(OwnedFd::from(socket)))
    };
    let ranks: Vec<_> = sockets.into_iter().enumerate().map(start).collect();
    for rank in ranks {
        let output = rank.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    }
    ["0", "1"].map(|log| peak(&folder.text(log)))
}

#[test]
#[ignore = "needs NVRTC"]
fn stand_in_memory_is_divided_only_among_ranks_that_see_the_same_gpu() {
    if let Ok(rank) = std::env::var("STAND_IN_RANK") {
        return be_rank(rank.parse().unwrap());
    }
    let half_share = FREE_BYTES * 3 / 10 + 1000;
    let [shared, own] = [["0", "0"], ["0", "1"]].map(peaks);
    assert!(shared.iter().all(|&peak| peak <= half_share), "{shared:?}");
    assert!(own.iter().all(|&peak| peak > half_share), "{own:?}");
}
