//! A command that a launcher such as `mpirun` or `srun` has started several times.

use std::collections::BTreeMap;

use super::caller;
use super::console::{complain, set_silent};
use crate::cluster::{Cluster, mpi};
use crate::error::{Result, ensure};

/// Where launchers put the number of ranks: Open MPI; MPICH and Intel MPI; MVAPICH; Slurm's `srun`.
const SIZES: [&str; 4] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Where others put only this rank's number.
const RANKS: [&str; 3] = ["PMIX_RANK", "PMI_RANK", "PALS_RANKID"];

/// What the launchers that may be started from a shell of Slurm's set, and Slurm does not.
const NOT_SLURMS: [&str; 4] =
    ["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_SIZE", "PALS_RANKID"];

fn first_set(names: &[&'static str]) -> Option<(&'static str, usize)> {
    names.iter().find_map(|&name| Some((name, std::env::var(name).ok()?.parse().ok()?)))
}

/// Whether this was typed in the shell of `srun --pty bash`, whose variables tell of tasks that run
/// no emc2d. The tasks of a second `srun` inherit its port, but not its terminal.
fn is_in_slurms_shell() -> bool {
    let number = |name| first_set(&[name]).map(|(_, value)| value);
    number("SLURM_PTY_PORT").is_some()
        && number("SLURM_PROCID").unwrap_or(0) == 0
        && number("SLURM_TASK_PID") != Some(std::process::id() as usize)
        && first_set(&NOT_SLURMS).is_none()
        // Only with MPI would other ranks wait for this one.
        && (!cfg!(feature = "mpi") || std::fs::File::open("/dev/tty").is_ok())
}

/// Runs `work` on all the ranks that were launched, or alone.
pub fn launched(work: impl FnOnce(&Cluster) -> Result<()>) -> Result<()> {
    let (name, value, least_ranks) = match (first_set(&SIZES), first_set(&RANKS)) {
        // A caller may be a rank itself, and the variables are then its own.
        _ if caller::exists() || is_in_slurms_shell() => return work(&Cluster::ALONE),
        (Some((name, size)), _) if size > 1 => (name, size, size),
        (None, Some((name, rank))) if rank > 0 || cfg!(feature = "mpi") => (name, rank, rank + 1),
        _ => return work(&Cluster::ALONE),
    };
    let place = format!("started as one of several ranks ({name} is {value})");
    let outcome = mpi::with_world(|cluster| {
        ensure!(
            cluster.n_ranks() >= least_ranks,
            State,
            "{place}, but MPI finds {}: use the launcher of the MPI that emc2d was built with",
            cluster.n_ranks()
        );
        set_silent(cluster.rank() > 0);
        let outcome = cluster.together("run", || work(cluster));
        // Before MPI ends, since a launcher may end all ranks as soon as one has exited.
        if let Err(cause) = &outcome {
            complain(cause);
            set_silent(true);
        }
        outcome
    });
    outcome.map_err(|cause| cause.at(place))?
}

/// Rank 0's warnings, then those that only other ranks have.
pub fn gather_warnings(cluster: &Cluster, mut own: Vec<String>) -> Result<Vec<String>> {
    let first = cluster.first_text(&own.join("\n"))?;
    let new = own.iter().filter(|warning| !first.contains(*warning));
    let new: String = new.map(|warning| format!("rank {}: {warning}\n", cluster.rank())).collect();
    own.extend(cluster.gather_text(&new)?.lines().map(String::from));
    Ok(own)
}

/// What the ranks say, each text once, with how many say it.
pub fn tally(cluster: &Cluster, own: String) -> Result<String> {
    if cluster.is_alone() {
        return Ok(own);
    }
    let all = cluster.gather_text(&(own + "\n"))?;
    let mut counts = BTreeMap::new();
    all.lines().for_each(|text| *counts.entry(text).or_insert(0) += 1);
    let counted = |(text, count)| format!("{text} ({count} of {} ranks)", cluster.n_ranks());
    Ok(counts.into_iter().map(counted).collect::<Vec<_>>().join("; "))
}
