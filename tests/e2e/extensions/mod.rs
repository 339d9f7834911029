//! JavaScript modules that add tools and hooks, with no more authority than their run.

mod authority;
mod hooks;
mod loading;
mod questions;

use crate::harness::script::call;
use crate::harness::*;

/// Its role `x` has every extension, and these lines of frontmatter.
fn world(frontmatter: &str) -> World {
    let world = World::new();
    world.role("x", &format!("extensions: true\n{frontmatter}"));
    world
}

/// Source that registers a tool, whose `run` is this expression of `args` and `ctx`.
fn tool(name: &str, run: &str) -> String {
    format!(
        "brood.registerTool({{name: '{name}', description: 'A tool.', run: async (args, ctx) => {run}}});"
    )
}

fn use_tool(name: &str) -> Value {
    call(name, json!({}))
}

fn spawn(host: &mut Host) -> Value {
    host.spawn_with(json!({"role": "x", "prompt": "go"}))
}

fn install_example(world: &World, name: &str) {
    let example = format!("{}/../examples/extensions/{name}.js", env!("CARGO_MANIFEST_DIR"));
    world.write(
        world.global.join(format!("extensions/{name}/index.js")),
        std::fs::read(example).unwrap(),
    );
}
