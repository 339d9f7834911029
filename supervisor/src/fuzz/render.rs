use brood_protocol::api::{DiffLineKind, MarkdownNode};
use serde_json::Value;

use super::parts;
use crate::base::render;

/// Only a web or mail address is a link's target, and a client can read the tree.
pub fn markdown(data: &[u8]) {
    fn check(node: &MarkdownNode) {
        let MarkdownNode::Element(element) = node else { return };
        let scheme = element.href.as_ref().and_then(|it| it.split(':').next());
        assert!(matches!(scheme, None | Some("http" | "https" | "mailto")), "{scheme:?}");
        element.children.iter().for_each(check);
    }
    let nodes = render::markdown(&String::from_utf8_lossy(data));
    nodes.iter().for_each(check);
    let sent = serde_json::to_string(&nodes).expect("it is encoded");
    assert_eq!(serde_json::from_str(&sent).ok(), Some(nodes));
}

/// Given two texts: they differ only if their diff says so, and it has their lines in their order.
/// As a patch, the input keeps each of its files.
pub fn diff(data: &[u8]) {
    let patch = String::from_utf8_lossy(data);
    let files = patch.split('\n').filter(|it| it.starts_with("diff --git "));
    assert_eq!(render::patch(&patch).len(), files.count());

    let Some([old, new]) = parts(data) else { return };
    let lines = render::between(&old, &new);
    assert_eq!(lines.is_empty(), old == new);
    for (text, own) in [(old, DiffLineKind::Removed), (new, DiffLineKind::Added)] {
        let mut rest = text.split('\n');
        for line in lines.iter().filter(|it| it.kind == own || it.kind == DiffLineKind::Same) {
            let shown = line.parts.concat();
            assert!(rest.any(|it| it == shown), "{shown:?} is out of place");
        }
    }
}

/// An argument of an edit that no diff shows is kept as it was given.
pub fn call(data: &[u8]) {
    let Ok(Value::Object(given)) = serde_json::from_slice(data) else { return };
    let rendered = render::call("edit", &given.clone().into());
    assert!(rendered.rest.iter().all(|(key, value)| given.get(key) == Some(value)));
    let is_empty = |value: &Value| *value == "" || value.as_array().is_some_and(Vec::is_empty);
    let mut taken = given.iter().filter(|(key, _)| !rendered.rest.contains_key(*key));
    assert!(!rendered.diffs.is_empty() || taken.all(|(_, value)| is_empty(value)));
}
