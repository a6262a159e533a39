//! The command under a launcher. scripts/test-mpi runs the tests that need MPI.

use crate::support::{Folder, SHORT_RUN, assert_has, finish, printed};

#[test]
fn several_copies_never_write_one_file() {
    let folder = Folder::with_sample();
    let run = |name: &str, value: &str| {
        let arguments = format!("run photons.emc --detector detector.h5 {SHORT_RUN} -o result.h5");
        finish(folder.command(&arguments).env(name, value))
    };
    // A build with MPI finds itself alone, as it does under the launcher of another MPI.
    let cause = if cfg!(feature = "mpi") { "but MPI finds 1" } else { "built without MPI" };
    for name in ["PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PALS_RANKID"] {
        let output = run(name, "2");
        assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
        assert_has(&printed(&output), &[&format!("several ranks ({name} is 2)"), cause]);
        assert!(!folder.path("result.h5").exists());
    }
    assert!(run("OMPI_COMM_WORLD_SIZE", "1").status.success());
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_command_typed_in_slurms_shell_runs_alone() {
    let folder = Folder::with_sample();
    let shell = "export SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4 PMI_RANK=0 SLURM_PTY_PORT=40000 \
                 SLURM_PROCID=0 SLURM_TASK_PID=$$";
    let run = format!("emc2d run photons.emc --detector detector.h5 {SHORT_RUN} -o result.h5");
    // What a second srun, Open MPI and MPICH set when they are started from that shell.
    for launch in [
        "SLURM_PROCID=1",
        "export SLURM_TASK_PID=$$; exec",
        "OMPI_COMM_WORLD_SIZE=2",
        "MPI_LOCALNRANKS=2",
    ] {
        let printed = folder.shell(&format!("{shell}; ! sh -c '{launch} {run}'"));
        assert_has(&printed, &["one of several ranks"]);
    }
    assert_has(&folder.shell(&format!("{shell}; {run}; true")), &["wrote result.h5"]);
}

#[cfg(feature = "mpi")]
mod mpi {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;
    use crate::sample::{FRAMES, PIXELS, counts, sparse_binary};
    use crate::support::{assert_near, put, spawn};

    const MPIRUN: &str = "mpirun --timeout 120 --allow-run-as-root --oversubscribe --bind-to none \
        --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1";
    const SAMPLE: &str = "run photons.emc --detector detector.h5 --classes 2 --rotations 8";

    impl Folder {
        /// Unlike the sample's round classes, these leave no frame's angle to rounding.
        fn with_mixture() -> Self {
            let folder = Self::new();
            folder.ok("simulate . --frames 600 --radius 16 --classes 3 --rotations 36 --photons 300 --background-photons 100");
            folder
        }

        fn mpirun(&self, n_ranks: usize, arguments: &str) -> String {
            self.shell(&format!("{MPIRUN} -n {n_ranks} emc2d {arguments}"))
        }

        /// Starts a rank for each line, and requires all to end with 1 after one error between them.
        #[track_caller]
        fn all_fail(&self, lines: &[&str], parts: &[&str]) {
            let rank = |line| format!("-n 1 sh -c 'emc2d {line}; echo status $?'");
            let ranks: Vec<_> = lines.iter().map(rank).collect();
            let output = self.shell(&format!("{MPIRUN} {}", ranks.join(" : ")));
            assert_eq!(output.matches("status 1").count(), lines.len(), "{output}");
            assert_eq!(output.matches("error: ").count(), 1, "{output}");
            assert_has(&output, parts);
        }

        #[track_caller]
        fn assert_agree(&self, found: &str, expected: &str) {
            let of_frames = [
                "fluence",
                "background_weights",
                "excluded",
                "occupancy",
                "source_file",
                "source_index",
            ];
            let others = [
                "classes",
                "backgrounds",
                "class/count",
                "detector/mask",
                "history/log_likelihood",
            ];
            for name in of_frames
                .map(|name| format!("frames/{name}"))
                .into_iter()
                .chain(others.map(String::from))
            {
                let values = self.values(expected, &name);
                let largest = values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
                assert_near(&self.values(found, &name), &values, 1e-4 * largest);
            }
            for name in ["frames_checksum", "input/start_checksum"] {
                assert_eq!(self.string(found, name), self.string(expected, name));
            }
        }
    }

    #[test]
    fn one_two_and_three_ranks_agree_and_resume_each_others_runs() {
        let folder = Folder::with_mixture();
        let run = "run --config config.ini --threads 1 --resume";
        for n_ranks in [1, 2, 3] {
            let output = folder.mpirun(n_ranks, &format!("{run} --iterations 5 -o {n_ranks}.h5"));
            assert_eq!(output.matches("iteration   5").count(), 1, "{output}");
            folder.assert_agree(&format!("{n_ranks}.h5"), "1.h5");
        }
        let truth = folder.values("truth.h5", "class");
        let found = [(1, 2), (2, 3), (3, 1)].map(|(saved_by, n_ranks)| {
            assert_has(
                &folder.mpirun(n_ranks, &format!("{run} -o {saved_by}.h5")),
                &["converged after"],
            );
            let labels = folder.values(&format!("{saved_by}.h5"), "frames/class");
            [0.0, 1.0, 2.0].map(|kind| {
                let members = || labels.iter().zip(&truth).filter(move |pair| *pair.1 == kind);
                let holds = |class: &f64| members().filter(|pair| pair.0 == class).count();
                [0.0, 1.0, 2.0]
                    .into_iter()
                    .find(|class| 100 * holds(class) > 95 * members().count())
                    .unwrap()
            })
        });
        assert_eq!(found, [found[0]; 3]);
        assert!([0.0, 1.0, 2.0].iter().all(|class| found[0].contains(class)));

        let classify = "classify photons.emc --model 1.h5 --iterations 2";
        folder.ok(&format!("{classify} -o alone.h5"));
        folder.mpirun(2, &format!("{classify} -o shared.h5"));
        folder.assert_agree("shared.h5", "alone.h5");
    }

    #[test]
    fn ranks_share_out_the_lit_pixels_of_any_input() {
        let folder = Folder::with_sample();
        // The first frames light every pixel. Pixel 5 is dead, and pixel 6 seems so to rank 0 at first.
        let value = |(at, count): (usize, i32)| match (at / PIXELS, at % PIXELS) {
            (_, 5) | (..20, 6) => f32::NAN,
            (..12, _) => 1.0 + count as f32,
            _ => count as f32,
        };
        folder.cxi("bright.cxi", &Vec::from_iter(counts().into_iter().enumerate().map(value)));
        folder.h5("bright.cxi", |file| {
            put(file, "hit", &[FRAMES], &Vec::from_iter((0..FRAMES).map(|frame| frame != 3)));
        });
        folder.write("blacklist.txt", "0\n0\n1\n".repeat(2 * FRAMES / 3));
        folder.write("flat.bin", bytemuck::cast_slice(&[0.05f64; PIXELS]));
        folder.write("two.emc", sparse_binary(&counts()[..2 * PIXELS]));
        for (input, shares) in [
            ("bright.cxi --filter hit", "3 ranks, with 8 to 11 frames each"),
            (
                "photons.emc photons.emc --detector detector.h5 --blacklist blacklist.txt --background flat.bin --method classic",
                "3 ranks",
            ),
            ("two.emc --detector detector.h5 --bin 2", "3 ranks, with 0 to 1 frames each"),
        ] {
            let alone = folder.run(input, "alone.h5");
            let shared =
                folder.mpirun(3, &format!("run {input} {SHORT_RUN} -o shared.h5 --overwrite"));
            assert_has(&shared, &[shares]);
            folder.assert_agree("shared.h5", "alone.h5");
            let warnings = |text: &str| {
                Vec::from_iter(
                    text.lines().filter(|line| line.starts_with("warning")).map(String::from),
                )
            };
            assert_eq!(warnings(&shared), warnings(&alone));
        }
    }

    #[test]
    fn ranks_take_a_device_each_and_may_mix_backends() {
        let folder = Folder::with_mixture();
        let run = "run --config config.ini --engine direct --beta 1 --iterations 5 --threads 1";
        folder.ok(&format!("{run} --backend cpu -o alone.h5"));
        let run = format!("emc2d {run} -o shared.h5 --backend");
        let output = folder.shell(&format!(
            "POCL_DEVICES='pthread pthread' {MPIRUN} -n 2 {run} opencl : -n 1 {run} cpu"
        ));
        let places = ["cpu, 1 threads (1 of", "opencl, device 0 (1 of", "opencl, device 1 (1 of"];
        assert_has(&output, &places);
        folder.assert_agree("shared.h5", "alone.h5");
    }

    #[test]
    fn a_failure_on_one_rank_ends_all() {
        let folder = Folder::with_sample();
        let run = &format!("{SAMPLE} -o result.h5");
        folder.all_fail(
            &[run, &format!("{run} --seed 2"), run],
            &["rank 1: seed is 2, but on rank 0 seed is 0"],
        );
        folder.all_fail(&[run, &format!("{run} --max-radius 5")], &["rank 1: ", "but on rank 0"]);
        folder.all_fail(&[run, &run.replace("photons.emc", "absent.emc")], &["rank 1: absent.emc"]);

        let mut damaged = folder.bytes("photons.emc");
        *damaged.last_mut().unwrap() = 0xff;
        folder.write("photons.emc", damaged);
        folder.all_fail(&[&run[..]; 3], &["rank 2: photons.emc: frame 29", "negative count"]);
        folder.write("result.h5", "precious");
        folder.all_fail(&[&run[..]; 2], &["rank 0: result.h5 exists"]);
    }

    #[test]
    fn a_signal_to_one_rank_saves_and_stops_all() {
        let folder = Folder::with_sample();
        let run = format!(
            "{} {SAMPLE} --iterations 100000000 -o result.h5 --checkpoint-seconds 0.01",
            env!("CARGO_BIN_EXE_emc2d")
        );
        let line = format!("{MPIRUN} -n 1 {run} : -n 1 sh -c 'echo $$ > pid; exec {run}'");
        let mut child = spawn(Command::new("sh").args(["-c", &line]).current_dir(folder.path("")));
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line.starts_with("iteration   9")).unwrap();
        // SAFETY: rank 1 runs until it gets this, so the number is still its own.
        assert_eq!(
            unsafe { libc::kill(folder.text("pid").trim().parse().unwrap(), libc::SIGUSR1) },
            0
        );
        lines.for_each(drop);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        let done = folder.value("result.h5", "iteration");
        assert_has(
            &printed(&output),
            &[&format!("signal on rank 1; result.h5 holds iteration {done}")],
        );
    }

    #[test]
    fn the_slurm_script_goes_on_when_it_is_submitted_again() {
        let folder = Folder::with_sample();
        folder.write("srun", format!("#!/bin/sh\nshift 2\nexec {MPIRUN} -n 2 \"$@\"\n"));
        std::fs::set_permissions(folder.path("srun"), std::fs::Permissions::from_mode(0o755))
            .unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/slurm.sbatch");
        let arguments = SAMPLE.strip_prefix("run ").unwrap();
        let submit = || {
            folder.shell(&format!(
                "PATH=$PWD:$PATH SLURM_CPUS_PER_TASK=1 '{script}' {arguments} -o result.h5"
            ))
        };
        assert_has(&submit(), &["2 ranks", "wrote result.h5"]);
        assert_has(&submit(), &["result.h5 is finished already"]);
    }

    #[test]
    fn c_programs_bring_their_own_communicator() {
        let (folder, test) = (Folder::new(), std::env::current_exe().unwrap());
        let (root, library) = (env!("CARGO_MANIFEST_DIR"), test.parent().unwrap().display());
        for (source, expected) in [
            ("c_examples/mpi.c", "are in the right class"),
            ("tests/ranks/host.c", "rank 2 is done"),
        ] {
            let output = folder.shell(&format!(
                "mpicc -std=c99 -Wall -Wextra -Werror -I'{root}/include' '{root}/{source}' -L'{library}' -lemc2d -lm
                 LD_LIBRARY_PATH='{library}' {MPIRUN} -n 3 ./a.out"
            ));
            assert_has(&output, &[expected]);
        }
    }
}
