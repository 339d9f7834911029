//! `web_fetch` passes the same check as a shell's connections.

use crate::harness::script::*;
use crate::harness::site::{Site, reply};
use crate::harness::*;

const HTML: &str = "200 OK\r\nContent-Type: text/html";

/// `<b>zip</b>`
const GZIPPED: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xb3\x49\xb2\xab\xca\x2c\
    \xb0\xd1\x4f\xb2\x03\x00\xdf\x81\xe0\xf2\x0a\x00\x00\x00";

fn site() -> Site {
    Site::new(|target, _| match target {
        "/" => {
            reply(HTML, "<script>x()</script><h1>Plums</h1><a href=/a>More</a><img src=data:,aaa>")
        }
        "/latin" => reply(HTML, b"<meta charset=iso-8859-1><p>caf\xe9"),
        "/deep" => reply(HTML, "<div>".repeat(200_000)),
        "/nested" => reply(HTML, "<div>".repeat(1000) + "bottom"),
        "/gzip" => reply(HTML, GZIPPED),
        "/quotes" => reply(HTML, "<blockquote>".repeat(500) + &"<p>x".repeat(20_000)),
        "/table" => {
            reply(HTML, format!("<table>{}{}", "<tr><td>x".repeat(3000), "<td>y".repeat(3000)))
        }
        "/long" => reply("200 OK", (0..9000).map(|it| format!("é{it}\n")).collect::<String>()),
        "/huge" => reply("200 OK", "x".repeat(6 << 20)),
        "/binary" => reply("200 OK\r\nContent-Type: image/png", [0x89, 0, 1]),
        "/loop" => reply("302 Found\r\nLocation: /loop", ""),
        _ => match target.strip_prefix("/to/") {
            Some(url) => reply(&format!("302 Found\r\nLocation: {url}"), ""),
            None => reply("404 Not Found", "No plums"),
        },
    })
}

fn fetch(site: &Site, path: &str, offset: usize) -> Value {
    call("web_fetch", json!({"url": format!("http://{}{path}", site.host()), "offset": offset}))
}

fn world(site: &Site, more: &str) -> World {
    let world = World::new();
    world.role("reader", &format!("tools: WebFetch\nnetwork: ['{}']\n{more}", site.host()));
    world
}

#[test]
fn a_page_comes_as_markdown_and_a_bad_one_as_its_cause() {
    let site = site();
    let cases = [
        ("/", "# Plums\n\n[More](/a)![](data:)"),
        ("/latin", "café"),
        ("/nested", "bottom"),
        ("/gzip", "**zip**"),
        ("/quotes", "A block is left out"),
        ("/table", "A block is left out"),
        ("/deep", "nests its HTML"),
        ("/binary", "is not text. Its type is `image/png`"),
        ("/gone", "status 404.]\nNo plums"),
        ("/loop", "redirects more than 10 times"),
        ("/to//latin", "/latin]\ncafé"),
        ("/to/file:///etc/hostname", "only http and https"),
    ];
    let outputs = world(&site, "").outputs("reader", cases.map(|(path, _)| fetch(&site, path, 0)));
    assert!(!outputs[0].contains("x()"));
    for (output, (_, expected)) in outputs.iter().zip(cases) {
        assert_has(output, expected);
    }
}

#[test]
fn a_long_page_comes_in_parts_of_one_download() {
    let site = site();
    let world = world(&site, "");
    let [first] = world.outputs("reader", [fetch(&site, "/long", 0)]);
    let (first, note) = first.rsplit_once("\n[").unwrap();
    assert_has(note, &format!("offset {}.", first.len()));

    let turns =
        [("/long", 0), ("/long", first.len()), ("/long", 1 << 20), ("/huge", (5 << 20) - 1)];
    let turns = turns.map(|(path, offset)| fetch(&site, path, offset));
    world.turns([&turns[..], &[say("Done.")]].concat());
    let run = world.run(&["--role", "reader", "go"]);
    let outputs = texts_of(&world.transcript(&run["runId"]), "toolResult");
    assert!(format!("{first}{}", outputs[1]).lines().eq((0..9000).map(|it| format!("é{it}"))));
    assert_has(&outputs[2], "past the end");
    assert_eq!(outputs[3], "x\n[Only its first 5 MiB were fetched.]");
    assert_eq!(site.heads().len(), 3);
}

#[test]
fn neither_a_redirect_nor_the_whole_network_reaches_a_private_address() {
    let (site, other) = (site(), Site::hello());
    let world = world(&site, "");
    world.turns([fetch(&site, &format!("/to/http://{}/", other.host()), 0), echo()]);
    let mut host = world.host_with(&[], json!({"attended": true}));
    let run = host.spawn_with(json!({"prompt": "go", "role": "reader"}));
    assert_has(text(&host.wait(&run)["text"]), "its address is private or local");

    world.role("online", "network: true");
    let spelled =
        |name| call("web_fetch", json!({"url": format!("http://{name}:{}/", other.port)}));
    let names =
        ["127.0.0.1", "localhost.", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]", "0.0.0.0"];
    for output in world.outputs("online", names.map(spelled)) {
        assert_has(&output, "its address is private or local");
    }
    assert!(other.heads().is_empty());
}

#[test]
fn a_roles_rules_hold_across_a_redirect() {
    let (site, other, world) = (site(), Site::hello(), World::new());
    let (own, others) = (site.host(), format!("localhost:{}", other.port));
    world.role(
        "reader",
        &format!("tools: WebFetch(domain:127.0.0.1)\nnetwork: ['{own}', '{others}']"),
    );
    let calls = [fetch(&site, "/latin", 0), fetch(&site, &format!("/to/http://{others}/"), 0)];
    let [direct, redirected] = world.outputs("reader", calls);
    assert_eq!(direct, "café");
    assert_has(&redirected, "Your role allows `web_fetch` only for");
    assert!(other.heads().is_empty());
}

#[test]
fn it_is_offered_to_a_run_that_has_a_host_or_may_ask() {
    let world = World::new();
    world.role("offline", "network: false");
    let model = world.recorded_model(4, "");
    let is_offered = || model.tool_names().contains(&"web_fetch".into());
    world.run(&["go"]);
    assert!(!is_offered());
    world.run(&["--allow-host", "a.test", "--role", "offline", "go"]);
    assert!(!is_offered());
    world.run(&["--allow-host", "a.test", "--role", "explore", "go"]);
    assert!(is_offered());
    assert_has(&model.system_prompt(), "limited to: a.test.");
    world.host_with(&[], json!({"attended": true})).run("go");
    assert!(is_offered());
    let bytes = model.bodies().pop().unwrap().len();
    assert!(bytes < 5000, "the first request has {bytes} bytes");
}
