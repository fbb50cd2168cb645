//! Paths into and within an archive. The caller unpacks it.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use super::file_kind::FileKind;

const MOST_HOPS: usize = 40;
const SUFFIXES: [&str; 9] = [".tar.gz", ".tar.xz", ".tar.bz2", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".zip"];

/// The archive that `path` is or leads into, as `ocr.zip/det` does, and the rest of `path`.
pub fn split_at_archive(path: &Path) -> Option<(&Path, &Path)> {
    let archive = path.ancestors().find(|outer| FileKind::of_file(outer) == FileKind::Archive)?;
    let inner = path.strip_prefix(archive).ok()?;
    inner.components().all(|step| step != Component::ParentDir).then_some((archive, inner))
}

/// `None` if it has no archive's suffix.
pub fn archive_stem(name: &str) -> Option<&str> {
    let suffix = SUFFIXES.iter().find(|suffix| name.to_ascii_lowercase().ends_with(*suffix))?;
    Some(&name[..name.len() - suffix.len()])
}

/// A member's path from the archive's root, with forward slashes. `None` if it would land outside on any system.
pub fn member_path(name: &str) -> Option<String> {
    let steps = steps(name)?;
    (!steps.contains(&"..")).then(|| steps.join("/"))
}

/// Where a member's path leads, by names alone. `links` holds each link's target, from the link's folder.
/// `None` if that is outside the archive, or round in a circle.
pub fn follow_links(path: &str, links: &BTreeMap<String, String>) -> Option<String> {
    let mut reached = Vec::new();
    let mut ahead: Vec<&str> = steps(path)?.into_iter().rev().collect();
    let mut hops = 0..MOST_HOPS;
    while let Some(step) = ahead.pop() {
        if step == ".." {
            reached.pop()?;
            continue;
        }
        reached.push(step);
        if let Some(target) = links.get(&reached.join("/")) {
            hops.next()?;
            reached.pop();
            ahead.extend(steps(target)?.into_iter().rev());
        }
    }
    Some(reached.join("/"))
}

/// `None` for a path from a root or a drive. Archives from Windows may have either kind of slash.
fn steps(name: &str) -> Option<Vec<&str>> {
    let steps: Vec<_> = name.split(['/', '\\']).filter(|step| !step.is_empty() && *step != ".").collect();
    let has_drive = steps.iter().any(|step| step.get(1..2) == Some(":"));
    (!name.starts_with(['/', '\\']) && !has_drive).then_some(steps)
}

#[test]
fn no_path_or_link_leaves_the_archive() {
    assert_eq!(member_path(r"./a\b/").as_deref(), Some("a/b"));
    for name in ["/a", r"\\host\a", "c:a", "a/c:/b", "a/../b"] {
        assert_eq!(member_path(name), None, "{name}");
    }
    let links = [("m/yml", "../store/1"), ("store", "deep/blobs"), ("up", "../x"), ("root", "/x"), ("loop", "loop")];
    let links = links.map(|(path, target)| (path.to_owned(), target.to_owned())).into();
    assert_eq!(follow_links("m/yml", &links).as_deref(), Some("deep/blobs/1"));
    for path in ["up", "root", "loop"] {
        assert_eq!(follow_links(path, &links), None, "{path}");
    }
}
