//! How HDF5 stores frames and results: filters, virtual datasets, locks, names and damage.

use std::path::Path;

use emc2d::Plan;

use crate::sample::*;
use crate::support::{
    Folder, Limit, SHORT_RUN, assert_has, finish, hdf5_turn, limited, printed, put,
};

const WHOLE: [usize; 3] = [FRAMES, SLOW, FAST];
const VIRTUAL: &str = "virtual.h5 --dataset frames --detector detector.h5";

impl Folder {
    fn with_data(names: &[&str]) -> Self {
        let (folder, data) =
            (Self::with_sample(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"));
        for name in names.iter().map(Path::new) {
            std::fs::copy(data.join(name), folder.path("").join(name.file_name().unwrap()))
                .unwrap();
        }
        folder
    }

    #[track_caller]
    fn assert_has_the_samples_frames(&self, result: &str) {
        self.run("photons.emc --detector detector.h5", "sample.h5");
        assert_eq!(
            self.string(result, "frames_checksum"),
            self.string("sample.h5", "frames_checksum")
        );
    }

    /// Writes some rows of some frames of the sample as the dataset `part`, and gives its shape.
    fn part(&self, name: &str, frames: ndarray::Slice, rows: ndarray::Slice) -> Vec<usize> {
        let all =
            ndarray::Array::from_shape_vec(WHOLE, counts()).unwrap().mapv(|count| count as u16);
        let part = all.slice(ndarray::s![frames, rows, ..]);
        self.h5(name, |file| {
            put(file, "part", part.shape(), &Vec::from_iter(part.iter().copied()))
        });
        part.shape().to_vec()
    }
}

/// tests/data/filters.h5 was written by h5py with hdf5plugin 7.1, whose encoders are the originals.
/// Its chunks have several blocks, a short last one and values left over.
#[test]
fn compressed_frames_are_read_without_a_plugin() {
    let folder = Folder::with_data(&["data/filters.h5"]);
    let run = |name: &str| {
        let line = format!(
            "run filters.h5 --dataset {name} --beam-centre 20,18 {SHORT_RUN} -o result.h5 --overwrite"
        );
        finish(folder.command(&line).env_remove("HDF5_PLUGIN_PATH"))
    };
    let checksum = |name: &str| {
        let output = run(name);
        assert!(output.status.success(), "{}", printed(&output));
        folder.string("result.h5", "frames_checksum")
    };
    let plain = checksum("gzip");
    for name in
        ["bitshuffle", "bitshuffle_lz4", "bitshuffle_lz4_f4", "bitshuffle_zstd", "lz4", "zstd"]
    {
        assert_eq!(checksum(name), plain, "{name}");
    }
    assert_has(&printed(&run("blosc")), &["32001 (Blosc)", "HDF5_PLUGIN_PATH"]);

    let mut bytes = folder.bytes("filters.h5");
    for name in ["bitshuffle_lz4", "lz4", "zstd"] {
        let chunk =
            folder.with_dataset("filters.h5", name, |dataset| Ok(dataset.chunk_info(0).unwrap()));
        bytes[chunk.addr as usize + 6] ^= 1;
        folder.write("filters.h5", &bytes);
        assert_eq!(run(name).status.code(), Some(1), "{name}");
    }
}

#[test]
fn a_virtual_stack_may_have_more_sources_than_can_be_open() {
    let folder = Folder::with_sample();
    let places = Vec::from_iter((0..FRAMES).flat_map(|frame| [(frame, 0..4), (frame, 4..SLOW)]));
    let parts = Vec::from_iter(places.into_iter().map(|(frame, rows)| {
        let name = format!("{frame}-{}.h5", rows.start);
        (folder.part(&name, (frame..frame + 1).into(), rows.clone().into()), name, frame, rows)
    }));
    folder.h5("virtual.h5", |file| {
        let mapped =
            parts.iter().fold(file.new_dataset::<u16>(), |builder, (shape, name, frame, rows)| {
                builder.virtual_map(
                    name,
                    "part",
                    shape,
                    ..,
                    WHOLE,
                    (*frame..frame + 1, rows.clone(), ..),
                )
            });
        mapped.shape(WHOLE).create("frames").unwrap();
    });
    let command = folder.command(&format!("run {VIRTUAL} {SHORT_RUN} -o result.h5"));
    let output = finish(&mut limited(command, Limit::OpenFiles, 20));
    assert!(output.status.success(), "{}", printed(&output));
    folder.assert_has_the_samples_frames("result.h5");
}

/// tests/data/endless.h5 holds two virtual stacks that grow with their sources. One takes even and
/// odd frames from a file each, and the other ten frames from each file of a numbered series.
#[test]
fn a_virtual_stack_may_have_no_end() {
    let folder = Folder::with_data(&["data/endless.h5"]);
    for odd in [0, 1] {
        folder.part(&format!("{odd}.h5"), ndarray::Slice::new(odd, None, 2), (..).into());
    }
    for block in 0..3 {
        folder.part(&format!("ten-{block}.h5"), (10 * block..10 * block + 10).into(), (..).into());
    }
    for name in ["interleaved", "series"] {
        folder.run(&format!("endless.h5 --dataset {name} --detector detector.h5"), "result.h5");
        folder.assert_has_the_samples_frames("result.h5");
    }
}

#[test]
fn a_module_without_a_source_is_masked_even_behind_a_link() {
    let folder = Folder::with_sample();
    std::fs::create_dir(folder.path("raw")).unwrap();
    let shape = folder.part("raw/module.h5", (..).into(), (..8).into());
    folder.h5("raw/stack.h5", |file| {
        let builder = file.new_dataset::<u16>().fill_value(7u16);
        let mapped = builder.virtual_map("module.h5", "part", &shape, .., WHOLE, (.., ..8, ..));
        mapped.shape(WHOLE).create("inner").unwrap();
        let nested = file.new_dataset::<u16>().virtual_map(".", "inner", WHOLE, .., WHOLE, ..);
        nested.shape(WHOLE).create("outer").unwrap();
    });
    folder.h5("virtual.h5", |file| file.link_external("raw/stack.h5", "outer", "frames").unwrap());
    assert_has(&folder.run(VIRTUAL, "result.h5"), &["warning: ", "24 pixels"]);
    let masked = each_pixel(|i| if is_good(i) && i < 8 * FAST { 0.0 } else { 2.0 });
    assert_eq!(folder.values("result.h5", "detector/mask"), masked);
    let photons = |frame: &[i32]| f64::from(frame[..8 * FAST].iter().sum::<i32>());
    let expected = Vec::from_iter(counts().chunks(PIXELS).map(photons));
    assert_eq!(folder.values("result.h5", "frames/photons"), expected);
}

#[test]
fn sources_that_overlap_hide_no_hole() {
    let folder = Folder::with_sample();
    let most = folder.part("most.h5", (..).into(), (..8).into());
    let again = folder.part("again.h5", (..).into(), (6..8).into());
    folder.h5("virtual.h5", |file| {
        let builder = file.new_dataset::<u16>().fill_value(7u16);
        let builder = builder.virtual_map("most.h5", "part", &most, .., WHOLE, (.., ..8, ..));
        let builder = builder.virtual_map("again.h5", "part", &again, .., WHOLE, (.., 6..8, ..));
        builder.shape(WHOLE).create("frames").unwrap();
    });
    assert_has(&folder.run(VIRTUAL, "result.h5"), &["warning: ", "24 pixels"]);
    let masked = each_pixel(|i| if is_good(i) && i < 8 * FAST { 0.0 } else { 2.0 });
    assert_eq!(folder.values("result.h5", "detector/mask"), masked);
}

#[test]
fn an_entry_whose_link_leads_nowhere_is_refused() {
    let folder = Folder::new();
    folder.bare_cxi("run.cxi", |file| file.link_external("gone.h5", "/", "entry_2").unwrap());
    folder.refuses("run.cxi --dataset /entry_%/data_1/data", &["the link /entry_2 is missing"]);
}

#[test]
fn a_locked_file_is_named_as_such() {
    let folder = Folder::with_sample();
    let file = std::fs::File::open(folder.path("detector.h5")).unwrap();
    file.lock().unwrap();
    let run = format!("run photons.emc --detector detector.h5 {SHORT_RUN} -o result.h5");
    folder.fails(&run, &["detector.h5: ", "it is locked", "HDF5_USE_FILE_LOCKING=FALSE"]);
    folder.shell(&format!("HDF5_USE_FILE_LOCKING=FALSE emc2d {run}"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_system_without_locks_loses_no_run() {
    let folder = Folder::with_sample();
    folder.write(
        "flock.c",
        "#include <errno.h>\nint flock(int fd, int how) { errno = ENOLCK; return -1; }\n",
    );
    folder.shell("cc -shared -fPIC flock.c -o flock.so");
    let run = format!(
        "LD_PRELOAD=./flock.so emc2d run photons.emc --detector detector.h5 {SHORT_RUN} -o result.h5"
    );
    folder.shell(&run);
    folder.assert_has_the_samples_frames("result.h5");
    // This overrides the library's own choice, so the run is refused before it starts.
    let printed = folder.shell(&format!("! HDF5_USE_FILE_LOCKING=TRUE {run} --overwrite"));
    assert_has(&printed, &["result.h5: cannot write: it cannot be locked"]);
    assert!(!printed.contains("iteration"), "{printed}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_folders_name_need_not_be_utf_8() {
    let folder = Folder::with_sample();
    folder.shell(&format!(
        r#"name=$(printf 'm\374ller'); mkdir "$name"; cp photons.emc detector.h5 "$name"; cd "$name"
           emc2d run photons.emc --detector detector.h5 {SHORT_RUN} -o result.h5
           cd ..; emc2d export "$name/result.h5" -o "$name/out"; cp "$name/result.h5" ."#
    ));
    folder.assert_has_the_samples_frames("result.h5");
}

/// Flips a bit of each of these bytes in turn, and gives `judge` the plans that still load.
fn flip_bits(
    folder: &Folder,
    name: &str,
    places: impl Iterator<Item = usize>,
    judge: impl Fn(Plan, usize),
) {
    let (whole, mut n_refused) = (folder.bytes(name), 0);
    for place in places {
        let mut bytes = whole.clone();
        bytes[place] ^= 1 << (place / 3 % 8);
        folder.write("flipped.h5", bytes);
        let _turn = hdf5_turn();
        match Plan::load(folder.path("flipped.h5")) {
            Ok(plan) => judge(plan, place),
            Err(cause) => {
                assert_ne!(cause.kind(), emc2d::ErrorKind::Internal, "{cause}");
                n_refused += 1;
            }
        }
    }
    assert!(n_refused > 100, "{n_refused}");
}

/// The start of each heap of texts and of each index of chunks, which have no checksums.
fn unguarded(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let starts = |at: &usize| [b"GCOL", b"TREE"].iter().any(|mark| bytes[*at..].starts_with(*mark));
    (0..bytes.len()).filter(starts).take(3).flat_map(|at| at..at + 120)
}

#[test]
fn a_flipped_bit_in_a_result_is_refused_or_harmless() {
    let folder = Folder::with_sample();
    folder.run("photons.emc --detector detector.h5 --model-size 41", "result.h5");
    let contents = |mut plan: Plan| {
        let arrays = ["classes", "coverage", "fluence", "occupancy", "history_log_likelihood"];
        let named = ["seed", "method", "engine", "beta", "iteration", "frames_checksum"];
        (arrays.map(|name| plan.array(name).unwrap()), named.map(|name| plan.get(name).unwrap()))
    };
    let whole = {
        let _turn = hdf5_turn();
        contents(Plan::load(folder.path("result.h5")).unwrap())
    };
    let bytes = folder.bytes("result.h5");
    let places = (0..bytes.len()).step_by(199).chain(unguarded(&bytes));
    flip_bits(&folder, "result.h5", places, |plan, at| {
        assert!(contents(plan) == whole, "byte {at}")
    });
}

#[test]
fn a_flipped_bit_in_a_result_without_checksums_hangs_no_reader() {
    let folder = Folder::with_data(&["data/format-1.h5"]);
    let bytes = folder.bytes("format-1.h5");
    let places = (0..bytes.len()).step_by(199).chain(unguarded(&bytes));
    flip_bits(&folder, "format-1.h5", places, |plan, _| {
        assert!(plan.get_int("n_classes").unwrap() > 0)
    });

    let (mut bytes, heap) =
        (bytes.clone(), bytes.windows(4).position(|mark| mark == b"GCOL").unwrap());
    bytes[heap + 25] ^= 8;
    folder.write("flipped.h5", bytes);
    folder.fails("info flipped.h5", &["flipped.h5: ", "the file is damaged"]);
}

#[test]
fn frames_that_were_never_written_are_named_even_behind_a_virtual_stack() {
    let folder = Folder::with_sample();
    let frames = ndarray::Array::from_shape_vec(WHOLE, counts()).unwrap();
    for (name, end) in [("whole", FRAMES), ("cut", 20)] {
        folder.h5("raw.h5", |file| {
            let builder = file.new_dataset::<i32>().chunk([4, SLOW, FAST]).shape(WHOLE);
            let part = ndarray::s![..end, .., ..];
            builder.create(name).unwrap().write_slice(frames.slice(part), part).unwrap();
        });
        folder.h5("virtual.h5", |file| {
            let builder =
                file.new_dataset::<i32>().virtual_map("raw.h5", name, WHOLE, .., WHOLE, ..);
            builder.shape(WHOLE).create(name).unwrap();
        });
        for file in ["raw.h5", "virtual.h5"] {
            let said =
                folder.run(&format!("{file} --dataset {name} --detector detector.h5"), "out.h5");
            let warning = format!("{file}: parts of its frames were never written");
            assert_eq!(said.contains(&warning), end < FRAMES, "{said}");
        }
    }
}

#[test]
fn a_sources_mark_for_a_bad_pixel_holds_in_a_wider_virtual_stack() {
    let folder = Folder::with_sample();
    let marked =
        |(i, &count): (usize, &i32)| if i % PIXELS == 40 { u16::MAX } else { count as u16 };
    let values = Vec::from_iter(counts().iter().enumerate().map(marked));
    folder.h5("raw.h5", |file| put(file, "part", &WHOLE, &values));
    folder.h5("virtual.h5", |file| {
        let builder = file.new_dataset::<u32>().virtual_map("raw.h5", "part", WHOLE, .., WHOLE, ..);
        builder.shape(WHOLE).create("frames").unwrap();
    });
    assert_has(&folder.run(VIRTUAL, "result.h5"), &["30 values that mark gaps"]);
    assert_eq!(folder.values("result.h5", "detector/mask")[40], 2.0);
}
