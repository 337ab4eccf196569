//! Files that are replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use taintctl_core::api::prose::list;
use tempfile::TempPath;

use crate::render;

/// A file's new content, beside it on the disk. Dropping it leaves the file as it was.
pub(crate) struct Draft {
    content: TempPath,
    target: PathBuf,
}

impl Draft {
    /// A link stays a link, and an old file's permissions, owner and extended attributes are kept.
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
                    copy_attributes(&target, file.as_file());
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

    fn commit(self) -> Result<()> {
        self.content.persist(&self.target).map_err(|it| it.error).with_context(|| cannot_write(&self.target))
    }
}

/// Renames cannot be made as one, so a failure says how far they got.
pub(crate) fn commit_all(drafts: Vec<(&str, Draft)>) -> Result<()> {
    let names = Vec::from_iter(drafts.iter().map(|&(name, _)| name));
    drafts.into_iter().enumerate().try_for_each(|(done, (_, draft))| {
        draft.commit().map_err(|error| match done {
            0 => anyhow!("{error:#}; nothing was written"),
            _ => anyhow!("{error:#}; changed {}; did not change {}", list(&names[..done]), list(&names[done..])),
        })
    })
}

/// Access control lists and SELinux labels are among them. Some take rights that editing the file does not.
#[cfg(unix)]
fn copy_attributes(old: &Path, new: &File) {
    use xattr::FileExt;

    // The kernel derives these from the content.
    const SIGNATURES: [&str; 2] = ["security.ima", "security.evm"];
    // The folder's default list may have given the new file one that the old file lacks.
    new.remove_xattr("system.posix_acl_access").ok();
    // A file system that cannot list them has none.
    for name in xattr::list(old).into_iter().flatten().filter(|name| !SIGNATURES.iter().any(|it| name == it)) {
        let copy = || match xattr::get(old, &name)? {
            Some(value) if new.get_xattr(&name)?.as_ref() != Some(&value) => new.set_xattr(&name, &value),
            _ => Ok(()),
        };
        if let Err(error) = copy() {
            render::warning(format_args!("cannot keep the attribute {} of {}: {error}", name.display(), old.display()));
        }
    }
}

pub(crate) fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = match descriptor(path) {
        Some(1) => return render::to_stdout(write),
        Some(2) => buffered(io::stderr().lock(), write),
        None if path.is_file() || !path.exists() => return Draft::new(path, write)?.commit(),
        // An open file, a device or a pipe must not be renamed over.
        _ => File::options().append(true).open(path).and_then(|file| buffered(file, write)),
    };
    written.with_context(|| cannot_write(path))
}

fn buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write(&mut out).and_then(|()| out.flush())
}

/// The open file that a path such as `/dev/stdout` or `/dev/fd/3` stands for, through any links.
fn descriptor(path: &Path) -> Option<u32> {
    const MOST_LINKS: usize = 40;
    let open_files = fs::canonicalize("/dev/fd").ok()?;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let is_open_file =
        |hop: &PathBuf| hop.parent().and_then(|it| fs::canonicalize(it).ok()).as_ref() == Some(&open_files);
    let found = std::iter::successors(std::path::absolute(path).ok(), follow).take(MOST_LINKS).find(is_open_file)?;
    found.file_name()?.to_str()?.parse().ok()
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
