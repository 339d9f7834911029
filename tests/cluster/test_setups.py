"""Clusters as people have them: logins, proxies, throttling, webhooks and their own images."""

import base64
import json
import ssl
import unittest

from node import TOOLS, run, until
from relay import Overloaded, Proxy
from user import (
    RESULTS,
    SHIPPED,
    STATE,
    Json,
    User,
    bash,
    completed,
    kubectl,
    serving,
    user,
)


def change_kubeconfig(me: User, cluster: Json = None, login: Json = None) -> None:
    config = json.loads((me.home / ".kube/config").read_text())
    config["clusters"][0]["cluster"] |= cluster or {}
    config["users"][0]["user"] = login or config["users"][0]["user"]
    me.write("~/.kube/config", json.dumps(config))


def login_command(line: str) -> Json:
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", line]}}


def inject_sidecar(_: str, review: Json) -> str:
    """Ahead of brood's container, as a service mesh may."""
    [own] = review["request"]["object"]["spec"]["containers"]
    sidecar = {
        "name": "mesh",
        "image": "localhost/bare:1",
        "securityContext": own["securityContext"],
    }
    patch = json.dumps([{"op": "add", "path": "/spec/containers/0", "value": sidecar}])
    response = {"uid": review["request"]["uid"], "allowed": True, "patchType": "JSONPatch"}
    response["patch"] = base64.b64encode(patch.encode()).decode()
    return json.dumps(review | {"response": response})


class Setups(unittest.TestCase):
    def check_a_run(self, me: User) -> None:
        me.script("go", bash("hostname"), RESULTS)
        self.assertRegex(me.run("go")["text"], "^brood-")

    def test_a_login_command_is_run_again_when_its_token_is_refused(self) -> None:
        with user() as me:
            me.kubectl("create serviceaccount robot")
            me.kubectl(
                f"create rolebinding robot --role brood --serviceaccount {me.namespace}:robot"
            )
            token = me.write("~/token", "stale")
            fresh = me.write("~/fresh", me.kubectl("create token robot").strip())
            # kube runs it twice for one login.
            renew = f"[ -e ~/once ] && cp {fresh} {token}; touch ~/once"
            credential = '{"kind": "ExecCredential", "status": {"token": "%s"}}'
            change_kubeconfig(
                me, login=login_command(f"printf '{credential}' $(cat {token}); {renew}; :")
            )
            self.check_a_run(me)

            change_kubeconfig(
                me, login=login_command(f"cat {fresh}; echo Sign in first >&2; exit 1")
            )
            message = me.json("run", "--cluster", "test", "go")["error"]["message"]
            self.assertTrue(message.endswith("failed (exit status: 1): Sign in first"), message)

    def test_a_kubeconfigs_proxy_carries_everything(self) -> None:
        with user() as me:
            me.log_in("developer", port=1)
            change_kubeconfig(me, {"proxy-url": f"http://127.0.0.1:{Proxy().port}"})
            self.check_a_run(me)

    def test_throttled_and_failed_calls_are_made_again(self) -> None:
        with user() as me:
            login = ssl.create_default_context(cafile=STATE / "ca.crt")
            login.load_cert_chain(STATE / "developer.crt", STATE / "developer.key")
            front = Overloaded(login, 429, 503, 500)
            change_kubeconfig(me, {"server": f"http://127.0.0.1:{front.port}"})
            self.check_a_run(me)
            self.assertEqual({it.split()[0] for it in front.attempts}, {b"POST", b"GET", b"DELETE"})

    def test_a_pod_with_an_injected_sidecar_works_and_is_not_passed_on(self) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(STATE / "node.crt", STATE / "node.key")
        with user() as me, serving(inject_sidecar, tls) as port:
            authority = base64.b64encode((STATE / "ca.crt").read_bytes()).decode()
            pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
            webhook = {
                "name": "mesh.example.com",
                "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": authority},
                "rules": [pods | {"operations": ["CREATE"]}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": me.namespace}},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }
            kind = {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "MutatingWebhookConfiguration",
            }
            kubectl(
                "create -f -",
                json.dumps(kind | {"metadata": {"name": me.namespace}, "webhooks": [webhook]}),
            )
            me.script("item", bash("hostname"), RESULTS)
            with me.start(
                "batch", "--cluster", "test", "-j", "1", "{}", stdin="item 1\nitem 2"
            ) as process:
                until("the sidecar", lambda: "mesh" in json.dumps(me.pods()))
                results = process.communicate()[0].splitlines()
            self.assertEqual(len({completed(json.loads(it))["text"] for it in results}), 2)

    def test_the_shipped_containerfile_makes_an_image_that_works(self) -> None:
        with user() as me:
            context = me.home / "bin"
            context.mkdir()
            (context / "brood").write_bytes((STATE / "brood").read_bytes())
            (context / "brood").chmod(0o755)
            accept = {"default": [{"type": "insecureAcceptAnything"}]}
            policy = f"--signature-policy {me.write('~/policy.json', json.dumps(accept))}"
            [libraries] = TOOLS.glob("debian/usr/lib/*-linux-gnu")
            buildah = f"env LD_LIBRARY_PATH={libraries} buildah --storage-driver vfs"
            buildah += f" --root {me.home}/store --runroot {me.home}/run"
            run(f"""{buildah} build --quiet {policy} --file {SHIPPED}/Containerfile
                --cap-drop all --isolation oci --network host
                --build-arg TOOLCHAIN=docker-archive:{STATE}/toolchain.tar
                --tag docker-archive:{me.home}/built.tar:localhost/built:1 {context}""")
            run(f"ctr --namespace k8s.io images import {me.home}/built.tar")
            me.cluster("test", "built")
            self.check_a_run(me)
