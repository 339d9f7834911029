//! `render/*`.

use std::sync::Arc;

use brood_protocol::api::{Error, Markdown, RenderCall, RenderMarkdown, RenderedCall};

use super::{Caller, Serve};
use crate::base::{panics, render};

impl Serve for RenderMarkdown {
    async fn serve(self, _: &Arc<Caller>) -> Result<Markdown, Error> {
        panics::blocking(move || Markdown { nodes: render::markdown(&self.text) }).await
    }
}

impl Serve for RenderCall {
    async fn serve(self, _: &Arc<Caller>) -> Result<RenderedCall, Error> {
        let arguments = move || serde_json::from_str(&self.arguments).unwrap_or_default();
        panics::blocking(move || render::call(&self.tool, &arguments())).await
    }
}
