//! Flags that are made from the tables of options and of input settings.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::io::settings::{InputSettings, SETTINGS};
use crate::options::{OPTIONS, OptionSpec, Scope, Value};
use crate::plan::Plan;

fn flag(name: &'static str, heading: &'static str) -> Arg {
    Arg::new(name).long(name.replace('_', "-")).help_heading(heading).allow_negative_numbers(true)
}

macro_rules! implement_args {
    ($type:ty) => {
        impl Args for $type {
            fn augment_args(command: Command) -> Command {
                command.args(Self::flags())
            }

            fn augment_args_for_update(command: Command) -> Command {
                Self::augment_args(command)
            }
        }

        impl FromArgMatches for $type {
            fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
                Ok(Self::given(matches))
            }

            fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
                *self = Self::given(matches);
                Ok(())
            }
        }
    };
}

/// The plan's options that were given.
pub struct OptionFlags(pub Vec<(&'static str, Value)>);

impl OptionFlags {
    /// The input flags of the same names set the others.
    fn specs() -> impl Iterator<Item = &'static OptionSpec> {
        OPTIONS.iter().filter(|spec| spec.scope != Scope::Units)
    }

    fn flags() -> impl Iterator<Item = Arg> {
        Self::specs().map(|spec| {
            let help = spec.help.trim_end_matches('.');
            flag(spec.name, "Options of the algorithm")
                .value_name("VALUE")
                .help(format!("{help} [{}; default: {}]", spec.range_text(), spec.default_text()))
                .value_parser(|text: &str| spec.parse(text))
        })
    }

    fn given(matches: &ArgMatches) -> Self {
        let value = |name| Some((name, matches.get_one::<Value>(name)?.clone()));
        Self(Self::specs().filter_map(|spec| value(spec.name)).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(given, _)| *given == name)
    }

    pub fn apply(&self, plan: &mut Plan) -> crate::Result<()> {
        self.0.iter().try_for_each(|(name, value)| plan.set(name, value.clone()))
    }
}

pub struct InputFlags(pub InputSettings);

impl InputFlags {
    fn flags() -> impl Iterator<Item = Arg> {
        SETTINGS.iter().map(|spec| {
            let check = |text: &str| {
                InputSettings::default().set(spec.name, text).map(|()| text.to_owned())
            };
            let flag = flag(spec.name, "Input")
                .value_name(spec.value_name)
                .help(spec.help)
                .value_parser(check);
            match spec.name {
                "beam_centre" => flag.alias("beam-center").allow_hyphen_values(true),
                "polarisation" => flag.alias("polarization"),
                _ if spec.value_name == "FILE" => flag.value_hint(clap::ValueHint::FilePath),
                _ => flag,
            }
        })
    }

    fn given(matches: &ArgMatches) -> Self {
        let mut settings = InputSettings::default();
        for spec in SETTINGS {
            if let Some(value) = matches.get_one::<String>(spec.name) {
                settings.set(spec.name, value).expect("the flag's parser has accepted this value");
            }
        }
        Self(settings)
    }
}

implement_args!(OptionFlags);
implement_args!(InputFlags);
