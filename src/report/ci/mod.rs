//! The CI systems that read commands from a job's log.

pub mod github;

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ci {
    GitHub,
    GitLab,
}

impl Ci {
    pub fn detect() -> Option<Self> {
        static FOUND: LazyLock<Option<Ci>> = LazyLock::new(|| {
            [("GITHUB_ACTIONS", Ci::GitHub), ("GITLAB_CI", Ci::GitLab)]
                .into_iter()
                .find_map(|(name, ci)| std::env::var_os(name).is_some_and(|set| set == "true").then_some(ci))
        });
        *FOUND
    }
}
