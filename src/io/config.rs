//! A Dragonfly project: the `[emc]` section of its config.ini, and the lists that it names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use configparser::ini::Ini;

use super::geometry::file::DetectorFile;
use super::settings::{InputSettings, ProjectInput};
use super::{failed, in_file, text};
use crate::error::{Result, ensure, error};

#[derive(Debug, Default)]
pub struct Project {
    /// Its `recon_type`, if that is not 2d. Such a project can be described, but not run.
    pub other_kind: Option<String>,
    pub photons: Vec<PathBuf>,
    /// One, or one for each photon file.
    detectors: Vec<PathBuf>,
    /// One, or one for each photon file.
    backgrounds: Vec<PathBuf>,
    background_scale: Option<PathBuf>,
    blacklist: Option<PathBuf>,
    pub start: Option<PathBuf>,
    pub scale: Option<PathBuf>,
    pub output_folder: Option<PathBuf>,
    pub n_classes: Option<usize>,
    pub n_rotations: Option<usize>,
    kept_parity: Option<usize>,
    /// The settings that `[parameters]` gives.
    optics: Vec<(&'static str, String)>,
    /// The plan's options, by name.
    pub options: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
}

/// The keys of every section, and which of `[emc]` have been asked for.
struct Keys<'a> {
    sections: HashMap<String, HashMap<String, Option<String>>>,
    folder: &'a Path,
    asked: BTreeSet<String>,
}

/// A comment starts a line or follows a space, so that a file's name may hold these marks.
fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices(['#', ';']).map(|(at, _)| &line[..at]);
    let code = marks.find(|before| before.is_empty() || before.ends_with(char::is_whitespace));
    code.unwrap_or(line).trim()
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
        let value = within(section).or_else(|| within("default"));
        value.map(unquoted).filter(|value| !value.is_empty())
    }

    /// A value with each `%(key)s` filled in and each `section:::key` followed.
    fn resolve(&mut self, section: &str, key: &str, depth: usize) -> Result<Option<String>> {
        const MAX_DEPTH: usize = 10;
        const MAX_BYTES: usize = 1 << 16;
        ensure!(depth < MAX_DEPTH, File, "leads to keys that refer to each other in a loop");
        let key = key.trim().to_lowercase();
        let stored = self.stored(section, &key).map(str::to_owned);
        if section == "emc" {
            self.asked.insert(key);
        }
        let Some(stored) = stored else { return Ok(None) };
        let mut follow = |section: &str, key: &str, reference: &str| {
            let found = self.resolve(section, key, depth + 1)?;
            found.ok_or_else(|| error!(File, "refers to {reference}, which is missing"))
        };
        let (mut value, mut rest) = (String::new(), stored.as_str());
        while let Some((before, after)) = rest.split_once('%') {
            value += before;
            match after.strip_prefix('(').and_then(|inside| inside.split_once(")s")) {
                Some((other, tail)) => {
                    (value, rest) = (value + &follow(section, other, other)?, tail)
                }
                None => (value, rest) = (value + "%", after.strip_prefix('%').unwrap_or(after)),
            }
            ensure!(value.len() <= MAX_BYTES, File, "grows to more than {MAX_BYTES} bytes");
        }
        value += rest;
        match value.split_once(":::") {
            Some((section, other)) => {
                follow(&section.trim().to_lowercase(), other, &value).map(Some)
            }
            None => Ok(Some(value)),
        }
    }

    fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        self.resolve("emc", key, 0).map_err(|cause| error!(File, "{key} {cause}"))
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
                // Dragonfly takes backgrounds from the list's folder, and all else from the config's.
                let mut folders = [self.folder, list.parent().unwrap_or(self.folder)];
                folders.rotate_left(usize::from(list_key == "background_list"));
                let locate = |name| {
                    let [usual, other] = folders.map(|folder| folder.join(unquoted(name)));
                    if usual.exists() || !other.exists() { usual } else { other }
                };
                let paths: Vec<_> = names.map(locate).collect();
                ensure!(!paths.is_empty(), File, "the list names no file");
                Ok(paths)
            }),
        }
    }

    /// Dragonfly's beta = min(1, start x factor x jump^(step div period)), if any of it is given.
    fn annealing(&mut self) -> Result<Vec<(&'static str, String)>> {
        let start = self.get("beta", "auto or a positive number", |value| {
            if value.eq_ignore_ascii_case("auto") {
                Some(None)
            } else {
                text::positive(value).map(Some)
            }
        })?;
        let factor = self.get("beta_factor", "a positive number", text::positive)?;
        let schedule =
            self.get("beta_schedule", "a jump and a period, both 1 or more", |value| {
                let [jump, period] = text::fields(value).collect::<Vec<_>>().try_into().ok()?;
                let jump = text::finite(jump).filter(|&jump| jump >= 1.0);
                jump.zip(text::whole(period).filter(|&period| period > 0))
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
    /// One that emc2d can run.
    pub fn read(path: &Path) -> Result<Self> {
        let project = Self::read_any(path)?;
        match &project.other_kind {
            Some(kind) => {
                Err(error!(File, "recon_type is {kind}, but emc2d does only 2d").at(path.display()))
            }
            None => Ok(project),
        }
    }

    pub fn read_any(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut project = in_file(path, || Self::parse(&text::read(path)?, folder))?;
        for warning in &mut project.warnings {
            *warning = format!("{}: {warning}", path.display());
        }
        Ok(project)
    }

    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut keys = Keys::parse(text, folder)?;
        let kind = keys.text("recon_type")?.unwrap_or_else(|| "3d by default".into());
        let n_fixed = keys.count("num_nonrot_modes")?.unwrap_or(0);
        let parity = |value: &str| text::one_of(value, [("odd_only", 0), ("even_only", 1)]);
        let mut project = Self {
            other_kind: Some(kind).filter(|kind| !kind.eq_ignore_ascii_case("2d")),
            photons: keys.paths("in_photons_file", "in_photons_list")?,
            detectors: keys.paths("in_detector_file", "in_detector_list")?,
            backgrounds: keys.paths("background_file", "background_list")?,
            background_scale: keys.path("bgscale_file")?,
            blacklist: keys.path("blacklist_file")?,
            start: keys.path("start_model_file")?,
            scale: keys.path("scale_file")?,
            output_folder: Some(keys.path("output_folder")?.unwrap_or_else(|| folder.join("data"))),
            n_classes: Some(keys.count("num_modes")?.unwrap_or(1) + n_fixed),
            n_rotations: keys.count("num_rot")?,
            kept_parity: keys.get("selection", "odd_only or even_only", parity)?,
            optics: Vec::new(),
            options: keys.annealing()?,
            warnings: Vec::new(),
        };
        let n_files = project.photons.len();
        for (key, list) in
            [("in_detector_list", &project.detectors), ("background_list", &project.backgrounds)]
        {
            let n_lines = list.len();
            let is_matched = n_lines <= 1 || n_lines == n_files;
            ensure!(is_matched, File, "{key} has {n_lines} lines for {n_files} photon files");
        }
        // Dragonfly never updates these weights.
        project.options.extend(
            project.background_scale.as_ref().map(|_| ("fit_background_weights", "0".into())),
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
            let text =
                "save_prob cannot be honoured; frames/occupancy has each class's probability";
            project.warnings.push(text.into());
        }
        if !scales && project.scale.take().is_some() {
            project.warnings.push("scale_file is ignored, since need_scaling is 0".into());
        }
        if let Some(parity) = project.kept_parity {
            let kept = ["first, third, fifth", "second, fourth, sixth"][parity];
            project.warnings.push(format!(
                "selection keeps the {kept}, ... of the frames that the blacklist leaves; Dragonfly's versions differ on this"
            ));
        }
        for (key, name, unit) in [("lambda", "wavelength", "A"), ("pixsize", "pixel_size", "mm")] {
            let Some(value) = keys.stored("parameters", key) else { continue };
            let setting = format!("{value}{unit}");
            match InputSettings::default().set(name, &setting) {
                Ok(()) => project.optics.push((name, setting)),
                Err(_) => project.warnings.push(format!(
                    "{key} is {}, which is no {name} in {unit}, and is ignored",
                    text::quoted(value)
                )),
            }
        }
        project.warnings.extend(keys.not_honoured());
        if project.other_kind.is_some() {
            // These are about a run in 2D.
            (project.n_classes, project.options, project.warnings) = Default::default();
        }
        Ok(project)
    }

    /// Adds the project's files to the settings that do not name them.
    pub fn complete(&self, settings: &mut InputSettings) -> Result<()> {
        let detector = if settings.detector.is_none() { self.detector()? } else { None };
        let has_list = self.backgrounds.len() > 1 && settings.background.is_none();
        settings.project = ProjectInput {
            kept_parity: self.kept_parity,
            backgrounds: if has_list { self.backgrounds.clone() } else { Vec::new() },
            background_scale: self.background_scale.clone(),
        };
        for (name, value) in &self.optics {
            // Another detector has its own pixels.
            if !settings.given.contains_key(*name) && (detector.is_some() || *name == "wavelength")
            {
                settings.set(name, value)?;
            }
        }
        let paths = [
            ("detector", detector),
            ("background", self.backgrounds.first().map(PathBuf::as_path)),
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
            in_file(path, || file.place(None, &InputSettings::default()))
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
