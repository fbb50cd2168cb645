//! The core reads files, so each input goes through one.

use std::path::PathBuf;

pub fn file_with(bytes: &[u8]) -> PathBuf {
    let path = std::env::temp_dir().join(format!("p2o-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).expect("the temporary folder is writable");
    path
}
