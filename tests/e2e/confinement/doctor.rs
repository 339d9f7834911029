use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::Signal;

use super::machine::{Kernel, everywhere, on};
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn doctor_names_what_is_weaker() {
    everywhere(|machine| {
        let report = machine.brood(&["doctor"]).exits(0).stdout;
        assert_has(&report, "writes, secrets and the network are confined");
        let has_namespaces = machine.has_namespaces();
        assert_eq!(
            machine.check("namespaces")["status"],
            if has_namespaces { "ok" } else { "warning" }
        );
        assert_eq!(report.contains("kernel: loopback"), !has_namespaces, "{report}");
        if machine.kernel == Kernel::Ubuntu {
            assert_has(&report, "kernel: signals");
        }
    });
}

#[test]
fn a_shell_that_cannot_be_confined_is_refused_before_any_request() {
    on(Kernel::NoLandlock, |machine| {
        let server = model_server([]);
        machine.config(&server.provider("real", "openai-chat"));
        let result = machine.run(&["--model", "real/any", "go"]);
        assert_fields(
            &result,
            json!({ "status": "failed", "error": { "code": "sandbox_unavailable" } }),
        );
        assert_has(text(&result["error"]["message"]), "--no-sandbox");
        assert!(server.seen().iter().all(|request| !request.head.starts_with("POST")));
        assert_has(text(&machine.check("sandbox")["fix"]), "--no-sandbox");

        assert_eq!(machine.shell(&["--no-sandbox"], "echo ran"), "ran\n");
        machine.role("lister", "tools: ls");
        assert_has(&machine.sees(&["--role", "lister"], call("ls", json!({}))), "empty");
    });
}

#[test]
fn old_landlock_is_enough_only_with_namespaces() {
    for kernel in [Kernel::Native, Kernel::Docker] {
        on(kernel, |machine| {
            machine.env.push(("BROOD_LANDLOCK_ABI", "2".into()));
            machine.write("file", "text");
            if machine.has_namespaces() {
                machine.refuses(&["--role", "explore"], &["perl -e 'truncate q(file), 0 or die'"]);
            } else {
                assert_eq!(machine.run(&["go"])["error"]["code"], "sandbox_unavailable");
            }
        });
    }
}

#[test]
fn doctor_gives_each_problem_with_its_fix() {
    on(Kernel::Native, |machine| {
        let server =
            model_server([wire::Answer::json(401, &json!({ "error": { "message": "bad key" } }))]);
        let keyless =
            format!("{}api_key = '$UNSET_KEY'\n", server.provider("keyless", "openai-chat"));
        machine.config(&format!(
            "[sandbox]\nread = ['~/gone']\n[roles.explor]\nmodel = 'test/m'\n[models.bare]\n{}{keyless}",
            server.provider("strict", "openai-chat")
        ));
        machine.role("lost", "model: nowhere/model");
        machine.role("torn", "tools: [");
        machine.write(machine.global.join("mcp.json"), "{,}");
        let report = machine.brood(&["doctor", "--json"]).exits(1).json();
        let faults = list(&report["checks"])
            .iter()
            .filter(|it| it["area"] != "kernel" && it["status"] != "ok");
        let faults: Vec<_> = faults
            .map(|it| format!("{} {} {}", it["name"], it["detail"], text(&it["fix"])))
            .collect();
        let expected = [
            "~/gone",
            "models.bare",
            "mcp.json",
            "nowhere",
            "torn.md",
            "roles.explor",
            "UNSET_KEY",
            "[providers.strict]",
        ];
        assert_eq!(faults.len(), expected.len(), "{faults:#?}");
        faults.iter().zip(expected).for_each(|(fault, cause)| assert_has(fault, cause));

        machine.config("modle = 1");
        assert_has(text(&machine.check("file")["detail"]), "config.toml:2");
        machine.config("");
        machine.prepare("rm $BROOD_HOME/state/brood.db*; seq 1000 > $BROOD_HOME/state/brood.db");
        assert_fields(&machine.check("database"), json!({ "status": "problem" }));
        machine.prepare("rm $BROOD_HOME/state/brood.db*");
    });
}

#[test]
fn an_interrupted_doctor_leaves_nothing() {
    let world = World::new();
    world.run(&["go"]);
    let scratch = world.root.join(format!("tmp/brood-scratch-{}", nix::unistd::geteuid()));
    let watch = Inotify::init(InitFlags::IN_CLOEXEC).unwrap();
    watch.add_watch(&scratch, AddWatchFlags::IN_CREATE).unwrap();
    let doctor = world.start(&["doctor"]);
    assert!(is_readable(&watch, PATIENCE));
    signal(doctor.pid(), Signal::SIGINT);
    doctor.finish();
    assert_eq!(scratch.read_dir().unwrap().count(), 0);
}

#[test]
fn doctor_tries_the_sandbox_while_telemetry_has_threads() {
    on(Kernel::Native, |machine| {
        let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", collector.local_addr().unwrap());
        machine.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint));
        machine.env.push(("OTEL_EXPORTER_OTLP_TIMEOUT", "1".into()));
        assert_eq!(machine.check("sandbox")["status"], "ok");
    });
}
