//! Checksums on SQLite's pages, by way of a VFS: the table of callbacks through which SQLite reads and writes
//! files. SQLite has no other hook at which a page can be checked.
//!
//! This one is a copy of the default VFS with its own `open`, which gives each database one of these sets of
//! file methods:
//!
//! | File | Methods | Effect |
//! |---|---|---|
//! | An index that is being written | `writing` | Adds the checksums, and writes pages in large runs |
//! | A sealed index: its first page passes its checksum | `reading` | Checks each page, and takes no locks |
//! | An idle database in WAL mode; see [`can_skip_log`] | `reading_unlocked` | Leaves no files beside it |
//! | Any other, such as an index that another client wrote to | The default ones | None |
//!
//! Every write by another client changes the first page without renewing its checksum, so that page alone
//! tells whether a file is sealed.

#![allow(unsafe_code, reason = "a VFS is a table of C callbacks, and rusqlite has no wrapper for one")]

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Once, OnceLock};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};
use rusqlite::{Connection, OpenFlags};

use super::checksum::{self, CHECKSUM_SIZE, Page};
use super::header::{self, PAGE_SIZE};

const VFS_NAME: &CStr = c"probedex";
/// Pages are written in runs of this size. Linux writes, syncs and frees those in half the time that it needs
/// for the same pages one by one.
const BUFFER_SIZE: usize = 256 << 10;

struct Methods {
    original: sqlite3_io_methods,
    reading: sqlite3_io_methods,
    reading_unlocked: sqlite3_io_methods,
    writing: sqlite3_io_methods,
    /// SQLite allocates each open file's state. Its [`Output`] lies at this offset, after the default VFS's part.
    output_offset: usize,
}

static METHODS: OnceLock<Methods> = OnceLock::new();

/// The pages on their way to a file that is being written.
struct Output {
    file: BufWriter<File>,
    position: u64,
}

impl Output {
    fn open(name: &CStr) -> io::Result<Self> {
        let file = File::options().write(true).open(OsStr::from_bytes(name.to_bytes()))?;
        Ok(Self { file: BufWriter::with_capacity(BUFFER_SIZE, file), position: 0 })
    }

    fn write(&mut self, page: &Page, offset: u64) -> io::Result<()> {
        if std::mem::replace(&mut self.position, offset + PAGE_SIZE as u64) != offset {
            self.file.seek(SeekFrom::Start(offset))?;
        }
        let (content, checksum) = checksum::sealed(page, offset);
        self.file.write_all(content).and_then(|()| self.file.write_all(&checksum))
    }
}

/// Opens a database read-only. Nothing may change a sealed one while it is open.
pub(crate) fn open_for_reading(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Whether the connection's main file is sealed, so that each page is checked as it is read.
pub(crate) fn is_sealed(connection: &Connection) -> bool {
    let mut file: *mut sqlite3_file = std::ptr::null_mut();
    // SAFETY: the handle is open, and this file control stores a pointer to its open file.
    unsafe {
        let control = ffi::SQLITE_FCNTL_FILE_POINTER;
        ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), control, (&raw mut file).cast());
        file.as_ref().is_some_and(|file| std::ptr::eq(file.pMethods, &methods().reading))
    }
}

/// Opens an empty file, to become an index. A commit hands every page to the kernel, and does not sync.
pub(crate) fn open_for_writing(path: &Path) -> rusqlite::Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.pragma_update(None, "page_size", PAGE_SIZE as i64)?;
    // This makes a commit call our `flush` in place of a sync, and fail if that does. Flushing in `close` would
    // not do, because SQLite ignores an error there.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let mut reserved = CHECKSUM_SIZE as c_int;
    // SAFETY: the handle is open, and this file control takes a pointer to an int.
    unsafe {
        let control = ffi::SQLITE_FCNTL_RESERVE_BYTES;
        ffi::sqlite3_file_control(connection.handle(), c"main".as_ptr(), control, (&raw mut reserved).cast());
    }
    Ok(connection)
}

/// Turns off three things that SQLite does by default, and that cost time in a short run.
///
/// These settings hold for the whole process, since SQLite offers the first two in no other way. It takes
/// them only before its first use. So a program that embeds this crate and wants other settings just has to
/// use SQLite first, and these calls then fail harmlessly. None of them changes a query's result, but without
/// the statistics `sqlite3_memory_used` and the heap limits do not work.
fn configure_sqlite() {
    // SAFETY: each option gets the arguments that SQLite documents for it.
    unsafe {
        // Keep no memory statistics, which take a lock in every allocation.
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0);
        // Allocate cache pages as they are needed, and not 20 ahead for each connection.
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_PAGECACHE, std::ptr::null::<c_void>(), 0, 0);
        // Give each connection's pool for small allocations 32 slots of 256 bytes, in place of 48 KB.
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_LOOKASIDE, 256, 32);
    }
}

/// Makes the VFS known by its name. It does not become the default, so other connections are unaffected.
fn register() {
    // SAFETY: the default VFS lives as long as the process, and so does the leaked copy.
    unsafe {
        let default = *ffi::sqlite3_vfs_find(std::ptr::null());
        let size = output_offset(&default) + size_of::<Output>();
        let vfs =
            sqlite3_vfs { zName: VFS_NAME.as_ptr(), szOsFile: size as c_int, xOpen: Some(open), ..default };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 0);
    }
}

fn connect(path: &Path, mode: OpenFlags) -> rusqlite::Result<Connection> {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        configure_sqlite();
        register();
    });
    // The leading `./` keeps SQLite from reading a name as a URI or as `:memory:`.
    Connection::open_with_flags_and_vfs(
        Path::new(".").join(path),
        mode | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        VFS_NAME,
    )
}

fn output_offset(default: &sqlite3_vfs) -> usize {
    const { assert!(align_of::<Output>() <= 8, "SQLite aligns a file's state to 8 bytes") };
    (default.szOsFile as usize).next_multiple_of(8)
}

fn methods() -> &'static Methods {
    METHODS.get().expect("a file has these callbacks only once they are set")
}

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: ffi::sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    // SAFETY: SQLite's arguments go to the VFS that this one was copied from. After a success, `file`
    // has its methods, which are the same for every database file, and room for an `Output`.
    unsafe {
        let default = ffi::sqlite3_vfs_find(std::ptr::null());
        let status =
            (*default).xOpen.map_or(ffi::SQLITE_ERROR, |open| open(default, name, file, flags, out_flags));
        if status != ffi::SQLITE_OK || flags & ffi::SQLITE_OPEN_MAIN_DB == 0 {
            return status;
        }
        let original = *(*file).pMethods;
        let methods = METHODS.get_or_init(|| Methods {
            original,
            reading: sqlite3_io_methods {
                // Later versions of this table have `xFetch`, which maps pages without a call of `read`.
                iVersion: 1,
                xRead: Some(read),
                xDeviceCharacteristics: Some(immutable),
                ..original
            },
            reading_unlocked: sqlite3_io_methods { xDeviceCharacteristics: Some(immutable), ..original },
            writing: sqlite3_io_methods {
                xWrite: Some(write),
                xSync: Some(flush),
                xRead: Some(read_back),
                xFileSize: Some(size_so_far),
                xClose: Some(close),
                ..original
            },
            output_offset: output_offset(&*default),
        });
        if flags & ffi::SQLITE_OPEN_READONLY != 0 {
            // A short or failed read leaves zeros, and SQLite then finds the fault for itself.
            let mut first = [0; PAGE_SIZE];
            if let Some(read) = original.xRead {
                read(file, first.as_mut_ptr().cast(), PAGE_SIZE as c_int, 0);
            }
            if checksum::is_intact(&first, 0) {
                (*file).pMethods = &methods.reading;
            } else if can_skip_log(&first, Path::new(OsStr::from_bytes(CStr::from_ptr(name).to_bytes()))) {
                (*file).pMethods = &methods.reading_unlocked;
            }
            return status;
        }
        // SQLite closes a file that has methods even if opening it failed.
        let Ok(opened) = Output::open(CStr::from_ptr(name)) else { return ffi::SQLITE_CANTOPEN };
        output(file).write(opened);
        (*file).pMethods = &methods.writing;
        status
    }
}

/// Whether to read a database in WAL mode as if it could not change.
///
/// To read one in the usual way, SQLite makes a `-wal` and a `-shm` file beside it, and a read-only connection
/// leaves them there. If there is no `-wal` file yet, no client has the database open and its file is
/// complete, so the two are needed only against a writer that comes later. That protection is given up for an
/// index, which is seldom written to, and in a folder where the files cannot be made.
fn can_skip_log(first: &Page, path: &Path) -> bool {
    header::uses_log(first)
        && !header::log_path(path).exists()
        && (header::starts_index(first) || !path.parent().is_some_and(is_writable))
}

fn is_writable(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    let mut answer = 0;
    // SAFETY: the default VFS lives as long as the process, and both pointers outlive the call.
    unsafe {
        let default = ffi::sqlite3_vfs_find(std::ptr::null());
        if let Some(access) = (*default).xAccess {
            access(default, folder.as_ptr(), ffi::SQLITE_ACCESS_READWRITE, &raw mut answer);
        }
    }
    answer != 0
}

/// Tells SQLite that the file cannot change, so that it takes no locks. This also leaves out the default
/// `SQLITE_IOCAP_SUBPAGE_READ`, with which SQLite would read parts of pages, and those cannot be checked.
extern "C" fn immutable(_: *mut sqlite3_file) -> c_int {
    ffi::SQLITE_IOCAP_IMMUTABLE
}

unsafe extern "C" fn read(file: *mut sqlite3_file, buffer: *mut c_void, size: c_int, offset: i64) -> c_int {
    let Some(read) = methods().original.xRead else { return ffi::SQLITE_IOERR_READ };
    // SAFETY: the arguments are SQLite's own.
    let status = unsafe { read(file, buffer, size, offset) };
    if status != ffi::SQLITE_OK || size as usize != PAGE_SIZE {
        return status;
    }
    // SAFETY: the read has just filled `size` bytes of the buffer.
    let page = unsafe { &*buffer.cast::<Page>() };
    if checksum::is_intact(page, offset as u64) { ffi::SQLITE_OK } else { ffi::SQLITE_IOERR_DATA }
}

/// The [`Output`] of a file that has the writing methods. It is valid from `open` to `close`, and SQLite calls
/// those methods one at a time, so each can use it alone.
fn output(file: *mut sqlite3_file) -> *mut Output {
    file.wrapping_byte_add(methods().output_offset).cast()
}

fn status_of(result: io::Result<()>) -> c_int {
    match result.map_err(|error| error.kind()) {
        Ok(()) => ffi::SQLITE_OK,
        Err(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => ffi::SQLITE_FULL,
        Err(_) => ffi::SQLITE_IOERR_WRITE,
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    buffer: *const c_void,
    size: c_int,
    offset: i64,
) -> c_int {
    if size as usize != PAGE_SIZE {
        return ffi::SQLITE_IOERR_WRITE;
    }
    // SAFETY: the buffer holds `size` bytes, and see `output`.
    status_of(unsafe { (*output(file)).write(&*buffer.cast(), offset as u64) })
}

unsafe extern "C" fn flush(file: *mut sqlite3_file, _: c_int) -> c_int {
    // SAFETY: see `output`.
    status_of(unsafe { (*output(file)).file.flush() })
}

/// A page that SQLite dropped from its cache may still be in our buffer.
unsafe extern "C" fn read_back(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    size: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: the arguments are SQLite's own.
    unsafe {
        match flush(file, 0) {
            ffi::SQLITE_OK => read(file, buffer, size, offset),
            failure => failure,
        }
    }
}

unsafe extern "C" fn size_so_far(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: `size` is for the result, and see `output`.
    unsafe {
        let file = &mut (*output(file)).file;
        status_of(
            file.flush().and_then(|()| file.get_ref().metadata()).map(|found| *size = found.len() as i64),
        )
    }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: this is the last call on `file`.
    unsafe {
        output(file).drop_in_place();
        methods().original.xClose.map_or(ffi::SQLITE_OK, |close| close(file))
    }
}
