//! A Dragonfly project: the `[emc]` section of its config.ini, and the lists that it names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use configparser::ini::Ini;

use super::geometry::DetectorFile;
use super::settings::Settings;
use super::{failed, in_file, text};
use crate::error::{Result, ensure, error};

#[derive(Debug, Default)]
pub struct Project {
    pub photons: Vec<PathBuf>,
    /// One, or one for each photon file.
    detectors: Vec<PathBuf>,
    pub background: Option<PathBuf>,
    pub blacklist: Option<PathBuf>,
    pub start: Option<PathBuf>,
    pub scale: Option<PathBuf>,
    pub output_folder: Option<PathBuf>,
    pub n_classes: Option<usize>,
    pub n_rotations: Option<usize>,
    /// Keeps only the frames whose index from 0 leaves this remainder of 2.
    pub kept_parity: Option<usize>,
    /// The plan's options, by name.
    pub options: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
}

/// The keys of every section, and which of `[emc]` have been asked for.
struct Keys<'a> {
    sections: HashMap<String, HashMap<String, Option<String>>>,
    folder: &'a Path,
    asked: BTreeSet<&'static str>,
}

/// A comment starts a line or follows a space, so that a file's name may hold these marks.
fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices(['#', ';']).map(|(at, _)| &line[..at]);
    marks
        .find(|before| before.is_empty() || before.ends_with(char::is_whitespace))
        .unwrap_or(line)
        .trim()
}

fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

impl<'a> Keys<'a> {
    fn parse(text: &str, folder: &'a Path) -> Result<Self> {
        let lines: Vec<_> = text::all_lines(text).map(without_comment).collect();
        let mut ini = Ini::new();
        ini.set_inline_comment_symbols(Some(&[]));
        let sections = ini.read(lines.join("\n")).map_err(failed)?;
        ensure!(sections.contains_key("emc"), File, "it has no [emc] section");
        Ok(Self { sections, folder, asked: BTreeSet::new() })
    }

    fn stored(&self, section: &str, key: &str) -> Option<&str> {
        let within = |section: &str| self.sections.get(section)?.get(key)?.as_deref();
        within(section)
            .or_else(|| within("default"))
            .map(unquoted)
            .filter(|value| !value.is_empty())
    }

    /// A value, after following each `section:::key`.
    fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        self.asked.insert(key);
        let Some(mut value) = self.stored("emc", key) else { return Ok(None) };
        for _ in 0..16 {
            let Some((section, other)) = value.split_once(":::") else {
                return Ok(Some(value.into()));
            };
            let found = self.stored(&section.trim().to_lowercase(), &other.trim().to_lowercase());
            value =
                found.ok_or_else(|| error!(File, "{key} refers to {value}, which is missing"))?;
        }
        Err(error!(File, "{key} leads to keys that refer to each other in a loop"))
    }

    fn get<T>(
        &mut self,
        key: &'static str,
        what: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let refuse =
            |value: &str| error!(File, "{key} must be {what}, not {}", text::quoted(value));
        self.text(key)?.map(|value| parse(&value).ok_or_else(|| refuse(&value))).transpose()
    }

    fn count(&mut self, key: &'static str) -> Result<Option<usize>> {
        self.get(key, "a whole number", text::whole)
    }

    fn switch(&mut self, key: &'static str, default: bool) -> Result<bool> {
        Ok(self.get(key, "0 or 1", text::switch)?.unwrap_or(default))
    }

    fn path(&mut self, key: &'static str) -> Result<Option<PathBuf>> {
        Ok(self.text(key)?.map(|name| self.folder.join(name)))
    }

    /// The file under one key, or the files in the list under another.
    fn paths(&mut self, file_key: &'static str, list_key: &'static str) -> Result<Vec<PathBuf>> {
        match (self.path(file_key)?, self.path(list_key)?) {
            (Some(_), Some(_)) => {
                Err(error!(File, "it has both {file_key} and {list_key}; keep one"))
            }
            (file, None) => Ok(Vec::from_iter(file)),
            (None, Some(list)) => in_file(&list, || {
                let text = text::read(&list)?;
                let names =
                    text::all_lines(&text).map(without_comment).filter(|name| !name.is_empty());
                let paths: Vec<_> = names.map(|name| self.folder.join(unquoted(name))).collect();
                ensure!(!paths.is_empty(), File, "the list names no file");
                Ok(paths)
            }),
        }
    }

    /// Dragonfly's beta = min(1, start x factor x jump^(step div period)), if any of it is given.
    fn annealing(&mut self) -> Result<Vec<(&'static str, String)>> {
        let positive = |word: &str| text::finite(word).filter(|&value| value > 0.0);
        let start = self.get("beta", "auto or a positive number", |value| {
            if value.eq_ignore_ascii_case("auto") { Some(None) } else { positive(value).map(Some) }
        })?;
        let factor = self.get("beta_factor", "a positive number", positive)?;
        let schedule =
            self.get("beta_schedule", "a jump and a period, both 1 or more", |value| {
                let [jump, period] = text::fields(value).collect::<Vec<_>>().try_into().ok()?;
                text::finite(jump)
                    .filter(|&jump| jump >= 1.0)
                    .zip(text::whole(period).filter(|&period| period > 0))
            })?;
        let (jump, period) = schedule.unwrap_or((1.0, 1));
        let scaled = |start: f64| (start * factor.unwrap_or(1.0)).min(1.0).to_string();
        let mut options = match start.flatten() {
            None if factor.is_none() && schedule.is_none() => return Ok(Vec::new()),
            Some(start) if jump == 1.0 => return Ok(vec![("beta", scaled(start))]),
            Some(start) => vec![("beta_start", scaled(start))],
            None => vec![("beta_factor", factor.unwrap_or(1.0).to_string())],
        };
        options.extend([("beta_growth", jump.to_string()), ("beta_period", period.to_string())]);
        Ok(options)
    }

    fn not_honoured(&self) -> Vec<String> {
        let keys: BTreeSet<_> =
            self.sections["emc"].keys().filter(|key| !self.asked.contains(key.as_str())).collect();
        let explain = |key: &String| match key.as_str() {
            "log_file" => "log_file is not written; `emc2d export` makes Dragonfly's log".into(),
            _ => format!("the key {} cannot be honoured, and is ignored", text::quoted(key)),
        };
        keys.into_iter().map(explain).collect()
    }
}

impl Project {
    pub fn read(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut project = in_file(path, || Self::parse(&text::read(path)?, folder))?;
        project
            .warnings
            .iter_mut()
            .for_each(|warning| *warning = format!("{}: {warning}", path.display()));
        Ok(project)
    }

    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut keys = Keys::parse(text, folder)?;
        let kind = keys.text("recon_type")?.unwrap_or_else(|| "3d by default".into());
        ensure!(
            kind.eq_ignore_ascii_case("2d"),
            File,
            "recon_type is {kind}, but emc2d does only 2d"
        );
        let n_fixed = keys.count("num_nonrot_modes")?.unwrap_or(0);
        let mut project = Self {
            photons: keys.paths("in_photons_file", "in_photons_list")?,
            detectors: keys.paths("in_detector_file", "in_detector_list")?,
            background: keys.path("background_file")?,
            blacklist: keys.path("blacklist_file")?,
            start: keys.path("start_model_file")?,
            scale: keys.path("scale_file")?,
            output_folder: Some(keys.path("output_folder")?.unwrap_or_else(|| folder.join("data"))),
            n_classes: Some(keys.count("num_modes")?.unwrap_or(1) + n_fixed),
            n_rotations: keys.count("num_rot")?,
            kept_parity: keys.get("selection", "odd_only or even_only", |value| {
                ["odd_only", "even_only"].iter().position(|name| name.eq_ignore_ascii_case(value))
            })?,
            options: keys.annealing()?,
            warnings: Vec::new(),
        };
        let (n_detectors, n_files) = (project.detectors.len(), project.photons.len());
        ensure!(
            n_detectors <= 1 || n_detectors == n_files,
            File,
            "in_detector_list has {n_detectors} lines for {n_files} photon files"
        );
        let (scales, updates) =
            (keys.switch("need_scaling", false)?, keys.switch("update_scale", true)?);
        let alpha = keys.get("alpha", "0 to under 1", |value| {
            text::finite(value).filter(|alpha| (0.0..1.0).contains(alpha))
        })?;
        project.options.extend([
            ("fit_fluence", u8::from(scales && updates).to_string()),
            ("symmetry", (1 + u8::from(keys.switch("friedel_sym", false)?)).to_string()),
            ("fixed_classes", n_fixed.to_string()),
            ("damping", alpha.unwrap_or(0.0).to_string()),
        ]);
        if keys.count("save_prob")?.is_some_and(|count| count > 0) {
            project.warnings.push(
                "save_prob cannot be honoured; frames/occupancy has each class's probability"
                    .into(),
            );
        }
        if !scales && project.scale.take().is_some() {
            project.warnings.push("scale_file is ignored, since need_scaling is 0".into());
        }
        if let Some(parity) = project.kept_parity {
            let kept = ["first, third, fifth", "second, fourth, sixth"][parity];
            project.warnings.push(format!(
                "selection keeps the {kept}, ... frame; Dragonfly's versions differ on this"
            ));
        }
        project.warnings.extend(keys.not_honoured());
        Ok(project)
    }

    /// Adds the project's files to the settings that do not name them.
    pub fn complete(&self, settings: &mut Settings) -> Result<()> {
        let detector = if settings.detector.is_none() { self.detector()? } else { None };
        let paths = [
            ("detector", detector),
            ("background", self.background.as_deref()),
            ("blacklist", self.blacklist.as_deref()),
        ];
        for (name, path) in paths {
            if let Some(path) = path.filter(|_| !settings.given.contains_key(name)) {
                settings.set(name, &path.to_string_lossy())?;
            }
        }
        Ok(())
    }

    /// The project's one detector. A list must name the same detector on every line.
    fn detector(&self) -> Result<Option<&Path>> {
        let Some(first) = self.detectors.first() else { return Ok(None) };
        let others: BTreeSet<_> = self.detectors.iter().filter(|other| *other != first).collect();
        let read = |path: &Path| {
            let file = DetectorFile::open(path)?;
            in_file(path, || file.place(None, &Settings::default()))
        };
        if !others.is_empty() {
            let expected = read(first)?;
            for other in others {
                ensure!(
                    read(other)?.is_same_as(&expected),
                    File,
                    "in_detector_list: {} is another detector than {}, and a run has only one",
                    other.display(),
                    first.display()
                );
            }
        }
        Ok(Some(first))
    }
}
