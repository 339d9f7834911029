//! Reads an overlay's upper directory from outside the overlay.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, XattrFlags, lgetxattr, lsetxattr, mknodat};

/// Marks a directory that replaces the lower one, and does not add to it.
const OPAQUE: &str = "user.overlay.opaque";

/// Whether this entry stands for one that was removed.
pub fn is_whiteout(upper: &Path) -> bool {
    upper.symlink_metadata().is_ok_and(|it| it.file_type().is_char_device())
}

/// Whether nothing of the lower directory shows at this entry's path.
pub fn hides_lower(upper: &Path) -> bool {
    upper.symlink_metadata().is_ok_and(|it| !it.is_dir() || is_opaque(upper))
}

fn is_opaque(upper: &Path) -> bool {
    let mut value = [0];
    lgetxattr(upper, OPAQUE, &mut value).is_ok() && value == *b"y"
}

/// Makes the same directory, with nothing in it, in another upper directory.
pub fn copy_directory(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::create_dir(to)?;
    if is_opaque(from) {
        lsetxattr(to, OPAQUE, b"y", XattrFlags::empty())?;
    }
    Ok(())
}

pub fn make_whiteout(upper: &Path) -> io::Result<()> {
    Ok(mknodat(CWD, upper, FileType::CharacterDevice, Mode::empty(), 0)?)
}
