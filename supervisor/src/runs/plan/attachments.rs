//! Attachments: single files that a run and its descendants may read.
//!
//! Only a person or a host widens a run's reach this way. A model can pass on only what it can read.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use brood_child_host::common::images::{MAX_MESSAGE_IMAGE_BYTES, image, image_type};
use brood_child_host::common::{PathPatterns, Reach};
use brood_protocol::Content;
use brood_protocol::api::{Error, ErrorCode};
use brood_protocol::snapshot::Confinement;

use crate::base::places::Places;
use crate::library::LibraryView;
use crate::policy::{Inherited, confinement, rules};

const MAX_ATTACHMENTS: usize = 100;

#[derive(Clone, Copy)]
pub enum Attacher {
    /// A person, or a host's own code.
    Person,
    Model,
}

#[derive(Default)]
pub struct Attachments {
    /// With their symlinks resolved.
    pub paths: Vec<PathBuf>,
    content: Vec<Content>,
}

impl Attachments {
    pub fn gather(
        named: &[PathBuf],
        attacher: Attacher,
        inherited: &Inherited,
        view: &LibraryView,
        places: &Places,
    ) -> Result<Self, Error> {
        let mut gathered = Self::default();
        if named.is_empty() {
            return Ok(gathered);
        }
        if named.len() > MAX_ATTACHMENTS {
            let message =
                format!("{} attachments are over the limit of {MAX_ATTACHMENTS}", named.len());
            return Err(ErrorCode::InvalidAttachment.with(message));
        }
        let project = &inherited.project;
        let reach = match (&inherited.parent, attacher) {
            (Some(parent), _) => parent.snapshot.full_confinement(),
            (None, Attacher::Model) => {
                confinement::for_writer(places, &view.config.sandbox, project, "host")?
            }
            (None, Attacher::Person) => Confinement {
                cwd: project.cwd.clone(),
                read: vec!["/".into()],
                ..Confinement::default()
            },
        };
        let anchor = |rule| rules::anchored(rule, &project.root, places.home.as_deref());
        let binds = inherited.parent.is_some() || matches!(attacher, Attacher::Model);
        let denials: Vec<_> =
            view.denials.tool_rules.iter().filter(|_| binds).map(anchor).collect();
        let denied = PathPatterns::widely(&rules::unsearched(&denials));
        let is_denied = |path: &Path| {
            let real = Reach(&reach).resolve(path);
            real.is_ok_and(|it| denied.cover(it.strip_prefix(&reach.workspace).unwrap_or(&it)))
        };
        for path in named {
            let refused = |error| {
                ErrorCode::InvalidAttachment
                    .with(format!("cannot attach {}: {error}", path.display()))
            };
            if is_denied(path) {
                return Err(refused(io::Error::other("a rule denies reading it")));
            }
            gathered.add(path, Reach(&reach)).map_err(refused)?;
        }
        Ok(gathered)
    }

    /// The run's first message. Images are in it, and other files are named for it to read.
    pub fn with_prompt(self, prompt: String) -> Vec<Content> {
        std::iter::once(Content::Text(prompt)).chain(self.content).collect()
    }

    fn image_bytes(&self) -> usize {
        let bytes = |part: &Content| match part {
            Content::Image { data, .. } => data.len(),
            Content::Text(_) => 0,
        };
        self.content.iter().map(bytes).sum()
    }

    fn add(&mut self, path: &Path, reach: Reach<'_>) -> io::Result<()> {
        let (file, real) = reach.open(path)?;
        let name = real.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?;
        let mut file = BufReader::new(file);
        if let Some(media_type) = image_type(file.fill_buf()?) {
            self.content.push(Content::Text(format!("Attached image {name}:")));
            self.content.extend(image(file, media_type)?.content);
            if self.image_bytes() > MAX_MESSAGE_IMAGE_BYTES {
                let limit = MAX_MESSAGE_IMAGE_BYTES >> 20;
                return Err(io::Error::other(format!("the images are over {limit} MiB in all")));
            }
        } else {
            self.content.push(Content::Text(format!("Attached file, for you to read: {name}")));
        }
        self.paths.push(real);
        Ok(())
    }
}
