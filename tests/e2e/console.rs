//! Who may use the console's server. The browser suite tests the page.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal;

use crate::harness::*;

#[test]
fn the_api_needs_the_secret_and_the_consoles_own_host_and_origin() {
    let world = World::new();
    let mut console = world.start(&["console"]);
    let url = console.line();
    let (address, secret) =
        url.trim().strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let status = |path: &str, host: &str, headers: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n").unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_owned()
    };
    let bearer = format!("authorization: Bearer {secret}\r\n");
    assert_eq!(status("/", address, ""), "200");
    assert_eq!(status("/api/supervisors", address, &bearer), "200");
    assert_eq!(status("/api/supervisors", address, ""), "401");
    assert_eq!(status("/api/supervisors", address, "authorization: Bearer 0\r\n"), "401");
    assert_eq!(
        status("/api/supervisors", &address.replace("127.0.0.1", "rebound.example"), &bearer),
        "403"
    );
    assert_eq!(
        status("/api/supervisors", address, &format!("{bearer}origin: http://other.example\r\n")),
        "403"
    );

    let socket = world.brood(&["status", "--json"]).json()["supervisors"][0]["socket"].take();
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: a2V5\r\n";
    let signed = format!("{upgrade}sec-websocket-protocol: brood, {secret}\r\n");
    let connect = format!("/api/connect?socket={}", text(&socket));
    assert_eq!(status(&connect, address, &signed), "101");
    assert_eq!(status(&connect, address, upgrade), "401");
    let other = world.project.join("other.sock");
    let _listener = std::os::unix::net::UnixListener::bind(&other).unwrap();
    assert_eq!(
        status(&format!("/api/connect?socket={}", other.display()), address, &signed),
        "404"
    );

    signal(console.pid(), Signal::SIGINT);
    console.finish().exits(130);
}
