fn main() -> std::process::ExitCode {
    epilogue::cli::main()
}
