//! Selected frames as CSV.

use std::io::Write;

use super::cell::Cell;
use super::selection::Selection;
use crate::error::Result;

/// The columns that every table has.
pub const HEADER: &str = "frame,file,index,class,probability,angle,fluence";

/// Text as one cell. A spreadsheet would run one that starts like a formula, so `guard` goes first.
fn quoted(text: &str, guard: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { guard } else { "" };
    match text.contains([',', '"', '\r', '\n']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}

/// Reads the columns, with these beside the usual ones, and gives the function that writes them.
pub fn csv<'a>(
    selection: &'a Selection,
    more: &'a [String],
) -> Result<impl FnOnce(&mut dyn Write) -> std::io::Result<()> + 'a> {
    let Selection { originals, frames } = selection;
    let (result, origin, names) = (originals.result, &originals.origin, originals.names(frames)?);
    let (classes, column) = (result.labels()?, |name| result.of_frames(name));
    let usual = [column("probability")?, column("angle")?, column("fluence")?];
    let columns = more.iter().map(|name| selection.columns().read(name));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(move |out: &mut dyn Write| {
        let files = Vec::from_iter(names.iter().map(|name| quoted(name, "./")));
        write!(out, "{HEADER}")?;
        more.iter().try_for_each(|name| write!(out, ",{}", quoted(name, "'")))?;
        for (row, &d) in frames.iter().enumerate() {
            let [probability, angle, fluence] = usual.map(|column| column[d]);
            let (index, class) = (origin.source_index[d], classes[d]);
            let file = &files[origin.source_file[d] as usize];
            write!(out, "\n{d},{file},{index},{class},{probability:.6},{angle:.6},{fluence:.6}")?;
            columns.iter().try_for_each(|column| match &column[row] {
                Cell::Whole(value) => write!(out, ",{value}"),
                Cell::Single(value) => write!(out, ",{value:?}"),
                Cell::Real(value) => write!(out, ",{value:?}"),
                Cell::Text(text) => write!(out, ",{}", quoted(text, "'")),
            })?;
        }
        writeln!(out)
    })
}
