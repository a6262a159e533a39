//! `emc2d compare`.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use indicatif::HumanCount;
use ndarray::Array2;

use super::choosing::{class_list, class_range};
use super::console::{shell_word, to_stdout};
use crate::data::geometry::ratio;
use crate::error::{Result, ensure};
use crate::io::agreement::Agreement;
use crate::io::in_file;
use crate::io::result::{OCCUPANCY, ResultFile};
use crate::io::selection::listed;
use crate::plan::Plan;

#[derive(clap::Args)]
pub struct Compare {
    /// A result file
    first: PathBuf,
    /// Another, as from another seed or a second round
    second: PathBuf,
    /// Say how far the second agrees with a selection of these classes of the first, like 0,3,5-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = class_range)]
    classes: Vec<RangeInclusive<usize>>,
}

fn count(value: usize) -> HumanCount {
    HumanCount(value as u64)
}

fn percent(part: usize, whole: usize) -> String {
    format!("{:.1} %", 100.0 * ratio(part as f64, whole as f64))
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let load = |path| {
            let result = ResultFile::read_without(path, &[OCCUPANCY])?;
            let (counts, plan) =
                in_file(path, || Ok((result.class_counts()?, Plan::of_result(&result, false)?)))?;
            Ok((result, counts, plan))
        };
        let ((first, counts, plan), (second, _, other)) = (load(&self.first)?, load(&self.second)?);
        let (agreement, distances) = (Agreement::new(&first, &second)?, plan.distances_to(&other)?);
        let mut text = match agreement.n_shared() {
            0 => "They have no frame in common, so only their images are matched.\n".into(),
            _ => self.summary(&agreement)?,
        };
        text += &table(&agreement, &counts, &distances)?;
        if !self.classes.is_empty() {
            ensure!(agreement.n_shared() > 0, State, "the results have no frame in common");
            let chosen = in_file(&self.first, || listed(&first, &self.classes))?;
            text += &self.selection(&agreement, &chosen);
        }
        to_stdout(|out| out.write_all(text.as_bytes()))
    }

    fn summary(&self, agreement: &Agreement) -> Result<String> {
        let (hits, [only_first, only_second]) =
            (agreement.hits(), agreement.lone_hits().map(count));
        let partners = agreement.partners()?.into_iter().enumerate();
        let n_paired = partners.filter_map(|(own, other)| Some(hits[[own, other?]])).sum();
        let mut text = format!(
            "{} frames take part in both. {} are in a class in both, {only_first} only in {} and {only_second} only in {}.\n",
            count(agreement.n_shared()),
            count(hits.sum()),
            self.first.display(),
            self.second.display(),
        );
        if hits.sum() > 0 {
            let _ = writeln!(
                text,
                "{} of those in both are in classes that are paired below. The adjusted Rand index is {:.3}.",
                percent(n_paired, hits.sum()),
                agreement.rand_index()
            );
        }
        Ok(text)
    }

    fn selection(&self, agreement: &Agreement, chosen: &[bool]) -> String {
        let theirs = agreement.matching(chosen);
        let [own, other, both] = agreement.selected(chosen, &theirs);
        format!(
            "\nClasses {0} hold {1} of the frames in common. The second's classes {2} match them, and hold {3}.\n\
             {4} are in both, which is {5} of those in either. To select these:\n  \
             emc2d select {6} --classes {0} --also {7}\n",
            class_list(chosen),
            count(own),
            class_list(&theirs),
            count(other),
            count(both),
            percent(both, own + other - both),
            shell_word(&self.first),
            shell_word(&self.second)
        )
    }
}

/// A row for each class of the first result.
fn table(agreement: &Agreement, counts: &[usize], distances: &Array2<f64>) -> Result<String> {
    let mut text = String::from(
        "\nclass     frames  partner     shared    share  distance  nearest  distance\n",
    );
    for (class, (partner, row)) in
        agreement.partners()?.into_iter().zip(distances.rows()).enumerate()
    {
        let [partner, shared, share, distance] = match partner {
            Some(other) => {
                let shared = agreement.hits()[[class, other]];
                let share = percent(shared, agreement.hits().row(class).sum());
                [other.to_string(), count(shared).to_string(), share, format!("{:.4}", row[other])]
            }
            None => ["-"; 4].map(String::from),
        };
        let nearest = (0..row.len()).min_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0);
        let _ = writeln!(
            text,
            "{class:5} {:>10} {partner:>8} {shared:>10} {share:>8} {distance:>9} {nearest:8} {:9.4}",
            count(counts[class]).to_string(),
            row[nearest]
        );
    }
    Ok(text)
}
