//! Finding CUDA's libraries where clusters have them, and what a failing OpenCL driver comes to.
//! The tests that need a driver are ignored unless asked for, as scripts/test-gpu does.

use std::path::PathBuf;
use std::process::Command;

use crate::devices::{HEAVY, RUN, project, stand_in_driver};
use crate::support::{Folder, assert_has, finish, printed};

/// A folder of libraries. The command's only driver is the stand-in, in `driver`.
struct Machine(Folder);

impl Machine {
    fn new() -> Self {
        let machine = Self(project(""));
        std::os::unix::fs::symlink(stand_in_driver(), machine.place("driver/libcuda.so.1"))
            .unwrap();
        machine
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn add_library(&self, path: &str, own_name: &str, source: &str) {
        self.0.write("library.c", source);
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", &format!("-Wl,-soname,{own_name}"), "-o"]);
        let built = finish(compiler.arg(self.place(path)).arg(self.0.path("library.c")));
        assert!(built.status.success(), "{}", printed(&built));
    }

    /// It only tells its release and its architectures. No real one has sm_91 or sm_92, so none that
    /// is installed here is preferred to one that has those.
    fn add_nvrtc(&self, path: &str, (major, minor): (u32, u32), architectures: &str) {
        let source = format!(
            "#include <string.h>
            static const int known[] = {{{architectures}}};
            int nvrtcVersion(int *major, int *minor) {{ *major = {major}; *minor = {minor}; return 0; }}
            int nvrtcGetNumSupportedArchs(int *count) {{ *count = sizeof known / sizeof(int); return 0; }}
            int nvrtcGetSupportedArchs(int *list) {{ memcpy(list, known, sizeof known); return 0; }}"
        );
        self.add_library(path, path.rsplit('/').next().unwrap(), &source);
    }

    /// `settings` are such as `NAME=value NAME=value`, where `~` is this machine's folder.
    #[track_caller]
    fn call(&self, status: i32, arguments: &str, settings: &str) -> String {
        let mut command = self.0.command(arguments);
        command.env("LD_LIBRARY_PATH", self.0.path("driver")).env_remove("EMC2D_NVRTC_PATH");
        for (name, value) in settings.split_whitespace().filter_map(|text| text.split_once('=')) {
            command.env(name, value.replace("~/", &self.0.path("").to_string_lossy()));
        }
        let output = finish(&mut command);
        assert_eq!(output.status.code(), Some(status), "{settings}\n{}", printed(&output));
        printed(&output)
    }

    #[track_caller]
    fn devices(&self, settings: &str) -> String {
        self.call(0, "devices", &format!("OCL_ICD_VENDORS=~/data {settings}"))
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_is_found_behind_a_stub_and_a_stub_alone_is_named() {
    let machine = Machine::new();
    for (stub, status) in [("a/libcuda.so", 34), ("b/libcuda.so.1", 34), ("c/libcuda.so.1", -1)] {
        machine.add_library(stub, "libcuda.so.1", &format!("int cuInit() {{ return {status}; }}"));
    }
    for stubs in ["~/a", "~/b", "~/c", "~/a:~/b:~/c"] {
        let listed = machine.devices(&format!("LD_LIBRARY_PATH={stubs}:~/driver"));
        assert_has(&listed, &["cuda   0  Stand-in 0"]);
    }

    let run = format!("{RUN} {HEAVY}");
    let said = machine.call(0, &run, "LD_LIBRARY_PATH=~/a OCL_ICD_VENDORS=~/data");
    let lacks_real_driver =
        machine.devices("LD_LIBRARY_PATH=").contains("libcuda.so.1, was not found");
    assert_eq!(
        said.contains("but only a toolkit's stub (libcuda.so)"),
        lacks_real_driver,
        "{said}"
    );
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_gets_nvrtc_from_each_of_its_places() {
    let machine = Machine::new();
    let places = [
        ("a/libnvrtc.so.11.2", "LD_LIBRARY_PATH=~/driver:~/a"),
        ("b[1]/libnvrtc.so.12", "EMC2D_NVRTC_PATH=~/absent:~/b[1]"),
        ("c/lib64/libnvrtc.so.12", "CUDA_HOME=~/c"),
        ("d/targets/x86_64-linux/lib/libnvrtc.so.12.4.127", "CUDA_PATH=~/d"),
        ("e/lib/libnvrtc.so.12", "CONDA_PREFIX=~/e"),
        ("f/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "VIRTUAL_ENV=~/f"),
        ("g/lib/python3.13/site-packages/nvidia/cu13/lib/libnvrtc.so.13", "CONDA_PREFIX=~/g"),
    ];
    for (minor, (path, setting)) in (20..).zip(places) {
        machine.add_nvrtc(path, (11, minor), "91");
        let listed = machine.devices(setting);
        assert_has(&listed, &[&format!("sm_91, CUDA 13.0, NVRTC 11.{minor})\n")]);
    }
    assert_has(&machine.devices("CUDA_HOME=~/c EMC2D_NVRTC_PATH=~/a"), &["NVRTC 11.20)"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_gets_the_first_nvrtc_that_suits_driver_and_device() {
    let machine = Machine::new();
    machine.add_library("a/libnvrtc.so", "libnvrtc.so.13", "int nvrtcVersion() { return 11; }");
    machine.add_nvrtc("b/libnvrtc.so.11.0", (11, 0), "31, 91, 92");
    machine.add_nvrtc("c/libnvrtc.so.13", (13, 1), "91");
    machine.add_nvrtc("c/libnvrtc.so.12", (12, 9), "31, 91");
    machine.add_nvrtc("d/lib64/libnvrtc.so.12", (12, 4), "31, 91, 92");
    for (driver, sm, expected) in [
        (13_000, 91, "NVRTC 13.1)\n"),
        (12_000, 91, "NVRTC 12.9)\n"),
        (13_000, 31, "NVRTC 12.9)\n"),
        // CUBIN is preferred to PTX, which must be no newer than the driver.
        (13_010, 92, "NVRTC 12.4)\n"),
        (13_010, 93, "NVRTC 13.1)\n"),
        (12_050, 93, "NVRTC 12.4)\n"),
        (11_080, 31, "libnvrtc.so.12: the driver is for CUDA 11.8, and cannot run what NVRTC 12.9"),
        (13_000, 30, "libnvrtc.so.13: NVRTC 13.1 cannot compile for sm_30"),
        (13_000, 30, "libnvrtc.so.11.0: it is NVRTC 11.0, and 11.2 is needed"),
    ] {
        let places = "LD_LIBRARY_PATH=~/driver:~/a:~/b:~/c CUDA_HOME=~/d";
        let listed =
            machine.devices(&format!("{places} STAND_IN_DRIVER={driver} STAND_IN_SM={sm}"));
        assert_has(&listed, &[expected]);
    }
}

#[test]
#[ignore = "needs a device"]
fn opencl_failures_come_back_as_errors() {
    let machine = Machine::new();
    let run = |status, call: &str, code: i32| {
        machine.add_library(
            "failing.so",
            "failing.so",
            &format!("int {call}() {{ return {code}; }}"),
        );
        let arguments = format!("{RUN} --backend opencl --iterations 1");
        machine.call(status, &arguments, "LD_PRELOAD=~/failing.so")
    };
    // No standard has the code -999, but NVIDIA's driver gives it.
    for (call, code, name) in [
        ("clEnqueueWriteBuffer", -4, " (CL_MEM_OBJECT_ALLOCATION_FAILURE)"),
        ("clBuildProgram", -5, " (CL_OUT_OF_RESOURCES)"),
        ("clFinish", -999, ""),
    ] {
        assert_has(
            &run(1, call, code),
            &[&format!("{call} failed with OpenCL error {code}{name}")],
        );
    }
    let said = run(0, "clReleaseMemObject", -5);
    assert!(said.contains("on opencl") && !said.contains("panicked"), "{said}");
}
