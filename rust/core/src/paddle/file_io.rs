//! Reads at a position, so that two threads can share a file.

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

#[test]
fn both_ways_read_the_same() {
    let mut file = tempfile::tempfile().unwrap();
    io::Write::write_all(&mut file, b"0123456789").unwrap();
    for read in [read_at, seek_and_read] {
        let mut buffer = [0; 3];
        read(&file, 4, &mut buffer).unwrap();
        assert_eq!(&buffer, b"456");
        assert_eq!(read(&file, 8, &mut buffer).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
