//! The option table. The C setters, the command's flags and the reference page all come from it.

use std::fmt;

use super::names::find;
use crate::data::geometry::{MAX_IMAGE_SIZE, MIN_IMAGE_SIZE};
use crate::emc::{Annealing, Method, Settings};
use crate::error::{Result, ensure, error};

/// The value of an option or a fact.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A whole number; 0 or 1 for a switch.
    Int(i64),
    /// A real number.
    Real(f64),
    /// A word, or any other value written out.
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Real(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
value_from!(i64 => Int, i32 => Int, bool => Int, f64 => Real, &str => Text, String => Text);

/// An option's type, with its default first.
enum Kind {
    Switch(bool),
    /// And the least and greatest value.
    Int(i64, i64, i64),
    /// And the allowed values, in words and as a test.
    Real(f64, &'static str, fn(f64) -> bool),
    Word(&'static [&'static str]),
}

/// What a change of the option disturbs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only how the work is done.
    Machine,
    /// The problem that is being solved.
    Fit,
    /// Also which pixels orient.
    Mask,
    /// Also the meaning of the classes, so that it is refused once they exist.
    Grid,
}

pub struct OptionSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    kind: Kind,
}

const fn option(name: &'static str, scope: Scope, kind: Kind, help: &'static str) -> OptionSpec {
    OptionSpec { name, help, scope, kind }
}

const fn share(default: f64) -> Kind {
    Kind::Real(default, "0 to 1", |x| (0.0..=1.0).contains(&x))
}

const fn from_zero(default: f64) -> Kind {
    Kind::Real(default, "0 or more", |x| x >= 0.0)
}

const fn positive(default: f64) -> Kind {
    Kind::Real(default, "more than 0", |x| x > 0.0)
}

#[rustfmt::skip]
pub const OPTIONS: &[OptionSpec] = {
    use Kind::{Int, Real, Switch, Word};
    use Scope::{Fit, Grid, Machine, Mask};
    &[
        option("backend", Machine, Word(&["auto", "cpu", "cuda", "opencl"]), "Where the work runs; auto takes CUDA, then an OpenCL GPU, then the CPU"),
        option("device", Machine, Int(-1, -1, 1023), "Which of the backend's devices to use; -1 picks one, another for each rank on a node"),
        option("threads", Machine, Int(0, 0, 1024), "CPU threads; 0 takes all that this process may use, shared among the ranks on a node"),
        option("simd", Machine, Word(&["auto", "avx512", "avx2", "neon", "portable"]), "The CPU's instruction set; auto takes the best"),
        option("memory_limit", Machine, Int(0, 0, i64::MAX), "Bytes for work buffers, beside frames, model and results; 0 picks it"),
        option("method", Fit, Word(&["auto", "classic"]), "auto finds the classes by itself; classic is the published iteration"),
        option("engine", Fit, Word(&["auto", "direct", "harmonic"]), "How states are scored; auto picks by the problem's shape, and a GPU is always direct"),
        option("beta", Fit, share(0.0), "A fixed inverse temperature; 0 anneals"),
        option("beta_start", Fit, share(0.0), "Where annealing starts; 0 suits it to each frame's photon count"),
        option("beta_factor", Fit, positive(2.0), "Multiplies each frame's own start, when beta_start is 0"),
        option("beta_growth", Fit, Real(1.3, "1 or more", |x| x >= 1.0), "Multiplies beta after each period"),
        option("beta_period", Fit, Int(1, 1, 1_000_000), "Iterations between rises of beta"),
        option("split_merge", Fit, Switch(true), "Split mixed classes and merge duplicates"),
        option("prior", Fit, from_zero(1.0), "Strength of the pull toward the radial mean, relative to the default; 0 is none"),
        option("damping", Fit, Real(0.0, "0 to under 1", |x| (0.0..1.0).contains(&x)), "The share of the old model that an iteration keeps"),
        option("tolerance", Fit, from_zero(1e-5), "A gain in log-likelihood for each photon below which an iteration counts as idle"),
        option("fit_fluence", Fit, Switch(true), "Update each frame's fluence"),
        option("fit_background_weights", Fit, Switch(true), "Update each frame's background weights"),
        option("fit_backgrounds", Fit, Switch(false), "Update the background images"),
        option("fit_classes", Fit, Switch(true), "Update the classes; 0 only labels frames, at beta 1"),
        option("background_count", Fit, Int(0, 0, 1024), "If no backgrounds are given, start so many from the dimmest frames and learn them"),
        option("orient_min_radius", Mask, from_zero(0.0), "Pixels nearer the beam are merged but do not orient; in the unit of x and y"),
        option("orient_max_radius", Mask, from_zero(0.0), "Likewise for pixels further out; 0 is no limit"),
        option("symmetry", Grid, Int(1, 1, 360), "n-fold symmetry of the classes; 2 is Friedel's. The rotations then span 2 pi / n"),
        option("fixed_classes", Grid, Int(0, 0, super::MAX_CLASSES as i64), "So many of the classes, the last ones, do not rotate"),
        option("voxel_size", Grid, positive(1.0), "The side of a class voxel, in the unit of x and y"),
        option("model_size", Grid, Int(0, 0, MAX_IMAGE_SIZE as i64), "The side of a class image in voxels, at least 7; 0 covers the detector"),
        option("seed", Fit, Int(0, i64::MIN, i64::MAX), "Seeds every random choice"),
    ]
};

impl OptionSpec {
    fn default_value(&self) -> Value {
        match self.kind {
            Kind::Switch(on) => on.into(),
            Kind::Int(value, ..) => value.into(),
            Kind::Real(value, ..) => value.into(),
            Kind::Word(words) => words[0].into(),
        }
    }

    pub fn default_text(&self) -> String {
        self.default_value().to_string()
    }

    pub fn range_text(&self) -> String {
        match self.kind {
            Kind::Switch(_) => "0 or 1".into(),
            Kind::Int(_, i64::MIN, _) => "any whole number".into(),
            Kind::Int(_, least, i64::MAX) => format!("a whole number from {least}"),
            Kind::Int(_, least, most) => format!("a whole number from {least} to {most}"),
            Kind::Real(_, range, _) => range.into(),
            Kind::Word(words) => words.join(", "),
        }
    }

    pub fn parse(&self, text: &str) -> Result<Value> {
        self.check(&text.into())
    }

    /// The value in the option's own type.
    pub fn check(&self, given: &Value) -> Result<Value> {
        let text = given.to_string().trim().to_lowercase();
        let real = text.parse::<f64>().ok().filter(|x| x.is_finite());
        let whole = text
            .parse::<i64>()
            .ok()
            .or(real.filter(|x| x.fract() == 0.0 && x.abs() < 9e18).map(|x| x as i64));
        if self.name == "model_size" {
            ensure!(
                whole.is_none_or(|size| size == 0
                    || (MIN_IMAGE_SIZE as i64..=MAX_IMAGE_SIZE as i64).contains(&size)),
                Argument,
                "model_size is {given}, but must be 0 or {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}; voxel_size sets how much an image covers"
            );
        }
        let value = match self.kind {
            Kind::Switch(_) => whole
                .filter(|x| (0..=1).contains(x))
                .or(text.parse::<bool>().ok().map(i64::from))
                .map(Value::Int),
            Kind::Int(_, least, most) => {
                whole.filter(|x| (least..=most).contains(x)).map(Value::Int)
            }
            Kind::Real(_, _, allowed) => real.filter(|&x| allowed(x)).map(Value::Real),
            Kind::Word(words) => words.contains(&text.as_str()).then_some(Value::Text(text)),
        };
        let one_of = if matches!(self.kind, Kind::Word(_)) { "one of " } else { "" };
        value.ok_or_else(|| {
            error!(Argument, "{} is {given}, but must be {one_of}{}", self.name, self.range_text())
        })
    }
}

pub fn spec(name: &str) -> Result<&'static OptionSpec> {
    find("option", name, OPTIONS, |spec| spec.name)
}

/// The options that have been set.
#[derive(Default)]
pub struct Options(std::collections::BTreeMap<&'static str, Value>);

impl Options {
    pub fn insert(&mut self, spec: &OptionSpec, value: Value) {
        self.0.insert(spec.name, value);
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn value(&self, name: &str) -> Value {
        self.0
            .get(name)
            .cloned()
            .unwrap_or_else(|| spec(name).expect("an option of the table").default_value())
    }

    pub fn int(&self, name: &str) -> i64 {
        let Value::Int(value) = self.value(name) else { unreachable!("{name} is an integer") };
        value
    }

    pub fn count(&self, name: &str) -> usize {
        usize::try_from(self.int(name)).unwrap_or(usize::MAX)
    }

    pub fn real(&self, name: &str) -> f64 {
        let Value::Real(value) = self.value(name) else { unreachable!("{name} is real") };
        value
    }

    /// For the options whose 0 means "none".
    pub fn nonzero(&self, name: &str) -> Option<f64> {
        Some(self.real(name)).filter(|&value| value != 0.0)
    }

    pub fn word(&self, name: &str) -> String {
        self.value(name).to_string()
    }

    pub fn settings(&self) -> Settings {
        let on = |name| self.int(name) != 0;
        Settings {
            method: if self.word("method") == "classic" { Method::Classic } else { Method::Auto },
            annealing: Annealing {
                fixed: if on("fit_classes") { self.nonzero("beta") } else { Some(1.0) },
                start: self.nonzero("beta_start"),
                factor: self.real("beta_factor"),
                growth: self.real("beta_growth"),
                period: self.int("beta_period") as u32,
                chosen: ["beta_start", "beta_factor", "beta_growth", "beta_period"]
                    .iter()
                    .any(|name| self.is_set(name)),
            },
            split_merge: on("split_merge"),
            prior: self.real("prior"),
            damping: self.real("damping"),
            tolerance: self.real("tolerance"),
            fit_fluence: on("fit_fluence"),
            fit_background_weights: on("fit_background_weights"),
            fit_backgrounds: on("fit_backgrounds")
                || (on("background_count") && on("fit_classes") && !self.is_set("fit_backgrounds")),
            fit_classes: on("fit_classes"),
            background_count: self.count("background_count"),
            fixed_classes: self.count("fixed_classes"),
            seed: self.int("seed") as u64,
        }
    }
}
