fn main() -> std::process::ExitCode {
    emc2d::cli::main()
}
