//! A shell reaches listed hosts through the proxy, and a person can allow more.
//!
//! No name here is resolved: each is `localhost`, is refused, or goes to a proxy of the test's.

use std::net::UdpSocket;

use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::site::Site;
use crate::harness::*;

/// Through the proxy, though `no_proxy` may name the host.
fn get(host: &str) -> String {
    format!("curl -fsS --noproxy '' http://{host}/")
}

fn tunnel(host: &str) -> String {
    format!("{} --proxytunnel", get(host))
}

fn decisions(events: &[Value]) -> Vec<(&str, bool)> {
    let decisions = events.iter().filter(|event| event["type"] == "network/decision");
    decisions.map(|it| (text(&it["host"]), it["allowed"] == true)).collect()
}

/// Answers the request of this number, from 1, and gives it.
fn answer(host: &mut Host, number: usize, decision: &str) -> Value {
    let request = host.events_of(number, "approval/requested").pop().unwrap()["approval"].take();
    host.call(
        "approval/decide",
        json!({"approvalId": request["approvalId"], "decision": decision}),
    );
    request
}

#[test]
fn a_shell_reaches_its_hosts_and_has_no_other_way_out() {
    everywhere(|machine| {
        let (listed, other) = (Site::hello(), Site::hello());
        let datagrams = UdpSocket::bind(listed.host()).unwrap();
        machine.role("some", &format!("network: ['{}']", listed.host()));
        let plain = get(&listed.host());
        let both = format!("{plain} -d 1; {plain} -d 2 --proxytunnel");
        assert_eq!(machine.shell(&["--role", "some"], &both), "hello1hello2");
        let attempts = [
            &*get(&other.host()),
            &tunnel(&other.host()),
            &get(&format!("localhost:{}", listed.port)),
            &format!(
                "echo shut > /dev/udp/127.0.0.1/{}; {} --noproxy '*'",
                listed.port,
                get(&other.host())
            ),
            // One connection to the proxy, whose second request is for another host.
            &format!("{plain} http://{}/", other.host()),
        ];
        machine.refuses(&["--role", "some"], &attempts);
        assert_eq!((listed.heads().len(), other.heads().len()), (3, 0));
        datagrams.set_nonblocking(true).unwrap();
        assert!(datagrams.recv(&mut [0; 8]).is_err());
    });
}

#[test]
fn a_listed_port_of_localhost_is_the_machines_and_the_others_are_the_runs() {
    everywhere(|machine| {
        let site = Site::hello();
        let host = format!("localhost:{}", site.port);
        let own = "from http.server import *; from threading import *; from urllib.request import *
server = HTTPServer(('127.0.0.1', 0), SimpleHTTPRequestHandler); Thread(target=server.handle_request).start()
print(urlopen(f'http://localhost:{server.server_port}/').status)";
        machine.write("own.py", own);
        let command = format!("curl -fsS --noproxy '*' {host}; python3 own.py 2>/dev/null");
        machine.turns([bash(&command), echo()]);
        let events = machine.brood(&["run", "--events", "--allow-host", &host, "go"]).json_lines();
        assert_eq!(events.last().unwrap()["text"], "hello200\n");
        assert_eq!(decisions(&events), [(&*host, true)]);
    });
}

#[test]
fn the_model_is_told_why_an_allowed_host_was_not_reached() {
    on(Kernel::Native, |machine| {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let seen =
            machine.shell(&["--allow-host", &closed.to_string()], &tunnel(&closed.to_string()));
        assert_has(&seen, &format!("[brood cannot reach {closed}: Connection refused"));
    });
}

#[test]
fn a_download_that_the_server_resets_does_not_pass_for_whole() {
    on(Kernel::Native, |machine| {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let host = server.local_addr().unwrap().to_string();
        // Closing with a request unread resets the connection.
        std::thread::spawn(move || {
            let (mut stream, _) = server.accept().unwrap();
            stream.peek(&mut [0]).unwrap();
            std::io::Write::write_all(&mut stream, b"HTTP/1.0 200 OK\r\n\r\nhalf").unwrap();
        });
        assert_has(&machine.shell(&["--allow-host", &host], &tunnel(&host)), "(56)");
    });
}

#[test]
fn a_large_body_passes_whole_both_ways() {
    on(Kernel::Native, |machine| {
        let site = Site::hello();
        machine.prepare("head -c 20000000 /dev/urandom > sent");
        let echoes =
            |curl| format!("{curl} -H Expect: --data-binary @sent | tail -c +6 | cmp - sent");
        let [plain, tunnelled] = [get(&site.host()), tunnel(&site.host())].map(echoes);
        machine.allows(&["--allow-host", &site.host()], &[&plain, &tunnelled]);
    });
}

#[test]
fn with_nobody_there_a_refusal_names_the_host_and_the_flag() {
    everywhere(|machine| {
        let site = Site::hello();
        let command =
            format!("curl -s https://a.test/; curl -s https://a.test/; {}", get(&site.host()));
        machine.turns([bash(&command), echo()]);
        let flags = ["run", "--events", "--role", "explore", "--allow-host", &site.host(), "go"];
        let events = machine.brood(&flags).json_lines();
        assert_eq!(decisions(&events), [("a.test:443", false), (&site.host(), true)]);
        let seen = text(&events.last().unwrap()["text"]);
        assert_has(seen, "hello\n[brood refused a.test:443: it is not listed, and nobody is there");
        assert_has(seen, "--allow-host a.test.");
    });
}

#[test]
fn a_wildcard_reaches_no_private_address() {
    on(Kernel::Native, |machine| {
        let site = Site::hello();
        let name = format!("app.localhost:{}", site.port);
        let wildcard = format!("*.localhost:{}", site.port);
        let seen = machine.shell(&["--allow-host", &wildcard], &tunnel(&name));
        assert_has(&seen, "its address is private or local");
        assert!(site.heads().is_empty());
        machine.allows(&["--allow-host", &name], &[&get(&name)]);
        machine.allows(&["--allow-host", &wildcard, "--allow-host", &site.host()], &[&get(&name)]);
    });
}

#[test]
fn a_roles_list_binds_its_descendants() {
    let (world, one, two) = (World::new(), Site::hello(), Site::hello());
    world.role("lead", &format!("network: ['{}']", one.host()));
    world.role("wide", &format!("network: ['{}', '{}']", one.host(), two.host()));
    world.role("all", "network: true");
    let both =
        format!("{}; {}; {} --noproxy '*'", get(&one.host()), get(&two.host()), get(&two.host()));
    world.script([
        ("lead", vec![agent_as("wide", "work"), agent_as("all", "work"), echo()]),
        ("work", vec![bash(&both), echo()]),
    ]);
    world.run(&["--max-depth", "2", "--role", "lead", "lead"]);
    assert_eq!((one.heads().len(), two.heads().len()), (2, 0));
}

#[test]
fn a_connection_waits_for_a_person_whose_answer_lasts_as_they_say() {
    for kernel in [Kernel::Native, Kernel::Docker] {
        on(kernel, |machine| {
            let site = Site::hello();
            let command = format!("{0} & {0}; wait; {1}", get(&site.host()), tunnel(&site.host()));
            machine.turns([bash(&command), echo()]);
            let mut host = machine.host_with(&[], json!({"attended": true}));
            for (number, decision, seen) in [
                (1, "allow-once", "hellohellohello"),
                (2, "deny", "The user denied it"),
                (3, "allow-session", "hellohellohello"),
            ] {
                let run = host.spawn("go");
                let request = answer(&mut host, number, decision);
                assert_fields(
                    &request,
                    json!({"tool": "network", "arguments": {"host": site.host()}}),
                );
                assert_has(text(&host.wait(&run)["text"]), seen);
            }
            assert_eq!(host.run("go")["text"], "hellohellohello");
            assert_has(text(&machine.run(&["go"])["text"]), "nobody is there");

            // A console is a connection that lists approvals for a person.
            let mut other = machine.host();
            let mut console = Connection::to(&other.socket);
            console.call("approval/list", json!({"attended": true}));
            let run = other.spawn("go");
            answer(&mut other, 1, "allow-always");
            other.wait(&run);
            assert_eq!(machine.run(&["go"])["text"], "hellohellohello");
            let stored = other.events_of(1, "network/decision");
            assert_eq!(stored[0]["reason"], "a person approved it");
        });
    }
}

#[test]
fn nobody_is_asked_for_a_role_without_the_network_or_when_that_is_off() {
    let (world, site) = (World::new(), Site::hello());
    world.role("offline", "network: false");
    world.turns([bash(&format!("{} -x 127.0.0.1:61080", get(&site.host()))), echo()]);
    let mut host = world.host_with(&["--allow-host", &site.host()], json!({"attended": true}));
    let run = host.spawn_with(json!({"prompt": "go", "role": "offline"}));
    assert_has(text(&host.wait(&run)["text"]), "This shell has no network");

    world.config("[approvals]\nnetwork = 'off'");
    let mut host = world.host_with(&[], json!({"attended": true}));
    assert_has(text(&host.run("go")["text"]), "`network` is off in [approvals]");
    assert!(site.heads().is_empty());
}

#[test]
fn a_cancel_withdraws_the_question() {
    let world = World::new();
    world.turns([bash("curl https://a.test/"), echo()]);
    let mut host = world.host_with(&[], json!({"attended": true}));
    let run = host.spawn("go");
    host.event("approval/requested");
    host.cancel(&run);
    assert_eq!(host.event("approval/resolved")["resolution"], "withdrawn");
    assert_eq!(host.call("approval/list", json!({}))["approvals"], json!([]));
}

#[test]
fn a_person_at_a_terminal_is_asked() {
    let (world, site) = (World::new(), Site::hello());
    world.turns([bash(&get(&site.host())), echo()]);
    let mut terminal = world.terminal(&["run", "go"]);
    assert_has(&terminal.shows("connection to this host"), &format!("host: {}", site.host()));
    terminal.press("y");
    terminal.shows("hello");
    terminal.exits(0);
}

#[test]
fn a_person_widens_a_run_on_resume() {
    let (world, site) = (World::new(), Site::hello());
    world.role("offline", "network: false");
    let fetch = format!("curl -fsS http://{}/", site.host());
    world.turns(vec![[bash(&fetch), echo()]; 4].concat());
    for (role, may_widen) in [("general-purpose", true), ("offline", false)] {
        let run = world.run(&["--role", role, "go"]);
        let reaches = |flags: &[&str]| {
            let resume = [&["resume", "--json"], flags, &[text(&run["runId"]), "again"]].concat();
            world.brood(&resume).json()["text"] == "hello"
        };
        assert_eq!(reaches(&["--allow-host", &site.host()]), may_widen);
        assert_eq!(reaches(&["--network"]), may_widen);
        assert!(!reaches(&[]));
    }
}

#[test]
fn the_users_own_proxy_gets_only_what_is_allowed_and_keeps_its_password() {
    on(Kernel::Native, |machine| {
        let upstream = Site::hello();
        let url = format!("http://me:swordfish@{}", upstream.host());
        machine.env.extend([("http_proxy", url.clone()), ("HTTPS_PROXY", url)]);
        machine.config("[sandbox]\nnetwork = ['a.test']");
        let disguised = format!("{} -H 'Host: b.test'", get("a.test"));
        machine.allows(&[], &[&disguised, &tunnel("a.test"), "! env | grep swordfish"]);
        machine.refuses(&[], &[&get("b.test"), &tunnel("b.test")]);
        assert_eq!(
            machine.sees(&[], call("web_fetch", json!({"url": "http://a.test/x"}))),
            "hello"
        );
        let heads = upstream.heads();
        let lines: Vec<_> = heads.iter().map(|it| it.split(" http/").next().unwrap()).collect();
        assert_eq!(
            lines,
            ["get http://a.test/", "connect a.test:80", "get /", "get http://a.test/x"]
        );
        assert_has(&heads[0], "host: a.test");
        let is_signed: Vec<_> = heads.iter().map(|it| it.contains("proxy-authorization")).collect();
        assert_eq!(is_signed, [true, true, false, true]);
    });
}

#[test]
fn a_bad_host_is_refused_where_it_is_written() {
    let world = World::new();
    assert_has(&world.brood(&["run", "--allow-host", "https://a.test", "go"]).stderr, "no scheme");
    world.role("bad", "network: [a.test, 'b.test:http']");
    assert_has(&world.brood(&["run", "--role", "bad", "go"]).stderr, "host 2: a port is a number");
    world.config("[sandbox]\nnetwork = ['*']");
    assert_has(&world.brood(&["run", "go"]).stderr, "for every host, use `network = true`");
    world.config("[approvals]\nnetwork = 'allow'");
    assert_has(&world.brood(&["run", "go"]).stderr, "`network` is `ask` or `off`");
}
