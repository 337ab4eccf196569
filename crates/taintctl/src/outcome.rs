//! What decides the exit code.

/// How a command ended, for those that got as far as an answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Fine,
    /// Findings, a blocked plan or a failed action.
    Trouble,
    /// A scheduled roll has ended so that its Job's next pod can carry on.
    Unfinished,
}

impl Outcome {
    pub(crate) fn trouble_if(trouble: bool) -> Self {
        if trouble { Self::Trouble } else { Self::Fine }
    }
}

pub(crate) const UNUSABLE: u8 = 2;
pub(crate) const UNFINISHED: u8 = 3;
