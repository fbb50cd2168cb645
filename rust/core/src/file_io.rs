//! Reads and writes at a position, so that two threads can share a file.

use std::fs::File;
use std::io;

#[cfg(unix)]
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
pub use seek_and_read as read_at;

/// For systems without positioned reads: the lock keeps each seek and its read together.
#[cfg(any(test, not(unix)))]
pub fn seek_and_read(mut file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    use std::io::{Read, Seek};
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _held = CURSOR.lock();
    file.seek(io::SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
