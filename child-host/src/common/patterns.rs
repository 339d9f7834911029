//! Patterns of paths, as people write them in a `.gitignore`.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};

pub struct PathPatterns(GlobSet);

impl PathPatterns {
    /// Patterns that give something. A name with no slash matches at any depth of the workspace.
    pub fn exactly(patterns: &[String]) -> Self {
        Self::new(patterns, |glob| glob.literal_separator(true), |pattern| !pattern.contains('/'))
    }

    /// Patterns that take something away, read as widely as any tool would read them. One that
    /// begins with `//` holds only from the workspace or the root.
    pub fn widely(patterns: &[String]) -> Self {
        Self::new(
            patterns,
            |glob| glob.case_insensitive(true),
            |pattern| !pattern.starts_with("//"),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `path` is from the workspace if it is inside it, and else absolute. A directory's pattern
    /// covers all that is in it.
    pub fn cover(&self, path: &Path) -> bool {
        !self.0.is_empty()
            && path.ancestors().any(|it| !it.as_os_str().is_empty() && self.0.is_match(it))
    }

    fn new(
        patterns: &[String],
        configure: impl for<'a, 'b> Fn(&'a mut GlobBuilder<'b>) -> &'a mut GlobBuilder<'b>,
        floats: impl Fn(&str) -> bool,
    ) -> Self {
        let spellings = patterns.iter().flat_map(|pattern| {
            let pattern = pattern.trim_end_matches('/');
            let plain = pattern.trim_start_matches("./").trim_start_matches('/');
            // `/x` is absolute to some tools, and from the workspace to others.
            let absolute = pattern.starts_with('/').then(|| format!("/{plain}"));
            [Some(plain.to_owned()), absolute, floats(pattern).then(|| format!("**/{plain}"))]
        });
        // One that is not a glob stands for itself.
        let globs = spellings.flatten().filter_map(|text| {
            let build = |text: &str| configure(&mut GlobBuilder::new(text)).build().ok();
            build(&text).or_else(|| build(&globset::escape(&text)))
        });
        Self(GlobSet::new(globs).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_holds_however_it_is_spelled() {
        for pattern in [
            ".env",
            "./app/.env",
            "**/.env",
            "/app/.env",
            "*.{ENV,pem}",
            "app/",
            "app/**/.env",
            ".en?",
        ] {
            let patterns = PathPatterns::widely(&[pattern.into()]);
            assert_eq!(
                ["app/.env", "main.rs"].map(|path| patterns.cover(path.as_ref())),
                [true, false],
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_grant_reaches_no_further_than_it_says() {
        let patterns = PathPatterns::exactly(&["docs/*.md".into(), "src/*".into()]);
        let paths = ["docs/a.md", "src/a/b.rs", "docs/a/b.md", "Docs/a.md", "old/docs/a.md"];
        assert_eq!(
            paths.map(|path| patterns.cover(path.as_ref())),
            [true, true, false, false, false]
        );
    }
}
