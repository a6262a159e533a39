//! Which ranks share a machine, and its CPUs.

use super::channel::text_fingerprint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Node {
    /// This rank's index among those on its machine.
    pub local_rank: usize,
    /// Their number.
    pub n_local: usize,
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

impl Node {
    pub const OWN: Self = Self { local_rank: 0, n_local: 1, sharers: 1 };

    /// This rank's machine, and its CPUs there.
    pub fn address() -> [f64; 2] {
        [host_name(), allowed_cpus()].map(|text| text_fingerprint(&text))
    }

    pub fn among(addresses: &[[f64; 2]], rank: usize) -> Self {
        let own = addresses[rank];
        Self {
            local_rank: addresses[..rank].iter().filter(|other| other[0] == own[0]).count(),
            n_local: addresses.iter().filter(|other| other[0] == own[0]).count(),
            sharers: addresses.iter().filter(|&&other| other == own).count(),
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
        let nodes = [0, 1, 2, 3, 4].map(|rank| Node::among(&addresses, rank));
        assert_eq!(nodes.map(|node| node.local_rank), [0, 0, 1, 1, 2]);
        assert_eq!(nodes.map(|node| node.n_local), [2, 3, 2, 3, 3]);
        assert_eq!(nodes.map(|node| node.sharers), [2, 1, 2, 1, 1]);
    }
}
