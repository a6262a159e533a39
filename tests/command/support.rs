//! A scratch folder in which the command runs.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hdf5::H5Type;
use hdf5::types::VarLenUnicode;
use ndarray::ArrayView;

/// A child inherits the lock on any HDF5 file that is open when it starts, so the two take turns.
pub fn hdf5_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn spawn(command: &mut Command) -> std::process::Child {
    let _turn = hdf5_turn();
    let piped = std::process::Stdio::piped;
    command.stdout(piped()).stderr(piped()).spawn().unwrap()
}

pub fn finish(command: &mut Command) -> Output {
    spawn(command).wait_with_output().unwrap()
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

#[derive(Clone, Copy)]
pub enum Limit {
    Memory,
    FileSize,
    OpenFiles,
}

pub fn limited(mut command: Command, limit: Limit, bytes: u64) -> Command {
    let resource = match limit {
        Limit::Memory => libc::RLIMIT_AS,
        Limit::FileSize => libc::RLIMIT_FSIZE,
        Limit::OpenFiles => libc::RLIMIT_NOFILE,
    };
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: setrlimit may be called between fork and exec.
    unsafe {
        command.pre_exec(move || match libc::setrlimit(resource, &limit) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    command
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "value {i} is {found}, not {expected}");
    }
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// The command with these arguments, split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_emc2d"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.path(""));
        command
    }

    /// Runs a line in `sh`, with the command on the path.
    pub fn shell(&self, line: &str) -> String {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_emc2d")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let output = finish(
            Command::new("sh").args(["-ec", line]).env("PATH", path).current_dir(self.path("")),
        );
        assert!(output.status.success(), "{line}\n{}", printed(&output));
        printed(&output)
    }

    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &str) -> String {
        let output = finish(&mut self.command(arguments));
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{}", printed(&output));
        printed(&output)
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.exits(0, arguments)
    }

    /// Requires one line of error that has all of `parts`, within 1 GB of memory.
    #[track_caller]
    pub fn fails(&self, arguments: &str, parts: &[&str]) {
        let output = finish(&mut limited(self.command(arguments), Limit::Memory, 1 << 30));
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments}\n{}", printed(&output));
        let lines: Vec<_> = errors.lines().filter(|line| !line.starts_with("warning: ")).collect();
        assert_eq!(lines.len(), 1, "{errors}");
        assert_has(lines[0], parts);
    }

    /// A short run on `input` into `name`; returns what it printed.
    #[track_caller]
    pub fn run(&self, input: &str, name: &str) -> String {
        self.ok(&format!("run {input} {SHORT_RUN} -o {name} --overwrite"))
    }

    /// Makes an HDF5 file, or adds to one.
    pub fn h5(&self, name: &str, fill: impl FnOnce(&hdf5::File)) {
        let _turn = hdf5_turn();
        // The oldest layout has no checksums, so a test can edit its bytes.
        let mut options = hdf5::File::with_options();
        fill(
            &options.with_fapl(|access| access.libver_earliest()).append(self.path(name)).unwrap(),
        );
    }

    pub fn with_dataset<T>(
        &self,
        file: &str,
        name: &str,
        read: impl FnOnce(&hdf5::Dataset) -> hdf5::Result<T>,
    ) -> T {
        let _turn = hdf5_turn();
        read(&hdf5::File::open(self.path(file)).unwrap().dataset(name).unwrap()).unwrap()
    }

    pub fn values(&self, file: &str, name: &str) -> Vec<f64> {
        self.with_dataset(file, name, |dataset| dataset.read_raw())
    }

    pub fn value(&self, file: &str, name: &str) -> f64 {
        self.values(file, name)[0]
    }

    pub fn string(&self, file: &str, name: &str) -> String {
        self.with_dataset(file, name, |dataset| dataset.read_scalar::<VarLenUnicode>()).into()
    }

    /// Requires the same bits in the model and in what it says of each frame.
    #[track_caller]
    pub fn assert_same_result(&self, first: &str, second: &str) {
        let names =
            ["iteration", "classes", "backgrounds", "class/weight", "history/log_likelihood"];
        let of_frames = ["class", "angle", "fluence", "background_weights", "occupancy"];
        for name in names
            .map(String::from)
            .into_iter()
            .chain(of_frames.map(|name| format!("frames/{name}")))
        {
            assert!(self.values(first, &name) == self.values(second, &name), "{name} differs");
        }
    }
}

pub const SHORT_RUN: &str = "--classes 2 --rotations 8 --iterations 2 --threads 2";

/// An empty shape makes a scalar.
pub fn put<T: H5Type>(file: &hdf5::File, name: &str, shape: &[usize], values: &[T]) {
    let values = ArrayView::from_shape(shape, values).unwrap();
    file.new_dataset_builder().with_data(values).create(name).unwrap();
}
