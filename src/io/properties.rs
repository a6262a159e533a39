//! Seeded properties of each parser: what was written is read back, and no damage makes it panic.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::config::Project;
use super::geometry::{crystfel, dragonfly};
use super::photons::{Counter, PhotonFile, binary};
use super::selection::parse_blacklist;
use super::settings::{InputSettings, Length, SETTINGS};
use crate::data::Frames;
use crate::error::{ErrorKind, Result};

fn read_photons(path: &Path, picks: Option<&[bool]>) -> Result<Frames> {
    let file = PhotonFile::open(path, &InputSettings::default())?;
    let mut frames = Frames::empty(file.layout.n_pixels())?;
    let mut counter = Counter::of_every_pixel(file.layout.n_pixels(), None)?;
    file.stream(picks, &mut counter, |lit| {
        frames.push_sparse(lit.iter().map(|lit| (lit.pixel.into(), lit.count.into())))
    })?;
    Ok(frames)
}

fn frames_of<'a>(rows: impl Iterator<Item = &'a Vec<i32>>) -> Frames {
    let mut frames = Frames::empty(9).unwrap();
    rows.for_each(|row| {
        frames.push_sparse((0..).zip(row.iter().map(|&count| count.into()))).unwrap()
    });
    frames
}

fn counts() -> impl Strategy<Value = Vec<i32>> {
    vec(prop_oneof![Just(0), Just(1), 2..5, Just(i32::MAX)], 9)
}

/// The text with some of its words swapped for awkward ones.
fn damaged(text: &'static str) -> impl Strategy<Value = String> {
    let awkward = select(vec![
        "",
        "0",
        "-1",
        "3",
        "1e308",
        "nan",
        "inf",
        "99999999999",
        "x",
        "-",
        "é",
        "%",
        "ss",
        "=",
        "/",
        ":::",
        "[",
        "]",
        "\n",
        ";",
    ]);
    vec((any::<Index>(), awkward), 1..4).prop_map(move |edits| {
        let mut words: Vec<_> = text.split(' ').collect();
        edits.into_iter().for_each(|(place, word)| *place.get_mut(&mut words) = word);
        words.join(" ")
    })
}

const DETECTOR: &str = "3 50 40 \n 1 2 -0.06 1 0 \n -3 1 -0.12 0.9 1 \n 0 0 0 1 2 \n";
const GEOM: &str = "res = 100 \n clen = 1 \n dim0 = % \n dim1 = 1 \n dim2 = ss \n dim3 = fs \n p / min_fs = 0 \n \
    p / max_fs = 3 \n p / min_ss = 1 \n p / max_ss = 2 \n p / fs = 0.6 x + 0.8 y \n p / ss = - y \n p / corner_x = 1 \n \
    p / corner_y = 2 \n bad / min_x = 0 \n bad / max_x = 2 \n bad / min_y = 0 \n bad / max_y = 2 \n";
const CONFIG: &str = "[ a ] \n n = 4 \n [ emc ] \n recon_type = 2d \n in_photons_file = p \n num_modes = a ::: n \n \
    num_rot = 9 \n beta = 0.1 \n beta_schedule = 2 10 \n alpha = 0.5 \n selection = odd_only \n";

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(200)
    })]

    #[test]
    fn picked_binary_frames_come_back(rows in vec((counts(), any::<bool>()), 0..6)) {
        let file = tempfile::NamedTempFile::new().unwrap();
        binary::write(file.path(), &frames_of(rows.iter().map(|row| &row.0))).unwrap();
        let picks: Vec<bool> = rows.iter().map(|row| row.1).collect();
        let picked = frames_of(rows.iter().filter(|row| row.1).map(|row| &row.0));
        prop_assert_eq!(read_photons(file.path(), Some(&picks)).unwrap(), picked);
    }

    #[test]
    fn a_damaged_binary_file_is_read_or_named(
        rows in vec(counts(), 1..4),
        place: Index,
        word in prop_oneof![-2..12, any::<i32>().prop_map(|word| word | 1 << 30)],
    ) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path();
        binary::write(path, &frames_of(rows.iter())).unwrap();
        let mut bytes = std::fs::read(path).unwrap();
        std::fs::write(path, &bytes[..place.index(bytes.len())]).unwrap();
        prop_assert_eq!(read_photons(path, None).unwrap_err().kind(), ErrorKind::File);

        let meaningful: Vec<_> = (0..12).chain(1024..bytes.len()).step_by(4).collect();
        bytes[*place.get(&meaningful)..][..4].copy_from_slice(&i32::to_le_bytes(word));
        std::fs::write(path, bytes).unwrap();
        if let Err(cause) = read_photons(path, None) {
            prop_assert!(cause.to_string().starts_with(path.to_str().unwrap()));
        }
    }

    #[test]
    fn a_text_detector_gives_back_its_positions(
        pixels in vec((-90.0..90.0f64, -90.0..90.0f64), 1..8),
        (detd, radius) in (50.0..900.0f64, 50.0..900.0f64),
        sign in select(vec![-1.0, 1.0]),
    ) {
        let mut text = format!("{} {detd} {radius}\n", pixels.len());
        for (x, y) in &pixels {
            let scale = radius / x.hypot(*y).hypot(detd);
            text += &format!("{:e} {} {} 1 0\n", x * scale, y * scale, sign * (detd * scale - radius)).replace('e', "D");
        }
        let geometry = dragonfly::parse_text(&text).unwrap();
        for (i, (x, y)) in pixels.iter().enumerate() {
            prop_assert!((geometry.x[i] - x).hypot(geometry.y[i] - y) < 1e-9);
        }
    }

    #[test]
    fn a_panel_lies_along_its_directions(
        [a, b, c, d, left, bottom] in prop::array::uniform6(-2.0..2.0f64),
        (first, width, height, module) in (0..4usize, 1..5usize, 1..5usize, 0..3usize),
    ) {
        let text = format!(
            "res = 1e4\ndim0 = %\np/dim1 = {module}\np/dim2 = fs\np/dim3 = ss\np/min_fs = {first}\np/max_fs = {}\n\
             p/min_ss = 0\np/max_ss = {}\np/fs = {a:+e}x {b:+}y\np/ss = {d}y{c:+}x\np/corner_x = {left}\np/corner_y = {bottom}",
            first + width - 1,
            height - 1
        );
        let geometry = crystfel::parse(&text, Path::new("")).unwrap().place(None, false).unwrap();
        prop_assert_eq!(&geometry.shape, &[module + 1, first + width, height]);
        prop_assert_eq!(geometry.x.iter().filter(|x| x.is_finite()).count(), width * height);
        let (u, v, last) = (width as f64 - 0.5, height as f64 - 0.5, geometry.n_pixels() - 1);
        prop_assert!((geometry.x[last] - left - u * a - v * c).hypot(geometry.y[last] - bottom - u * b - v * d) < 1e-12);
    }

    #[test]
    fn a_damaged_detector_is_refused_or_sound(table in damaged(DETECTOR), panels in damaged(GEOM)) {
        let placed = crystfel::parse(&panels, Path::new("")).and_then(|panels| panels.place(None, false));
        for geometry in [dragonfly::parse_text(&table), placed] {
            let detector = geometry.and_then(|mut it| it.adjust(&InputSettings::default()).and_then(|()| it.detector()));
            if let Ok(detector) = detector {
                prop_assert!(detector.usable().all(|i| detector.radius(i).is_finite() && detector.correction[i] > 0.0));
            }
        }
    }

    #[test]
    fn a_config_gives_back_its_values(modes in 1..99usize, fixed in 0..9usize, name in "[a-z][a-zA-Z0-9#;=_ ]{0,8}[a-z]") {
        prop_assume!(!name.contains(" #") && !name.contains(" ;"));
        let text = format!("[x]\nf: {name}\n[emc]\nrecon_type=2d\nin_photons_file = x:::f ; why\nnum_modes = {modes}\nnum_nonrot_modes = {fixed}");
        let project = Project::parse(&text, Path::new("base")).unwrap();
        prop_assert_eq!(project.photons, [Path::new("base").join(name)]);
        prop_assert_eq!(project.n_classes, Some(modes + fixed));
    }

    #[test]
    fn a_damaged_config_is_refused_or_has_finite_options(text in damaged(CONFIG)) {
        match Project::parse(&text, Path::new("")) {
            Ok(project) => prop_assert!(project.options.iter().all(|(_, value)| value.parse().is_ok_and(f64::is_finite))),
            Err(cause) => prop_assert_eq!(cause.kind(), ErrorKind::File),
        }
    }

    #[test]
    fn a_blacklist_gives_back_its_flags(flags in vec(0..2u8, 0..20), gap in select(vec!["\n", "\r\n", " ", ".0\n\n", " # 1\n"])) {
        let text: String = flags.iter().map(|flag| format!("{flag}{gap}")).collect();
        prop_assert_eq!(parse_blacklist(&text).unwrap(), Vec::from_iter(flags.into_iter().map(f64::from)));
        let with_other = text + "2";
        prop_assert!(parse_blacklist(&with_other).is_err());
    }

    #[test]
    fn a_setting_is_kept_or_refused_by_name(spec: Index, value in damaged("1.5 , 2 mm"), length in 1e-3..1e3f64) {
        let (mut settings, name) = (InputSettings::default(), spec.get(SETTINGS).name);
        match settings.set(name, &value) {
            Ok(()) => prop_assert_eq!(&settings.given[name], &value),
            Err(cause) => prop_assert!(cause.to_string().starts_with(name)),
        }
        prop_assert_eq!(Length::parse(&format!("{length} mm")), Some(Length::Metres(length / 1e3)));
        prop_assert_eq!(Length::parse(&format!("{length}px")), Some(Length::Pixels(length)));
    }
}

#[test]
fn the_texts_that_get_damaged_start_out_sound() {
    assert_eq!(dragonfly::parse_text(DETECTOR).unwrap().mask, [0, 1, 2]);
    let panels = crystfel::parse(GEOM, Path::new("")).unwrap();
    assert_eq!(panels.place(None, false).unwrap().shape, [2, 3, 4]);
    assert_eq!(Project::parse(CONFIG, Path::new("")).unwrap().n_classes, Some(4));
}
