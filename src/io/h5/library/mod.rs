//! An HDF5 file through its library, which the `hdf5` crate keeps from printing. What it says about
//! its groups, links and attributes is empty where they are absent.

mod dataset;
mod filters;
#[cfg(unix)]
mod heap;
mod mappings;
mod opening;
mod soundness;
mod turn;
mod writer;

use std::ffi::{CStr, CString};
use std::path::Path;

use hdf5::types::{FixedAscii, FixedUnicode, TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5::{Container, H5Type, Location};
use hdf5_sys::h5l::H5Lget_val;
use hdf5_sys::h5p::H5P_DEFAULT;

use self::dataset::integer_attribute;
pub use self::dataset::{Dataset, Number};
use self::opening::cause;
use self::turn::{Closing, turn};
pub use self::writer::{Writer, check_writable, write};
use crate::error::Result;

/// Names, units and vectors are short. What is longer is something else.
const MAX_VALUES: usize = 64;
const MAX_BYTES: usize = 1024;

fn values<T: H5Type>(container: &Container) -> Vec<T> {
    let is_short = container.size() <= MAX_VALUES;
    is_short.then(|| container.read_raw().ok()).flatten().unwrap_or_default()
}

fn texts(container: &Container) -> Vec<String> {
    fn of<T: H5Type + AsRef<[u8]>>(container: &Container) -> Vec<String> {
        let text = |text: &T| String::from_utf8_lossy(text.as_ref()).trim().to_owned();
        values::<T>(container).iter().map(text).collect()
    }
    match container.dtype().and_then(|datatype| datatype.to_descriptor()) {
        Ok(TypeDescriptor::VarLenUnicode) => of::<VarLenUnicode>(container),
        Ok(TypeDescriptor::VarLenAscii) => of::<VarLenAscii>(container),
        Ok(TypeDescriptor::FixedUnicode(_)) => of::<FixedUnicode<MAX_BYTES>>(container),
        Ok(TypeDescriptor::FixedAscii(_)) => of::<FixedAscii<MAX_BYTES>>(container),
        _ => Vec::new(),
    }
}

pub fn available() -> Result<()> {
    Ok(())
}

pub struct File {
    inner: Closing<hdf5::File>,
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let _turn = turn();
        Ok(Self { inner: opening::open(path)?.into() })
    }

    pub fn has(&self, name: &str) -> bool {
        let _turn = turn();
        self.inner.link_exists(name)
    }

    /// Opens a dataset whose values can all be read.
    pub fn dataset(&self, name: &str) -> Result<Dataset> {
        Dataset::open(&self.inner, name, 0)
    }

    /// The paths of the datasets near the root, and whether every group could be listed. The
    /// bounds end a loop of links.
    pub(super) fn walk(&self) -> (Vec<String>, Result<()>) {
        const MAX_DEPTH: usize = 5;
        const MAX_GROUPS: usize = 1000;
        let _turn = turn();
        let (mut names, mut outcome) = (Vec::new(), Ok(()));
        let mut groups = std::collections::VecDeque::from([String::new()]);
        for _ in 0..MAX_GROUPS {
            let Some(prefix) = groups.pop_front() else { break };
            let members = self.inner.group(&format!("/{prefix}")).and_then(|g| g.member_names());
            let members = members.unwrap_or_else(|failure| {
                outcome = Err(cause(failure).at(format_args!("cannot list the group /{prefix}")));
                Vec::new()
            });
            for member in members {
                let path = format!("{prefix}{member}");
                if self.inner.group(&path).is_err() {
                    names.push(path);
                } else if path.matches('/').count() < MAX_DEPTH {
                    groups.push_back(path + "/");
                }
            }
        }
        (names, outcome)
    }

    /// An integer attribute of the root.
    pub fn attribute(&self, name: &str) -> Option<i64> {
        integer_attribute(&self.inner, name)
    }

    fn object(&self, name: &str) -> Option<Location> {
        let dataset = self.inner.dataset(name).map(|dataset| Location::clone(&dataset));
        dataset.or_else(|_| self.inner.group(name).map(|group| Location::clone(&group))).ok()
    }

    pub fn is_group(&self, name: &str) -> bool {
        let _turn = turn();
        self.inner.group(name).is_ok()
    }

    /// The names within a group, with `frame_9` before `frame_10`.
    pub fn members(&self, group: &str) -> Vec<String> {
        let _turn = turn();
        let names = self.inner.group(group).and_then(|group| group.member_names());
        let mut names = names.unwrap_or_default();
        names.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    /// The shape of a dataset, without the checks of opening it.
    pub fn shape_of(&self, name: &str) -> Option<Vec<usize>> {
        let _turn = turn();
        self.inner.dataset(name).and_then(|dataset| dataset.get_shape()).ok()
    }

    /// Whether two names lead to one object.
    pub fn is_same(&self, first: &str, second: &str) -> bool {
        let _turn = turn();
        // Both are held open, since a file behind an external link is numbered anew at each opening.
        let objects = [first, second].map(|name| self.object(name));
        let [first, second] = objects
            .each_ref()
            .map(|object| object.as_ref()?.loc_info().ok().map(|info| (info.fileno, info.token)));
        first.is_some() && first == second
    }

    /// Where a soft link leads.
    pub fn link_target(&self, name: &str) -> Option<String> {
        let _turn = turn();
        let (name, mut bytes) = (CString::new(name).ok()?, [0u8; MAX_BYTES]);
        let (file, out) = (self.inner.id(), bytes.as_mut_ptr().cast());
        // SAFETY: the call writes within the buffer.
        let read = || unsafe { H5Lget_val(file, name.as_ptr(), out, MAX_BYTES, H5P_DEFAULT) };
        hdf5::sync::sync(|| hdf5::h5check(read())).ok()?;
        // The value of an external link starts with a zero byte.
        let target = CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
        (!target.is_empty()).then(|| target.to_owned())
    }

    pub fn text_attribute(&self, object: &str, name: &str) -> Vec<String> {
        let _turn = turn();
        let attribute = self.object(object).and_then(|object| object.attr(name).ok());
        attribute.map_or_else(Vec::new, |attribute| texts(&attribute))
    }

    pub fn number_attribute(&self, object: &str, name: &str) -> Vec<f64> {
        let _turn = turn();
        let attribute = self.object(object).and_then(|object| object.attr(name).ok());
        attribute.map_or_else(Vec::new, |attribute| values(&attribute))
    }
}
