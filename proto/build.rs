use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use protox::prost::Message;

const DEFINITIONS: &str = "definitions";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={DEFINITIONS}");
    let messages = protox::compile(["handles.proto", "session.proto"], [DEFINITIONS])?;
    tonic_prost_build::configure().compile_fds(messages)?;

    // The arrow-flight crate has the Rust code for this file, but no descriptor to serve by reflection.
    let service = protox::compile(["flight.proto"], [DEFINITIONS])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("flight.descriptors"), service.encode_to_vec())?;
    Ok(())
}
