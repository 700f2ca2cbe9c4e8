//! A temporary file that is atomically renamed to its target once it is complete.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use tempfile::{Builder, NamedTempFile, TempPath};

use super::permissions::{Access, Visibility};

/// The minimum number of bytes between two background syncs. They overlap disk writes with the
/// caller's work, which leaves little for the final sync.
const BACKGROUND_SYNC_BYTES: u64 = 8 << 20;

/// A temporary file in the directory of its target. Only its owner can read it until
/// [`sync`](Self::sync). On Linux it is unnamed, so a killed process leaves no file.
pub struct AtomicFile {
    file: File,
    /// `None` for an unnamed file.
    temp_path: Option<TempPath>,
    target: PathBuf,
    /// The permissions of the complete file.
    access: Access,
    /// Whether a file is replaced. Only then can a power cut lose data, so only then is it synced.
    is_replacement: bool,
    written_bytes: u64,
    /// The disk space allocated ahead of the writes.
    allocated_bytes: u64,
    /// The value of `written_bytes` when `background_sync` started.
    synced_bytes: u64,
    background_sync: Option<JoinHandle<io::Result<()>>>,
}

impl AtomicFile {
    /// Creates the temporary file for `path`. `replaced` is the file that `path` names, if any.
    pub fn create(
        path: &Path,
        replaced: Option<&File>,
        visibility: Visibility,
    ) -> io::Result<Self> {
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(ErrorKind::IsADirectory.into());
        }
        // Follow symbolic links, including dangling ones. A link cycle has already failed to open.
        let mut target = std::path::absolute(path)?;
        while let Ok(link) = fs::read_link(&target) {
            target = get_parent_directory(&target).join(link);
        }
        let directory = get_parent_directory(&target);
        let (file, temp_path) = create_temp_file(directory, 0o600)?;
        let access = match replaced {
            Some(replaced) => Access::inherit(&file, replaced)?,
            // An empty file shows the effect of the umask and of the directory's default ACL.
            None => Access::from_file(&create_temp_file(directory, 0o666)?.0)?,
        };
        Ok(Self {
            file,
            temp_path,
            target,
            access: access.restrict(visibility, replaced.is_some()),
            is_replacement: replaced.is_some(),
            written_bytes: 0,
            allocated_bytes: 0,
            synced_bytes: 0,
            background_sync: None,
        })
    }

    /// Sets the final length and permissions, and writes a replacement through to the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.join_background_sync()?;
        if self.allocated_bytes > self.written_bytes {
            self.file.set_len(self.file.metadata()?.len())?;
        }
        self.access.apply(&self.file);
        if self.is_replacement { ignore_unsupported(self.file.sync_all()) } else { Ok(()) }
    }

    /// Renames the file to its target, and syncs the directory of a replacement. Call
    /// [`sync`](Self::sync) first.
    pub fn persist(self) -> io::Result<()> {
        match self.temp_path {
            Some(temp_path) => temp_path.persist(&self.target)?,
            #[cfg(target_os = "linux")]
            None => linux::link_or_replace(&self.file, &self.target)?,
            #[cfg(not(target_os = "linux"))]
            None => unreachable!("only Linux has unnamed files"),
        }
        if !self.is_replacement {
            return Ok(());
        }
        // A directory cannot be opened on Windows, or without read permission.
        let directory = File::open(get_parent_directory(&self.target));
        directory.map_or(Ok(()), |directory| ignore_unsupported(directory.sync_all()))
    }

    fn start_background_sync(&mut self) -> io::Result<()> {
        self.join_background_sync()?;
        let file = self.file.try_clone()?;
        let sync = move || ignore_unsupported(file.sync_data());
        // If no thread can be started, the final sync does the work.
        self.background_sync = thread::Builder::new().spawn(sync).ok();
        self.synced_bytes = self.written_bytes;
        Ok(())
    }

    /// The system reports a write-back error only once, so this result must not be dropped.
    fn join_background_sync(&mut self) -> io::Result<()> {
        let handle = self.background_sync.take();
        handle.map_or(Ok(()), |handle| handle.join().expect("a sync does not panic"))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = self.written_bytes + bytes.len() as u64;
        if cfg!(target_os = "linux") && end > self.allocated_bytes.max(1 << 20) {
            self.allocated_bytes = end + end.min(64 << 20);
            #[cfg(target_os = "linux")]
            linux::preallocate(&self.file, self.written_bytes..self.allocated_bytes);
        }
        if self.is_replacement
            && self.written_bytes >= self.synced_bytes + BACKGROUND_SYNC_BYTES
            && self.background_sync.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.start_background_sync()?;
        }
        let len = self.file.write(bytes)?;
        self.written_bytes += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// Treats a sync as successful on a file system that does not implement it.
fn ignore_unsupported(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Creates a file in `directory` with the Unix permissions `mode`, unnamed if possible.
#[cfg_attr(not(unix), expect(unused_variables))]
fn create_temp_file(directory: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = linux::create_unnamed(directory, mode) {
        return Ok((file, None));
    }
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let (file, temp_path) = create_hidden(directory, |path| options.open(path))?.into_parts();
    Ok((file, Some(temp_path)))
}

/// Calls `create` with an unused hidden path in `directory`.
fn create_hidden<T>(
    directory: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    Builder::new().prefix(".sampcorr-").make_in(directory, create)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::{self, ErrorKind};
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags};

    use super::{create_hidden, get_parent_directory};

    /// Returns `None` if the file system lacks `O_TMPFILE`, or there is no `/proc` to link through.
    pub fn create_unnamed(directory: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(directory, flags, Mode::from_raw_mode(mode)).ok()?.into();
        get_descriptor_path(&file).exists().then_some(file)
    }

    /// Links the unnamed `file` to `target`. An existing target needs a link and then a rename.
    pub fn link_or_replace(file: &File, target: &Path) -> io::Result<()> {
        let source = get_descriptor_path(file);
        let link = |path: &Path| -> io::Result<()> {
            Ok(rustix::fs::linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
        };
        match link(target) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Ok(create_hidden(get_parent_directory(target), link)?.persist(target)?)
            }
            result => result,
        }
    }

    /// Allocates `byte_range` on ext4, where that makes writes about a third faster. On other file
    /// systems it may disable compression. A lack of space is reported by the writes.
    pub fn preallocate(file: &File, byte_range: std::ops::Range<u64>) {
        const EXT4: rustix::fs::FsWord = 0xEF53;
        if rustix::fs::fstatfs(file).is_ok_and(|file_system| file_system.f_type == EXT4) {
            let len = byte_range.end - byte_range.start;
            let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, byte_range.start, len);
        }
    }

    fn get_descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
