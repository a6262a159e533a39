//! The options, declared once. The typed struct that the algorithm reads comes from that declaration,
//! and so does the table behind the C setters, the command's flags and the reference page.

use std::collections::BTreeSet;
use std::fmt;

use crate::data::geometry::{MAX_IMAGE_SIZE, MIN_IMAGE_SIZE};
use crate::data::optics::WAVELENGTHS;
use crate::error::{Result, ensure, error};
use crate::names::unknown;

pub const MAX_CLASSES: usize = 4096;
pub const MAX_STATES: usize = 1 << 22;
pub const MAX_BACKGROUNDS: usize = 1024;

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

/// The type of an option.
trait Typed: Sized {
    fn value(self) -> Value;
    /// From text in lower case.
    fn parse(text: &str) -> Option<Self>;
    /// The values that there are, if they are few.
    fn listed() -> String {
        String::new()
    }
}

macro_rules! typed {
    ($($type:ty: $value:expr, $parse:expr;)+) => {$(
        impl Typed for $type {
            fn value(self) -> Value {
                $value(self)
            }

            fn parse(text: &str) -> Option<Self> {
                $parse(text)
            }
        }
    )+};
}

typed! {
    f64: Value::Real, |text: &str| text.parse().ok().filter(|x: &f64| x.is_finite());
    i64: Value::Int, |text: &str| {
        let whole = f64::parse(text).filter(|x| x.fract() == 0.0 && x.abs() < 9e18);
        text.parse().ok().or(whole.map(|x| x as i64))
    };
    usize: |count| Value::Int(count as i64), |text| i64::parse(text)?.try_into().ok();
    bool: Value::from, |text: &str| {
        usize::parse(text).filter(|&x| x <= 1).map(|x| x == 1).or(text.parse().ok())
    };
}

/// Options that are one of a few words: their variants' names, in lower case.
macro_rules! words {
    ($($type:ident { $($word:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type { $($word),+ }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&format!("{self:?}").to_lowercase())
            }
        }

        impl Typed for $type {
            fn value(self) -> Value {
                self.to_string().into()
            }

            fn parse(text: &str) -> Option<Self> {
                [$(Self::$word),+].into_iter().find(|word| word.value() == text.into())
            }

            fn listed() -> String {
                [$(stringify!($word)),+].join(", ").to_lowercase()
            }
        }
    )+};
}

words! {
    BackendChoice { Auto, Cpu, Cuda, OpenCl }
    SimdChoice { Auto, Avx512, Avx2, Neon, Portable }
    EngineChoice { Auto, Direct, Harmonic }
    Method { Auto, Classic }
}

/// The values of its type that an option may take.
enum Allowed {
    Switch,
    /// The least and the greatest.
    Whole(i64, i64),
    /// In words, and as a test.
    Real(&'static str, fn(f64) -> bool),
    Word,
}

const SHARE: Allowed = Allowed::Real("0 to 1", |x| (0.0..=1.0).contains(&x));
const FROM_ZERO: Allowed = Allowed::Real("0 or more", |x| x >= 0.0);
const POSITIVE: Allowed = Allowed::Real("more than 0", |x| x > 0.0);

/// What a change of the option disturbs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only how the work is done.
    Machine,
    /// The problem that is being solved.
    Fit,
    /// Also the meaning of the classes, so that it is refused once they exist.
    Grid,
    /// Only the lengths in nm. Files set these, and the command has them among its input flags.
    Units,
}

pub struct OptionSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    allowed: Allowed,
    listed: fn() -> String,
    pub read: fn(&Options) -> Value,
    write: fn(&mut Options, &str) -> Option<()>,
}

macro_rules! options {
    ($($name:ident: $type:ty = $default:expr, $scope:ident, $allowed:expr, $help:literal;)+) => {
        #[derive(Clone)]
        pub struct Options {
            $(#[doc = $help] pub $name: $type,)+
            /// Some options have an effect by being set at all.
            given: BTreeSet<&'static str>,
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($name: $default,)+ given: BTreeSet::new() }
            }
        }

        pub const OPTIONS: &[OptionSpec] = {
            use Allowed::*;
            &[$(OptionSpec {
                name: stringify!($name),
                help: $help,
                scope: Scope::$scope,
                allowed: $allowed,
                listed: <$type>::listed,
                read: |options| options.$name.value(),
                write: |options, text| Typed::parse(text).map(|value| options.$name = value),
            }),+]
        };
    };
}

options! {
    backend: BackendChoice = BackendChoice::Auto, Machine, Word, "Where the work runs; auto takes a GPU if it expects that to be faster than the CPU";
    device: i64 = -1, Machine, Whole(-1, 1023), "Which of the backend's devices to use; -1 picks one, another for each rank on a node";
    threads: usize = 0, Machine, Whole(0, 1024), "CPU threads; 0 takes all that this process may use, shared among the ranks on a node";
    simd: SimdChoice = SimdChoice::Auto, Machine, Word, "The CPU's instruction set; auto takes the best";
    memory_limit: usize = 0, Machine, Whole(0, i64::MAX), "Bytes for work buffers, beside frames, model and results; 0 picks it";
    method: Method = Method::Auto, Fit, Word, "auto finds the classes by itself; classic is the published iteration";
    engine: EngineChoice = EngineChoice::Auto, Fit, Word, "How states are scored; auto picks by the problem's shape";
    beta: f64 = 0.0, Fit, SHARE, "A fixed inverse temperature; 0 anneals";
    beta_start: f64 = 0.0, Fit, SHARE, "Where annealing starts; 0 suits it to each frame's photon count";
    beta_factor: f64 = 2.0, Fit, POSITIVE, "Multiplies each frame's own start, when beta_start is 0";
    beta_growth: f64 = 1.3, Fit, Real("1 or more", |x| x >= 1.0), "Multiplies beta after each period";
    beta_period: usize = 1, Fit, Whole(1, 1_000_000), "Iterations between rises of beta";
    split_merge: bool = true, Fit, Switch, "Split mixed classes and merge duplicates";
    max_classes: usize = 64, Fit, Whole(1, MAX_CLASSES as i64), "The most classes that an automatic run may use";
    prior: f64 = 1.0, Fit, FROM_ZERO, "Strength of the pull toward the radial mean, relative to the default; 0 is none";
    damping: f64 = 0.0, Fit, Real("0 to under 1", |x| (0.0..1.0).contains(&x)), "The share of the old model that an iteration keeps";
    tolerance: f64 = 1e-5, Fit, FROM_ZERO, "A gain in log-likelihood for each photon below which an iteration counts as idle";
    fit_fluence: bool = true, Fit, Switch, "Update each frame's fluence";
    fit_background_weights: bool = true, Fit, Switch, "Update each frame's background weights";
    fit_backgrounds: bool = false, Fit, Switch, "Update the background images";
    fit_classes: bool = true, Fit, Switch, "Update the classes; 0 only labels frames, at beta 1";
    find_blanks: bool = true, Fit, Switch, "With a background, a frame may hold no particle";
    find_faults: bool = true, Fit, Switch, "Find lying pixels and spoilt frames, and keep them out of the model; method=classic never does";
    fit_beam_centre: bool = false, Fit, Switch, "Move the beam centre to where the frames put it; an automatic run does so by default";
    fit_shifts: bool = false, Fit, Switch, "Give each frame its own small shift of the beam centre";
    background_count: usize = 0, Fit, Whole(0, MAX_BACKGROUNDS as i64), "If no backgrounds are given, start so many from the dimmest frames and learn them";
    orient_min_radius: f64 = 0.0, Fit, FROM_ZERO, "Pixels nearer the beam are merged but do not orient; in the unit of x and y";
    orient_max_radius: f64 = 0.0, Fit, FROM_ZERO, "Likewise for pixels further out; 0 is no limit";
    symmetry: usize = 1, Grid, Whole(1, 360), "n-fold symmetry of the classes; 2 is Friedel's. The rotations then span 2 pi / n";
    fixed_classes: usize = 0, Grid, Whole(0, MAX_CLASSES as i64), "So many of the classes, the last ones, do not rotate";
    voxel_size: f64 = 1.0, Grid, POSITIVE, "The side of a class voxel, in the unit of x and y; an automatic run chooses it";
    model_size: usize = 0, Grid, Whole(0, MAX_IMAGE_SIZE as i64), "The side of a class image in voxels, at least 7; 0 covers the detector";
    wavelength: f64 = 0.0, Units, Real("0, or 1e-12 to 1e-6", |x| x == 0.0 || WAVELENGTHS.contains(&x)), "In metres; with distance it gives the classes' lengths in nm. 0 is unknown, or what the files say";
    distance: f64 = 0.0, Units, FROM_ZERO, "From the sample to the detector, in the unit of x and y; 0 likewise";
    pixel_size: f64 = 0.0, Units, FROM_ZERO, "The unit of x and y, in metres; 0 likewise";
    seed: i64 = 0, Fit, Whole(i64::MIN, i64::MAX), "Seeds every random choice";
}

impl OptionSpec {
    pub fn default_text(&self) -> String {
        (self.read)(&Options::default()).to_string()
    }

    pub fn range_text(&self) -> String {
        match self.allowed {
            Allowed::Switch => "0 or 1".into(),
            Allowed::Whole(i64::MIN, _) => "any whole number".into(),
            Allowed::Whole(least, i64::MAX) => format!("a whole number from {least}"),
            Allowed::Whole(least, most) => format!("a whole number from {least} to {most}"),
            Allowed::Real(range, _) => range.into(),
            Allowed::Word => (self.listed)(),
        }
    }

    /// The value in the option's own type.
    pub fn parse(&self, text: &str) -> Result<Value> {
        Options::default().with(self, &text.into()).map(|options| (self.read)(&options))
    }
}

pub fn spec(name: &str) -> Result<&'static OptionSpec> {
    let found = OPTIONS.iter().find(|spec| spec.name == name);
    found.ok_or_else(|| unknown("option", name, OPTIONS.iter().map(|spec| spec.name)))
}

impl Options {
    /// These options, with one of them set.
    pub fn with(&self, spec: &OptionSpec, given: &Value) -> Result<Self> {
        let (mut options, name) = (self.clone(), spec.name);
        let has_type = (spec.write)(&mut options, &given.to_string().trim().to_lowercase());
        let is_allowed = match (&spec.allowed, (spec.read)(&options)) {
            (Allowed::Whole(least, most), Value::Int(value)) => (*least..=*most).contains(&value),
            (Allowed::Real(_, allows), Value::Real(value)) => allows(value),
            _ => true,
        };
        ensure!(
            options.model_size == 0
                || (MIN_IMAGE_SIZE..=MAX_IMAGE_SIZE).contains(&options.model_size),
            Argument,
            "model_size is {given}, but must be 0 or {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE}; voxel_size sets how much an image covers"
        );
        options.given.insert(name);
        let one_of = if matches!(spec.allowed, Allowed::Word) { "one of " } else { "" };
        has_type.filter(|()| is_allowed).map(|()| options).ok_or_else(|| {
            error!(Argument, "{name} is {given}, but must be {one_of}{}", spec.range_text())
        })
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.given.contains(name)
    }

    /// Whether the user chose how to anneal, which then holds even for classes that were given.
    pub fn has_schedule(&self) -> bool {
        self.given.iter().any(|name| name.starts_with("beta_"))
    }

    /// Whether blanks count for less, and fluences are drawn to those of the hits. Without the
    /// prior they are only labelled, and the fit is the likeliest one.
    pub fn heeds_blanks(&self) -> bool {
        self.find_blanks && self.prior > 0.0
    }

    /// Whether frames that fit badly count for less.
    pub fn heeds_misfits(&self) -> bool {
        self.fit_classes && self.prior > 0.0
    }

    /// Backgrounds that the run starts by itself are learned, unless the user says otherwise.
    pub fn learns_backgrounds(&self) -> bool {
        self.fit_backgrounds
            || (self.background_count > 0 && self.fit_classes && !self.is_given("fit_backgrounds"))
    }
}
