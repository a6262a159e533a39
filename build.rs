//! Link flags of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Without a name of its own, the library is recorded in a program by its path at link time.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libemc2d.so");
        // A host may unload the library while it still has a plan, whose workers run this code.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
