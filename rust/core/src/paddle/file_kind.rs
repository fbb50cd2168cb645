//! Tells what a file is from its first bytes, so that a mistaken one gets its own message.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::paddle2;
use super::source::Source;
use crate::problem::{Code, Problem, Result};

const HEAD_BYTES: usize = 1024;

/// Whichever part of the file comes first.
const PADDLE_JS_KEYS: [&[&str]; 3] = [&["chunknum"], &["ops", "attrs"], &["vars", "persistable"]];

const EXPORT_COMMANDS: &str = "export the model first, in the suite that trained it. \
    PaddleOCR: `python tools/export_model.py -c CONFIG -o Global.pretrained_model=CHECKPOINT \
    Global.save_inference_dir=DIR`. \
    PaddleClas: `python tools/export_model.py -c CONFIG -o Global.pretrained_model=CHECKPOINT \
    -o Global.save_inference_dir=DIR`. \
    PaddleDetection: `python tools/export_model.py -c CONFIG -o weights=CHECKPOINT`. \
    PaddleSeg: `python tools/export.py --config CONFIG --model_path CHECKPOINT`. \
    Paddle3D: `python tools/export.py --config CONFIG --model CHECKPOINT`. \
    PaddleX: `python main.py -c CONFIG -o Global.mode=export -o Export.weight_path=CHECKPOINT`. \
    For a layer of your own, load the checkpoint into it and call paddle.jit.save or p2o.export";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Graph,
    Paddle2Graph,
    Weights,
    Checkpoint,
    Safetensors,
    PaddleJs,
    Archive,
    LfsPointer,
    WebPage,
    Onnx,
    Empty,
    Unknown,
}

impl FileKind {
    pub fn of(source: &Source) -> Result<FileKind> {
        match source {
            Source::Bytes(bytes) => Ok(FileKind::of_bytes(bytes)),
            Source::Path(path) => head(path).map(|head| FileKind::of_bytes(&head)),
        }
    }

    /// `Unknown` if it cannot be read.
    pub fn of_file(path: &Path) -> FileKind {
        head(path).map_or(FileKind::Unknown, |head| FileKind::of_bytes(&head))
    }

    pub fn of_bytes(bytes: &[u8]) -> FileKind {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        match head {
            [] => FileKind::Empty,
            _ if head.starts_with(&[0; 16]) => FileKind::Weights,
            _ if head.starts_with(b"version https://git-lfs") => FileKind::LfsPointer,
            // The length of a header in JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => FileKind::Safetensors,
            // A pickle's protocol.
            [0x80, 2..=5, ..] => FileKind::Checkpoint,
            _ if paddle2::is_paddle2(head) => FileKind::Paddle2Graph,
            _ if is_archive(head) => FileKind::Archive,
            // The IR version, and then the producer or the graph.
            [0x08, _, 0x12 | 0x3A, ..] => FileKind::Onnx,
            _ => FileKind::of_text(head),
        }
    }

    fn of_text(head: &[u8]) -> FileKind {
        // UTF-16 spells ASCII with zeros between.
        let text = String::from_utf8_lossy(head).replace('\0', "").to_lowercase();
        if ["<!doctype html", "<html"].iter().any(|start| text.trim_start().starts_with(start)) {
            FileKind::WebPage
        } else if text.contains(r#""magic""#) && text.contains(r#""pir""#) {
            FileKind::Graph
        } else if PADDLE_JS_KEYS.iter().any(|keys| keys.iter().all(|key| text.contains(&format!("\"{key}\"")))) {
            FileKind::PaddleJs
        } else {
            FileKind::Unknown
        }
    }

    pub fn is_graph(self) -> bool {
        matches!(self, FileKind::Graph | FileKind::Paddle2Graph)
    }

    /// For a kind that is neither of a model's two files: what it is, and what to do.
    pub(super) fn mistake(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            FileKind::Checkpoint => ("is a training checkpoint (a pickle), which holds no graph", EXPORT_COMMANDS),
            FileKind::Safetensors => (
                "holds weights as safetensors, and no graph",
                "for a model of PaddleX, give its folder, with config.json and model.safetensors in it",
            ),
            FileKind::PaddleJs => (
                "is a Paddle.js model, which its converter has rewritten for the browser",
                "give the .pdmodel or __model__ file that it was made from",
            ),
            FileKind::LfsPointer => {
                ("is a Git LFS pointer: the real file was not downloaded", "run `git lfs pull`, or download it again")
            }
            FileKind::Empty => ("is empty", "download or export it again"),
            FileKind::Archive => ("is an archive", "give the archive itself as the model, or unpack it"),
            FileKind::WebPage => {
                ("is a web page, saved in place of the file", "download it again, from the link to the raw file")
            }
            FileKind::Onnx => ("is an ONNX file already", "give the Paddle model: a .json or .pdmodel file"),
            FileKind::Graph | FileKind::Paddle2Graph | FileKind::Weights | FileKind::Unknown => return None,
        })
    }
}

/// zip, gzip, xz, bzip2 or tar.
fn is_archive(head: &[u8]) -> bool {
    let starts: [&[u8]; 4] = [b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"BZh"];
    starts.iter().any(|start| head.starts_with(start)) || head.get(257..262) == Some(b"ustar")
}

fn head(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        let what = if metadata.is_dir() { "a folder" } else { "a pipe or a device" };
        return Err(Problem::new(Code::Unreadable, format!("{} is {what}, not a file", path.display())).in_file(path));
    }
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(HEAD_BYTES as u64).read_to_end(&mut head));
    read.map_err(|error| unreadable(path, &error))?;
    Ok(head)
}

pub fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(Code::Unreadable, format!("cannot read {}: {error}", path.display())).in_file(path)
}
