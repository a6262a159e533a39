//! The plan's tables of options, facts, arrays and devices as tab-separated text.

use crate::error::{Result, bail};
use crate::options::{OPTIONS, OptionSpec, Value};
use crate::plan::devices::{self, Device};
use crate::plan::facts::FACTS;
use crate::plan::{Dataset, schema};

pub fn listing(table: &str) -> Result<String> {
    let (titles, rows): (_, Vec<String>) = match table {
        "options" => (
            "name\ttype\tdefault\trange\thelp",
            OPTIONS.iter().map(option_row).collect::<Result<_>>()?,
        ),
        "facts" => {
            ("name\thelp", FACTS.iter().map(|fact| [fact.name, fact.help].join("\t")).collect())
        }
        "arrays" => {
            ("name\taxes\tsettable\tdataset\thelp", schema::arrays().map(array_row).collect())
        }
        "devices" => (
            "backend\tdevice\tname\tproblem",
            devices::list()?.into_iter().map(device_row).collect(),
        ),
        _ => bail!(Argument, "table is '{table}', but must be options, facts, arrays or devices"),
    };
    Ok(format!("{titles}\n{}\n", rows.join("\n")))
}

fn option_row(option: &OptionSpec) -> Result<String> {
    let default = option.default_text();
    let kind = match option.parse(&default)? {
        Value::Int(_) => "int",
        Value::Real(_) => "real",
        Value::Text(_) => "text",
    };
    Ok([option.name, kind, &default, &option.range_text(), option.help].join("\t"))
}

fn array_row(array: &Dataset) -> String {
    let axes: Vec<_> = array.axes.iter().map(ToString::to_string).collect();
    let settable = if array.setter.is_some() { "yes" } else { "no" };
    [array.name, &axes.join(", "), settable, array.path, array.help].join("\t")
}

fn device_row(Device { backend, index, name, flaw }: Device) -> String {
    let index = index.map_or("-1".into(), |index| index.to_string());
    // A driver's words must not break the table.
    let [name, flaw] =
        [name, flaw.unwrap_or_default()].map(|text| text.replace(char::is_control, " "));
    [backend, &index, &name, &flaw].join("\t")
}
