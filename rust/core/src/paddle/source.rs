//! Where the bytes of a graph or of its weights come from.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::problem::Problem;

pub enum Source {
    /// A file or, for the weights of the older format, a folder.
    Path(PathBuf),
    Bytes(Vec<u8>),
}

impl Source {
    pub fn path(&self) -> Option<&Path> {
        if let Source::Path(path) = self { Some(path) } else { None }
    }
}

/// Says in which file a problem lies, if the bytes came from one.
pub fn located(problem: Problem, path: Option<&Path>) -> Problem {
    match path {
        Some(path) => problem.in_file(path),
        None => problem,
    }
}

/// Reads at a position, so that two threads can share one source.
pub trait ReadAt: Send + Sync {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.get(offset..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
    }
}

#[cfg(unix)]
impl ReadAt for File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }
}

#[cfg(windows)]
impl ReadAt for File {
    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            let count = std::os::windows::fs::FileExt::seek_read(self, buffer, offset)?;
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            offset += count as u64;
            buffer = &mut buffer[count..];
        }
        Ok(())
    }
}

#[test]
fn a_file_and_its_bytes_read_the_same() {
    let bytes = b"0123456789".to_vec();
    let mut file = tempfile::tempfile().unwrap();
    io::Write::write_all(&mut file, &bytes).unwrap();
    for source in [&file as &dyn ReadAt, &bytes] {
        let mut buffer = [0; 3];
        source.read_at(4, &mut buffer).unwrap();
        assert_eq!(&buffer, b"456");
        for offset in [8, 11] {
            assert_eq!(source.read_at(offset, &mut buffer).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
