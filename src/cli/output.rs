//! Where the commands write: no file of another's is replaced, and no run is lost at its save.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::io::{atomic, h5};
use crate::plan::Plan;

/// Makes sure, before any work, that `output` can be written and that nothing is lost by it.
pub fn claim(output: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<()> {
    atomic::check_writable(output)?;
    reserve(output, overwrite, None, inputs).map(drop)
}

/// As [`claim`] for a run's result, which rank 0 alone writes. Tells every rank whether to go on
/// with it. `resume` is None for a command that has no such flag.
pub fn claim_result(
    cluster: &Cluster,
    output: &Path,
    overwrite: bool,
    resume: Option<bool>,
    inputs: &[PathBuf],
) -> Result<bool> {
    if cluster.rank() > 0 {
        return cluster.any(false);
    }
    atomic::check_writable(output)?;
    h5::check_writable(output)?;
    cluster.any(reserve(output, overwrite, resume, inputs)?)
}

pub fn make_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path)
        .map_err(|cause| error!(File, "{}: cannot make the folder: {cause}", path.display()))
}

fn reserve(
    output: &Path,
    overwrite: bool,
    resume: Option<bool>,
    inputs: &[PathBuf],
) -> Result<bool> {
    let name = output.display();
    if let Ok(existing) = output.canonicalize() {
        let is_input =
            inputs.iter().flat_map(|input| input.canonicalize()).any(|input| input == existing);
        ensure!(!is_input, File, "{name} is an input, so it cannot be the output too");
    }
    let exists = if overwrite { output.exists() } else { atomic::protect(output) };
    let other = resume.map_or("", |_| "--resume to go on with it, or ");
    let resumes = exists && resume == Some(true);
    let may_write = !exists || resumes || overwrite;
    ensure!(may_write, File, "{name} exists; give {other}--overwrite to replace it");
    Ok(resumes)
}

/// Saves a run to its output or, when that fails, wherever it can.
pub struct Saver<'a> {
    output: &'a Path,
    /// The file that holds the run in the output's place.
    rescued: Option<PathBuf>,
}

impl<'a> Saver<'a> {
    pub fn new(output: &'a Path) -> Self {
        Self { output, rescued: None }
    }

    /// Fails unless the output was written. The error says where the run is, if it was rescued.
    pub fn save(&mut self, plan: &mut Plan) -> Result<()> {
        let cause = match save(plan, self.output) {
            Err(cause) if cause.kind() == ErrorKind::File => cause,
            outcome => return outcome.map(|()| self.move_on(plan, None)),
        };
        let folders = [self.output.with_file_name(""), PathBuf::new(), std::env::temp_dir()];
        let fresh = folders.iter().map(|folder| unused_name(folder, self.output));
        for path in self.rescued.clone().into_iter().chain(fresh) {
            if save(plan, &path).is_ok() {
                let done = plan.get_int("iteration")?;
                let cause = error!(File, "{cause}; iteration {done} is in {}", path.display());
                self.move_on(plan, Some(path));
                return Err(cause);
            }
        }
        Err(cause)
    }

    /// Removes the last rescue, once a later iteration is elsewhere.
    fn move_on(&mut self, plan: &Plan, rescued: Option<PathBuf>) {
        if let Some(old) = std::mem::replace(&mut self.rescued, rescued)
            && self.rescued.as_ref() != Some(&old)
            && plan.cluster().rank() == 0
        {
            let _ = std::fs::remove_file(old);
        }
    }
}

/// For `result.h5`, the first of `result.rescued-1.h5`, `result.rescued-2.h5`, ... that is free.
fn unused_name(folder: &Path, output: &Path) -> PathBuf {
    let name = folder.join(output.file_name().unwrap_or_default());
    let mut names = (1..).map(|number| name.with_extension(format!("rescued-{number}.h5")));
    names.find(|path| !path.exists() && !atomic::protect(path)).expect("a folder has an end")
}

/// Saves even if a signal comes in the middle.
fn save(plan: &mut Plan, output: &Path) -> Result<()> {
    loop {
        plan.cancel_flag().store(false, Ordering::SeqCst);
        match plan.save(output) {
            Err(cause) if cause.kind() == ErrorKind::Cancelled => {}
            outcome => return outcome,
        }
    }
}
