//! The settings, dictionaries and scalers that come with a model.

use std::path::{Path, PathBuf};

use glob::Pattern;

use super::find::{name_of, neighbours, siblings};

/// By these, PaddleX, PaddleDetection and PaddleSeg run the model in a folder.
pub const SETTINGS: [&str; 4] = ["inference.yml", "infer_cfg.yml", "deploy.yaml", "scaler.pkl"];

const OTHERS: [&str; 21] = [
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "spiece.model",
    "sentencepiece*.model",
    "tokenizer.model",
    "dict.txt",
    "dict_*.txt",
    "*_dict.txt",
    "*_dict_*.txt",
    "ppocr_keys*.txt",
    "label.txt",
    "*labels.txt",
    "*label_list.txt",
];

pub fn is_side_file(name: &str) -> bool {
    let fits = |pattern: &&str| Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name));
    let is_plain = !name.starts_with('.') && !name.contains(['/', '\\', ':']);
    is_plain && (SETTINGS.contains(&name) || OTHERS.iter().any(fits))
}

/// Whether, by its name, it is one of a model's two files or a side file.
pub fn belongs_to_a_model(path: &Path) -> bool {
    let name = name_of(path);
    is_side_file(&name) || [".json", ".pdmodel", ".pdiparams"].iter().any(|suffix| name.ends_with(suffix))
}

pub fn side_files(graph: &Path) -> Vec<PathBuf> {
    let mut files = siblings(graph);
    files.retain(|path| is_side_file(&name_of(path)) && path.is_file() && path != graph);
    // Among several models, no other name tells whose a file is.
    if !files.is_empty() && neighbours(graph).iter().any(|other| other.file_stem() != graph.file_stem()) {
        files.retain(|path| SETTINGS.contains(&&*name_of(path)));
    }
    // Any project has a file of that name.
    if let [only] = &files[..]
        && name_of(only) == "config.json"
        && !mentions(only, &[r#""global""#, r#""model_type""#, r#""architectures""#])
    {
        files.clear();
    }
    files
}

/// Whether it tells its reader how to prepare an image for the model.
pub fn describes_preprocessing(path: &Path) -> bool {
    let is_settings = [".yml", ".yaml", "config.json"].iter().any(|end| name_of(path).ends_with(end));
    is_settings && mentions(path, &["normaliz", "preprocess", "resizeimg", "transforms", "transform_ops"])
}

fn mentions(path: &Path, words: &[&str]) -> bool {
    let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).to_ascii_lowercase();
    words.iter().any(|word| text.contains(word))
}
