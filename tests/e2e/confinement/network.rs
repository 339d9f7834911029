use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

/// A server on the machine's loopback, and a command that connects to it.
fn server() -> (TcpListener, String) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    (server, format!("exec 3<> /dev/tcp/127.0.0.1/{port}"))
}

fn connect(path: impl AsRef<Path>) -> String {
    let path = path.as_ref().display();
    format!(
        "perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0 and connect S, pack_sockaddr_un \"{path}\" or die $!'"
    )
}

#[test]
fn a_shell_has_the_network_only_when_allowed() {
    everywhere(|machine| {
        let (_server, connect) = server();
        let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
        let send = |word| {
            format!("echo {word} > /dev/udp/127.0.0.1/{}", datagrams.local_addr().unwrap().port())
        };
        machine.refuses(&[], &[&format!("{}; {connect}", send("shut"))]);
        machine.allows(&["--network"], &[&connect, &send("open")]);
        let mut first = [0; 4];
        datagrams.recv(&mut first).unwrap();
        assert_eq!(&first, b"open");

        machine.role("online", "read_only: true\nnetwork: true");
        machine.role("offline", "network: false");
        machine.allows(&["--role", "online"], &[&connect]);
        machine.refuses(&["--network", "--role", "explore"], &[&connect]);
        machine.refuses(&["--network", "--role", "offline"], &[&connect]);
    });
}

#[test]
fn an_ancestor_can_forbid_the_network() {
    on(Kernel::Native, |machine| {
        let (_server, connect) = server();
        machine.role("online", "network: true");
        machine.role("offline", "network: false");
        machine.script([
            ("lead", vec![agent_as("online", "work"), echo()]),
            ("work", vec![bash(&connect), echo()]),
        ]);
        let answer =
            |role| machine.run(&["--max-depth", "2", "--role", role, "lead"])["text"].take();
        assert_has(text(&answer("general-purpose")), "The command succeeded");
        assert_has(text(&answer("offline")), "no role above it may say `network: false`");
    });
}

#[test]
fn a_refusal_tells_the_model_and_the_user_the_setting() {
    everywhere(|machine| {
        let (_server, connect) = server();
        machine.turns([bash(&connect), bash(&connect), echo()]);
        let events = machine.brood(&["run", "--events", "go"]).json_lines();
        let notices: Vec<_> = events.iter().filter(|event| event["type"] == "run/notice").collect();
        assert_eq!(notices.len(), 1);
        assert_has(text(&notices[0]["text"]), "--network");
        assert_has(text(&events.last().unwrap()["text"]), "--network");
    });
}

#[test]
fn the_machines_unix_sockets_are_closed_even_with_the_network() {
    everywhere(|machine| {
        let _servers = ["../home/a.sock", "b.sock"]
            .map(|it| UnixListener::bind(machine.project.join(it)).unwrap());
        let _datagrams = UnixDatagram::bind(machine.project.join("c.sock")).unwrap();
        let name = machine.root.to_str().unwrap();
        let _nameless =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        let nameless = connect("")
            .replace("pack_sockaddr_un \"\"", &format!("pack(q(S), AF_UNIX) . \"\\0{name}\""));
        let send = "perl -MSocket -e 'socketpair A, B, AF_UNIX, SOCK_DGRAM, 0 and send A, 1, 0, pack_sockaddr_un q(c.sock) or die'";
        let attempts = [&connect("../home/a.sock"), &connect("b.sock"), &nameless, send];
        machine.refuses(&["--network"], &attempts);
        machine.allows(&["--no-sandbox"], &attempts);
    });
}

#[test]
fn a_listed_socket_opens_and_no_other() {
    everywhere(|machine| {
        let [listed, other] = ["listed.sock", "other.sock"].map(|name| machine.home.join(name));
        let (server, _other) =
            (UnixListener::bind(&listed).unwrap(), UnixListener::bind(&other).unwrap());
        machine.config("[sandbox]\nsockets = ['~/listed.sock']");
        machine.refuses(&[], &[&connect(&other)]);
        let (_tcp, by_ip) = self::server();
        machine.allows(&["--network"], &[&by_ip]);
        let greeter =
            std::thread::spawn(move || server.accept().unwrap().0.write_all(b"hello").unwrap());
        assert_eq!(machine.shell(&[], &connect(&listed).replace("$!'", "$!; print <S>'")), "hello");
        greeter.join().unwrap();
    });
}

#[test]
fn no_run_reaches_a_supervisors_socket() {
    everywhere(|machine| {
        let inside = machine.project.join("brood.sock");
        let hosts =
            [machine.host(), machine.host_with(&["--socket", inside.to_str().unwrap()], json!({}))];
        machine.config(&format!("[sandbox]\nsockets = [{:?}]", hosts[0].socket));
        machine.refuses(&["--network"], &[&connect(&hosts[0].socket), &connect(&hosts[1].socket)]);
    });
}
