//! Which ranks share a machine, its CPUs and its GPUs.

use super::channel::text_fingerprint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    /// This rank's index among those on its machine that see the same GPUs. A launcher that shows
    /// each rank GPUs of its own has shared them out already.
    pub gpu_turn: usize,
    /// Their number.
    pub gpu_peers: usize,
    /// The ranks that may use the same CPUs, this one included. A launcher that binds each rank to
    /// cores of its own has shared them out already.
    pub sharers: usize,
}

#[cfg(not(unix))]
fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

#[cfg(unix)]
fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: it writes no more than the length given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(&name).into_owned()
}

/// Empty where the system does not say.
fn allowed_cpus() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap_or_default().to_owned()
}

/// The files of GPUs that this process may open. Slurm and containers deny it the others.
#[cfg(unix)]
fn allowed_gpu_files() -> Vec<std::ffi::CString> {
    let files = ["/dev", "/dev/dri"].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut allowed: Vec<_> = files
        .filter_map(|file| file.path().into_os_string().into_string().ok())
        .filter(|path| path.starts_with("/dev/nvidia") || path.starts_with("/dev/dri/render"))
        .filter(|path| path.ends_with(|last: char| last.is_ascii_digit()))
        .flat_map(std::ffi::CString::new)
        // SAFETY: the path ends in a NUL. To open the file would wake the GPU.
        .filter(|path| unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0)
        .collect();
    allowed.sort();
    allowed
}

#[cfg(not(unix))]
fn allowed_gpu_files() -> Vec<std::ffi::CString> {
    Vec::new()
}

/// What decides which GPUs a driver would list, found without starting one.
fn visible_gpus() -> String {
    let masks =
        ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"];
    format!("{:?} {:?}", masks.map(std::env::var_os), allowed_gpu_files())
}

impl Node {
    pub const OWN: Self = Self { gpu_turn: 0, gpu_peers: 1, sharers: 1 };

    /// This rank's machine, and its CPUs and GPUs there.
    pub fn address() -> [f64; 3] {
        [host_name(), allowed_cpus(), visible_gpus()].map(|text| text_fingerprint(&text))
    }

    pub fn among(addresses: &[[f64; 3]], rank: usize) -> Self {
        let [machine, cpus, gpus] = addresses[rank];
        let has_gpus = |other: &&[f64; 3]| other[0] == machine && other[2] == gpus;
        Self {
            gpu_turn: addresses[..rank].iter().filter(has_gpus).count(),
            gpu_peers: addresses.iter().filter(has_gpus).count(),
            sharers: addresses.iter().filter(|other| other[..2] == [machine, cpus]).count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Node;

    #[test]
    fn ranks_count_within_their_machine_and_share_only_equal_cpus() {
        // Machine 1 leaves its two ranks unbound, and machine 2 binds each of its three.
        let addresses = [[1.0, 9.0], [2.0, 7.0], [1.0, 9.0], [2.0, 8.0], [2.0, 9.0]];
        let addresses = addresses.map(|[machine, cpus]| [machine, cpus, 0.0]);
        let nodes = [0, 1, 2, 3, 4].map(|rank| Node::among(&addresses, rank));
        assert_eq!(nodes.map(|node| node.gpu_turn), [0, 0, 1, 1, 2]);
        assert_eq!(nodes.map(|node| node.gpu_peers), [2, 3, 2, 3, 3]);
        assert_eq!(nodes.map(|node| node.sharers), [2, 1, 2, 1, 1]);
    }

    #[test]
    fn ranks_share_only_the_gpus_that_they_see_alike() {
        // Two ranks see GPU 5 and one GPU 6. The last sees its own machine's GPU 5.
        let addresses = [[1.0, 9.0, 5.0], [1.0, 9.0, 6.0], [1.0, 9.0, 5.0], [2.0, 9.0, 5.0]];
        let nodes = [0, 1, 2, 3].map(|rank| Node::among(&addresses, rank));
        assert_eq!(nodes.map(|node| node.gpu_turn), [0, 0, 1, 0]);
        assert_eq!(nodes.map(|node| node.gpu_peers), [2, 1, 2, 1]);
        assert_eq!(nodes.map(|node| node.sharers), [3, 3, 3, 1]);
    }
}
