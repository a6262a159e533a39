//! Where the driver and NVRTC may be, the likeliest to be meant first.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

/// The paths under `folder` that match, with higher versions first.
fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    let found = glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten();
    found.collect::<Vec<_>>().into_iter().rev().collect()
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// A library has several links to it. A bare name is the loader's to resolve.
fn distinct(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    paths
}

pub fn drivers() -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec!["nvcuda.dll".into()];
    }
    // The loader's choice stands unless it is a stub. Then these are what it has hidden.
    let mut folders = folders_in("LD_LIBRARY_PATH");
    for pattern in ["lib/wsl/lib", "lib/*-linux-gnu", "lib64", "lib"] {
        folders.extend(matches(Path::new("/usr"), pattern));
    }
    let mut paths = vec!["libcuda.so.1".into()];
    paths.extend(folders.iter().flat_map(|folder| matches(folder, "libcuda.so.1")));
    // A toolkit's stub has this name.
    paths.push("libcuda.so".into());
    distinct(paths)
}

/// Toolkits, and Python's environments, of which this program may be part.
fn prefixes() -> Vec<PathBuf> {
    let variables = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let mut prefixes = variables.map(folders_in).concat();
    let program = env::current_exe().unwrap_or_default();
    prefixes.extend(program.ancestors().nth(2).map(PathBuf::from));
    for pattern in ["usr/local/cuda", "usr/local/cuda-*", "opt/cuda"] {
        prefixes.extend(matches(Path::new("/"), pattern));
    }
    prefixes
}

pub fn compilers() -> Vec<PathBuf> {
    if cfg!(windows) {
        return ["130", "120", "112"]
            .map(|release| format!("nvrtc64_{release}_0.dll").into())
            .into();
    }
    let within = |folders: Vec<PathBuf>| -> Vec<_> {
        folders.iter().flat_map(|folder| matches(folder, "libnvrtc.so*")).collect()
    };
    let mut paths = within(["EMC2D_NVRTC_PATH", "LD_LIBRARY_PATH"].map(folders_in).concat());
    // Every release from 11.2 to 11.8 has the name of the first.
    paths.extend([".13", ".12", ".11.2", ""].map(|release| format!("libnvrtc.so{release}").into()));
    for prefix in prefixes() {
        let patterns = ["lib64", "lib", "targets/*/lib", "lib/python*/site-packages/nvidia/*/lib"];
        paths.extend(within(patterns.map(|pattern| matches(&prefix, pattern)).concat()));
    }
    distinct(paths)
}
