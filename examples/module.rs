//! Builds the module that is tested and shipped, and prints its path.

fn main() {
    println!("{}", xtask::build_module().display());
}
