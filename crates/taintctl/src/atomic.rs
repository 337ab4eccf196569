//! Files that are replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tempfile::TempPath;

/// A file's new content, beside it on the disk. Dropping it leaves the file as it was.
pub(crate) struct Draft {
    content: TempPath,
    target: PathBuf,
}

impl Draft {
    /// A link stays a link, and an old file's permissions and owner are kept.
    pub(crate) fn new(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let draft = || {
            let (target, old) = (fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), path.metadata().ok());
            if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
                return Err(io::Error::other("it is read-only"));
            }
            let folder = target.parent().unwrap_or(&target);
            let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            if let Some(old) = old {
                #[cfg(unix)]
                {
                    use std::os::unix::fs::{MetadataExt, fchown};
                    // Only root may give a file away.
                    fchown(&file, Some(old.uid()), Some(old.gid())).ok();
                }
                file.as_file().set_permissions(old.permissions())?;
            }
            let mut out = BufWriter::new(file);
            write(&mut out)?;
            let file = out.into_inner()?;
            file.as_file().sync_all()?;
            Ok(Self { content: file.into_temp_path(), target })
        };
        draft().with_context(|| cannot_write(path))
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.content.persist(&self.target).with_context(|| cannot_write(&self.target))
    }
}

pub(crate) fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    // A device or a pipe must not be renamed over.
    if path.metadata().is_ok_and(|target| !target.is_file()) {
        return File::create(path).and_then(|mut file| write(&mut file)).with_context(|| cannot_write(path));
    }
    Draft::new(path, write)?.commit()
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A slip in `--out` must not cost the user an input file.
pub(crate) fn refuse_input(out: Option<&Path>, inputs: &[String]) -> Result<()> {
    let Some(out) = out.and_then(|out| fs::canonicalize(out).ok()) else { return Ok(()) };
    let input = inputs.iter().find(|input| fs::canonicalize(input).is_ok_and(|input| input == out));
    input.map_or(Ok(()), |input| Err(anyhow!("--out would overwrite the input {input}")))
}
