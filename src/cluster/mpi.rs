//! The sum through MPI. Only this module knows whether the build has it.

#[cfg(not(feature = "mpi"))]
pub use absent::{connect, with_world};
#[cfg(feature = "mpi")]
pub use library::{connect, with_world};

#[cfg(not(feature = "mpi"))]
mod absent {
    use crate::cluster::Cluster;
    use crate::error::{Result, error};

    const ABSENT: &str = "this emc2d was built without MPI: build it with the cargo feature mpi, \
                          or with EMC2D_MPI=ON in CMake";

    pub fn connect(_: i32) -> Result<Cluster> {
        Err(error!(Unsupported, "{ABSENT}, or set a sum callback"))
    }

    pub fn with_world<T>(_: impl FnOnce(&Cluster) -> T) -> Result<T> {
        Err(error!(Unsupported, "{ABSENT}"))
    }
}

#[cfg(feature = "mpi")]
mod library {
    use std::ffi::c_int;

    use mpi::environment::{Threading, is_finalized, is_initialized};
    use mpi::ffi;
    use mpi::raw::AsRaw;

    use crate::cluster::Cluster;
    use crate::cluster::channel::CHUNK;
    use crate::data::memory;
    use crate::error::{Result, ensure, error};

    /// The library's own copy of a communicator, so that its sums never meet the host's messages.
    /// The crate's wrapper would drop the codes that MPI returns, and free it after MPI has ended.
    struct Duplicate(ffi::MPI_Comm);

    // SAFETY: a handle belongs to no thread. Which threads may call MPI is the host's choice.
    unsafe impl Send for Duplicate {}

    fn check(call: &str, code: c_int) -> Result<()> {
        ensure!(code == ffi::MPI_SUCCESS as c_int, Device, "{call} failed with the code {code}");
        Ok(())
    }

    fn require_running() -> Result<()> {
        ensure!(is_initialized(), State, "MPI has not been started: call MPI_Init first");
        ensure!(!is_finalized(), State, "MPI has been finalised");
        Ok(())
    }

    impl Duplicate {
        fn of(original: ffi::MPI_Comm) -> Result<Self> {
            // SAFETY: MPI is running, the handle is not null, and the outputs are this function's.
            unsafe {
                let (mut is_inter, mut copy) = (0, ffi::RSMPI_COMM_NULL);
                let code = ffi::MPI_Comm_test_inter(original, &raw mut is_inter);
                check("MPI_Comm_test_inter", code)?;
                ensure!(is_inter == 0, Argument, "the communicator is an inter-communicator");
                check("MPI_Comm_dup", ffi::MPI_Comm_dup(original, &raw mut copy))?;
                Ok(Self(copy))
            }
        }

        fn into_cluster(self) -> Result<Cluster> {
            let (mut rank, mut size) = (0, 0);
            // SAFETY: the duplicate is live, and the outputs are this function's.
            unsafe {
                check("MPI_Comm_rank", ffi::MPI_Comm_rank(self.0, &raw mut rank))?;
                check("MPI_Comm_size", ffi::MPI_Comm_size(self.0, &raw mut size))?;
            }
            let mut scratch = memory::zeros(CHUNK)?;
            let sum = move |values: &mut [f64]| self.sum(values, &mut scratch[..values.len()]);
            Cluster::connect(rank.into(), size.into(), Box::new(sum))
        }

        fn sum(&self, values: &mut [f64], own: &mut [f64]) -> Result<()> {
            require_running()?;
            // MPI_IN_PLACE is a macro, which the crate does not export.
            own.copy_from_slice(values);
            let (from, to) = (own.as_ptr().cast(), values.as_mut_ptr().cast());
            // SAFETY: both buffers hold so many doubles, and a chunk's length fits an int.
            check("MPI_Allreduce", unsafe {
                let (length, kind) = (own.len() as c_int, ffi::RSMPI_DOUBLE);
                ffi::MPI_Allreduce(from, to, length, kind, ffi::RSMPI_SUM, self.0)
            })
        }
    }

    impl Drop for Duplicate {
        fn drop(&mut self) {
            if !is_finalized() {
                // SAFETY: nothing else has this handle.
                unsafe { ffi::MPI_Comm_free(&raw mut self.0) };
            }
        }
    }

    /// Connects the ranks of the communicator with this Fortran handle.
    pub fn connect(handle: i32) -> Result<Cluster> {
        require_running()?;
        // SAFETY: MPI is running. Open MPI turns a handle that it does not know into a null pointer.
        let (original, nulls) =
            unsafe { (ffi::RSMPI_Comm_f2c(handle), [ffi::RSMPI_COMM_NULL, std::mem::zeroed()]) };
        ensure!(
            !nulls.contains(&original),
            Argument,
            "{handle} is not the Fortran handle of a communicator: MPI_Comm_c2f gives that"
        );
        Duplicate::of(original)?.into_cluster()
    }

    /// Starts MPI, runs `work` on all ranks and ends MPI. For the command, which is its own host.
    pub fn with_world<T>(work: impl FnOnce(&Cluster) -> T) -> Result<T> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| error!(State, "MPI has been started already"))?;
        let world = universe.world();
        let outcome = work(&Duplicate::of(world.as_raw())?.into_cluster()?);
        // A launcher ends all ranks once one has exited with a failure, maybe before it has said why.
        mpi::collective::CommunicatorCollectives::barrier(&world);
        Ok(outcome)
    }
}
