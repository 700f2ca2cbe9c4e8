//! The permissions of an output file. Outside Unix, a file inherits those of its directory.

use std::fs::File;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

const OWNER_READ_WRITE: u32 = 0o600;
const GROUP_READ: u32 = 0o040;
const OTHER_READ: u32 = 0o004;

/// Who may read an output file.
#[derive(Clone, Copy)]
pub enum Visibility<'a> {
    /// The owner only.
    Private,
    /// For a new file, only users who can read all these inputs. A replaced file keeps its
    /// permissions.
    LimitedBy(&'a [Access]),
}

/// The permission bits, group and access control list (ACL) of a file.
#[derive(Default)]
pub struct Access {
    mode: u32,
    group_id: u32,
    /// The POSIX access ACL as Linux stores it. Empty if the mode alone grants access.
    acl: Vec<u8>,
}

impl Access {
    /// Reads the access rights of `file`.
    pub fn from_file(file: &File) -> io::Result<Self> {
        let (metadata, acl) = (file.metadata()?, acl::read(file));
        #[cfg(unix)]
        return Ok(Self { mode: metadata.mode() & 0o7777, group_id: metadata.gid(), acl });
        #[cfg(not(unix))]
        Ok(Self { acl, ..Self::default() })
    }

    /// Gives `file` the owner and group of `replaced`, where the system allows it. Returns the
    /// permissions of `replaced`, without those that would extend to other users.
    pub fn inherit(file: &File, replaced: &File) -> io::Result<Self> {
        #[cfg(unix)]
        {
            // Only a privileged user may set the owner, and only a member the group.
            let metadata = replaced.metadata()?;
            let _ = fchown(file, None, Some(metadata.gid()));
            let _ = fchown(file, Some(metadata.uid()), None);
        }
        let original = Self::from_file(replaced)?;
        let group_id = Self::from_file(file)?.group_id;
        Ok(Self { mode: original.mode, group_id, acl: original.acl.clone() }.limit_to(&original))
    }

    /// Removes the permissions that `visibility` excludes.
    pub fn restrict(self, visibility: Visibility, is_replacement: bool) -> Self {
        match visibility {
            Visibility::Private => Self { mode: OWNER_READ_WRITE, acl: Vec::new(), ..self },
            Visibility::LimitedBy(_) if is_replacement => self,
            Visibility::LimitedBy(inputs) => inputs.iter().fold(self, Self::limit_to),
        }
    }

    /// Sets the permissions of `file`, which must be private to its owner. On failure, as on a
    /// file system without permissions, the file stays as it is.
    pub fn apply(&self, file: &File) {
        if acl::write(file, &self.acl, self.mode).is_ok() {
            #[cfg(unix)]
            let _ = file.set_permissions(PermissionsExt::from_mode(self.mode));
        }
    }

    /// Clears the group's or the others' bits if some user in that class may be unable to read
    /// `source`.
    fn limit_to(mut self, source: &Self) -> Self {
        let has_same_classes =
            self.group_id == source.group_id && acl::has_same_entries(&self.acl, &source.acl);
        let all_read = GROUP_READ | OTHER_READ;
        let is_public = source.mode & all_read == all_read && acl::is_readable_by_all(&source.acl);
        for (read_bit, class_bits) in [(GROUP_READ, 0o070), (OTHER_READ, 0o007)] {
            if !(is_public || has_same_classes && source.mode & read_bit != 0) {
                self.mode &= !class_bits;
            }
        }
        self
    }
}

/// POSIX ACLs in Linux's format: a 4-byte version, then 8-byte entries of tag, permissions and ID.
mod acl {
    use std::fs::File;
    use std::io;

    #[cfg(target_os = "linux")]
    const ATTRIBUTE: &str = "system.posix_acl_access";
    /// The tags of the entries that mirror the mode (owner, mask and others), with their shifts.
    const MODE_TAGS: [(u8, u32); 3] = [(0x01, 6), (0x10, 3), (0x20, 0)];

    /// Returns the entries that the mode does not show: named users and all groups.
    fn iter_entries(acl: &[u8]) -> impl Iterator<Item = &[u8; 8]> {
        let entries = acl.get(4..).unwrap_or_default().as_chunks().0.iter();
        entries.filter(|entry: &&[u8; 8]| MODE_TAGS.iter().all(|&(tag, _)| tag != entry[0]))
    }

    pub fn has_same_entries(first: &[u8], second: &[u8]) -> bool {
        iter_entries(first).eq(iter_entries(second))
    }

    pub fn is_readable_by_all(acl: &[u8]) -> bool {
        iter_entries(acl).all(|entry| entry[2] & 4 != 0)
    }

    #[cfg(target_os = "linux")]
    pub fn read(file: &File) -> Vec<u8> {
        let mut acl = vec![0; 1 << 16];
        let len = rustix::fs::fgetxattr(file, ATTRIBUTE, &mut acl[..]).unwrap_or(0);
        acl[..len].to_vec()
    }

    /// Sets the ACL of `file` to `acl`, limited by `mode`. An empty `acl` removes an inherited one.
    #[cfg(target_os = "linux")]
    pub fn write(file: &File, acl: &[u8], mode: u32) -> io::Result<()> {
        use rustix::fs::{XattrFlags, fremovexattr, fsetxattr};
        if acl.is_empty() {
            return if read(file).is_empty() { Ok(()) } else { Ok(fremovexattr(file, ATTRIBUTE)?) };
        }
        let mut acl = acl.to_vec();
        for entry in acl[4..].as_chunks_mut::<8>().0 {
            if let Some((_, shift)) = MODE_TAGS.iter().find(|&&(tag, _)| tag == entry[0]) {
                entry[2] = (mode >> shift & 7) as u8;
            }
        }
        Ok(fsetxattr(file, ATTRIBUTE, &acl, XattrFlags::empty())?)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn read(_: &File) -> Vec<u8> {
        Vec::new()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn write(_: &File, _: &[u8], _: u32) -> io::Result<()> {
        Ok(())
    }
}
