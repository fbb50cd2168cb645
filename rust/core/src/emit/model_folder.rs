//! What becomes of the files in an output folder. Only those that a conversion put there are replaced or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::metadata::recorded_side_files;
use crate::config::Config;
use crate::paddle::{SETTINGS, describes_preprocessing, is_side_file, name_of, unreadable};
use crate::problem::{Code, Problem, Result};

/// The name that PaddleX and PaddleOCR look for.
pub const MODEL_IN_FOLDER: &str = "inference.onnx";

#[derive(Debug, Default)]
pub struct FolderPlan {
    /// The files to copy into the folder.
    pub copies: Vec<PathBuf>,
    /// What an earlier conversion put there for another model.
    pub stale: Vec<PathBuf>,
    /// For [`Config::side_files`].
    pub checksums: BTreeMap<String, u32>,
    pub warnings: Vec<String>,
}

impl FolderPlan {
    pub fn new(folder: &Path, side_files: &[PathBuf], config: &Config) -> Result<Self> {
        let mut plan = FolderPlan::default();
        let mut sources = BTreeMap::new();
        for file in side_files {
            let name = name_of(file);
            if config.preprocessing().is_some() && describes_preprocessing(file) {
                plan.warnings.push(format!("the folder gets no `{name}`, which would have the image prepared twice"));
            } else {
                sources.insert(name, file);
            }
        }
        let earlier = earlier_copies(folder);
        let names: BTreeSet<&str> = sources.keys().chain(&earlier).map(String::as_str).chain(SETTINGS).collect();
        for name in names {
            plan.add(folder.join(name), sources.get(name).copied(), earlier.contains(name))?;
        }
        Ok(plan)
    }

    fn add(&mut self, path: PathBuf, source: Option<&PathBuf>, is_earlier_copy: bool) -> Result<()> {
        let is_foreign = !is_earlier_copy && path.symlink_metadata().is_ok();
        let Some(source) = source else {
            if is_foreign {
                return Err(in_the_way(&path, "would be taken for the new file's settings"));
            }
            self.stale.extend(is_earlier_copy.then_some(path));
            return Ok(());
        };
        let content = fs::read(source).map_err(|error| unreadable(source, &error))?;
        if is_foreign && plain_content(&path).as_ref() != Some(&content) {
            return Err(in_the_way(&path, "would be replaced"));
        }
        // On some of Windows' drives, no path is canonical.
        let is_the_source = fs::canonicalize(source).is_ok_and(|real| fs::canonicalize(&path).ok() == Some(real));
        if !is_foreign && !is_the_source {
            self.checksums.insert(name_of(source), crc32fast::hash(&content));
            self.copies.push(source.clone());
        }
        Ok(())
    }
}

/// The files that came with the ONNX file that is there now, and have not been changed since.
fn earlier_copies(folder: &Path) -> BTreeSet<String> {
    let mut record = recorded_side_files(&folder.join(MODEL_IN_FOLDER));
    record.retain(|name, checksum| {
        is_side_file(name) && plain_content(&folder.join(name)).is_some_and(|now| crc32fast::hash(&now) == *checksum)
    });
    record.into_keys().collect()
}

fn plain_content(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok()).flatten()
}

fn in_the_way(path: &Path, harm: &str) -> Problem {
    Problem::new(Code::Unwritable, format!("{} is not as a conversion left it, and {harm}", path.display()))
        .help(format!("move it away, choose another folder, or write only the model, with -o DIR/{MODEL_IN_FOLDER}"))
        .in_file(path)
}
