//! A checksum in every page, so that a damaged index cannot give a wrong answer.
//!
//! SQLite can reserve bytes at the end of each page, and other clients ignore them. This wraps the
//! default VFS to fill them on a write and to check them on a read, so that a query pays only for
//! the pages that it touches.

#![allow(unsafe_code, reason = "a VFS is a table of C callbacks, and rusqlite has no wrapper for one")]

use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::sync::{Once, OnceLock};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};
use rusqlite::{Connection, OpenFlags};

use super::header::PAGE_SIZE;

const VFS_NAME: &CStr = c"probedex";
const CHECKSUM_SIZE: usize = 8;
const CONTENT_SIZE: usize = PAGE_SIZE - CHECKSUM_SIZE;

struct Methods {
    original: sqlite3_io_methods,
    reading: sqlite3_io_methods,
    writing: sqlite3_io_methods,
}

static METHODS: OnceLock<Methods> = OnceLock::new();

/// Opens an index that nothing changes while it is open.
pub(crate) fn open_for_reading(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Opens an empty file, to become an index.
pub(crate) fn open_for_writing(path: &Path) -> rusqlite::Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.pragma_update(None, "page_size", PAGE_SIZE as i64)?;
    let mut reserved = CHECKSUM_SIZE as c_int;
    // SAFETY: the handle is open, and this file control takes a pointer to an int.
    unsafe {
        let control = ffi::SQLITE_FCNTL_RESERVE_BYTES;
        ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), control, (&raw mut reserved).cast());
    }
    Ok(connection)
}

fn connect(path: &Path, mode: OpenFlags) -> rusqlite::Result<Connection> {
    static REGISTER: Once = Once::new();
    // SAFETY: the default VFS lives as long as the process, and so does the leaked copy.
    REGISTER.call_once(|| unsafe {
        // Statistics take a lock in every allocation. This fails, harmlessly, if SQLite is already in use.
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0);
        let default = *ffi::sqlite3_vfs_find(std::ptr::null());
        let vfs = sqlite3_vfs { zName: VFS_NAME.as_ptr(), xOpen: Some(open), ..default };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 0);
    });
    // The leading `./` keeps SQLite from reading a name as a URI or as `:memory:`.
    Connection::open_with_flags_and_vfs(
        Path::new(".").join(path),
        mode | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        VFS_NAME,
    )
}

fn checksum(content: &[u8], offset: i64) -> [u8; CHECKSUM_SIZE] {
    (xxhash_rust::xxh3::xxh3_64(content) ^ offset as u64).to_le_bytes()
}

fn original() -> Option<&'static sqlite3_io_methods> {
    METHODS.get().map(|methods| &methods.original)
}

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: ffi::sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    // SAFETY: SQLite's arguments go to the VFS that this one was copied from. After a success,
    // `file` has its methods, and they are the same for every database file.
    unsafe {
        let default = ffi::sqlite3_vfs_find(std::ptr::null());
        let status =
            (*default).xOpen.map_or(ffi::SQLITE_ERROR, |open| open(default, name, file, flags, out_flags));
        if status == ffi::SQLITE_OK && flags & ffi::SQLITE_OPEN_MAIN_DB != 0 {
            let original = *(*file).pMethods;
            let methods = METHODS.get_or_init(|| Methods {
                original,
                reading: sqlite3_io_methods {
                    xRead: Some(read),
                    xDeviceCharacteristics: Some(immutable),
                    ..original
                },
                writing: sqlite3_io_methods { xWrite: Some(write), ..original },
            });
            let read_only = flags & ffi::SQLITE_OPEN_READONLY != 0;
            (*file).pMethods = if read_only { &methods.reading } else { &methods.writing };
        }
        status
    }
}

/// Spares the locks. Not claiming `SUBPAGE_READ` also makes SQLite read whole pages only.
extern "C" fn immutable(_: *mut sqlite3_file) -> c_int {
    ffi::SQLITE_IOCAP_IMMUTABLE
}

unsafe extern "C" fn read(file: *mut sqlite3_file, buffer: *mut c_void, size: c_int, offset: i64) -> c_int {
    let Some(read) = original().and_then(|methods| methods.xRead) else { return ffi::SQLITE_IOERR_READ };
    // SAFETY: the arguments are SQLite's own.
    let status = unsafe { read(file, buffer, size, offset) };
    if status != ffi::SQLITE_OK || size as usize != PAGE_SIZE {
        return status;
    }
    // SAFETY: the read has just filled `size` bytes of the buffer.
    let (content, stored) = unsafe { &*buffer.cast::<[u8; PAGE_SIZE]>() }.split_at(CONTENT_SIZE);
    if checksum(content, offset) == stored { ffi::SQLITE_OK } else { ffi::SQLITE_IOERR_DATA }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    buffer: *const c_void,
    size: c_int,
    offset: i64,
) -> c_int {
    let write = original().and_then(|methods| methods.xWrite);
    let Some(write) = write.filter(|_| size as usize == PAGE_SIZE) else { return ffi::SQLITE_IOERR_WRITE };
    // SAFETY: the buffer holds `size` bytes.
    let mut page = unsafe { *buffer.cast::<[u8; PAGE_SIZE]>() };
    let (content, stored) = page.split_at_mut(CONTENT_SIZE);
    stored.copy_from_slice(&checksum(content, offset));
    // SAFETY: the copy is as long as the buffer that SQLite gave.
    unsafe { write(file, page.as_ptr().cast(), size, offset) }
}

/// The number, from 1, of the first page of `file` whose checksum is wrong.
pub(crate) fn first_bad_page(file: std::fs::File) -> std::io::Result<Option<u64>> {
    use std::io::Read;
    let pages = file.metadata()?.len().div_ceil(PAGE_SIZE as u64);
    let (mut file, mut page) = (std::io::BufReader::with_capacity(1 << 20, file), [0; PAGE_SIZE]);
    for number in 0..pages {
        let whole = file.read_exact(&mut page).is_ok();
        let (content, stored) = page.split_at(CONTENT_SIZE);
        if !whole || checksum(content, (number * PAGE_SIZE as u64) as i64) != stored {
            return Ok(Some(number + 1));
        }
    }
    Ok(None)
}
