"""Every ending names its cause, and leaves no Pod."""

import json
import unittest

from node import until
from relay import Relay
from user import RESULTS, User, bash, call, completed, is_running, result_of, user

RUN = ("run", "--cluster", "test", "--json")


def failure(me: User, cluster: str = "test") -> str:
    result = me.json("run", "--cluster", cluster, "go")
    return str(result["error"]["message"])


def interrupted_script(me: User, marker: int) -> None:
    """A call that ends, one that is in flight, and a look at what both did."""
    in_flight = bash(f"echo in flight >> log; sleep {marker}")
    me.script("go", bash("echo before >> log"), in_flight, bash("cat log"), RESULTS)


class Losses(unittest.TestCase):
    def check_it_went_on(self, me: User, result: object, cause: str) -> None:
        run = completed(result)
        self.assertEqual(run["text"].strip(), "before")
        self.assertIn(cause, me.notices())
        self.assertRegex(me.brood("logs", run["runId"]), r"(?s)in a new Pod.*interrupted")

    def test_a_deleted_or_evicted_pod_costs_only_the_call_in_flight(self) -> None:
        for cause in ("was deleted", "was evicted"):
            with self.subTest(cause), user() as me:
                interrupted_script(me, 7101)
                with me.start(*RUN, "go") as process:
                    until("the command", lambda: is_running(7101))
                    name = me.pods()[0]["metadata"]["name"]
                    if cause == "was deleted":
                        me.kubectl(f"delete pod {name} --wait=false")
                    else:
                        body = {
                            "apiVersion": "policy/v1",
                            "kind": "Eviction",
                            "metadata": {"name": name},
                        }
                        path = f"/api/v1/namespaces/{me.namespace}/pods/{name}/eviction"
                        me.kubectl(f"create --raw {path} -f -", json.dumps(body))
                    self.check_it_went_on(me, result_of(process), cause)

    def test_a_pod_that_fills_its_disk_is_evicted_and_that_is_named(self) -> None:
        with user() as me:
            small = {"containers": [{"resources": {"limits": {"ephemeral-storage": "5Mi"}}}]}
            me.cluster("test", pod={"spec": small})
            fill = bash("head -c 9000000 /dev/zero > $TMPDIR/large; sleep 7108")
            me.script("go", bash("echo before > log"), fill, bash("cat log"), RESULTS)
            self.check_it_went_on(me, me.run("go"), "evicted (Pod ephemeral local storage")

    def test_a_cut_link_costs_only_the_call_in_flight(self) -> None:
        with user() as me:
            relay = Relay()
            me.log_in("developer", relay.port)
            interrupted_script(me, 7102)
            with me.start(*RUN, "go") as process:
                until("the command", lambda: is_running(7102))
                relay.cut()
                self.check_it_went_on(me, result_of(process), "lost its link")
            self.assertFalse(is_running(7102))

    def test_a_pod_that_hears_nothing_ends_itself(self) -> None:
        with user() as me:
            relay = Relay()
            me.log_in("developer", relay.port)
            interrupted_script(me, 7103)
            with me.start(*RUN, "go") as process:
                until("the command", lambda: is_running(7103))
                relay.silence()
            until("the Pod's end", lambda: not is_running(7103))
            [run] = me.json("runs")["runs"]
            self.assertEqual(completed(me.json("resume", run["runId"]))["text"].strip(), "before")
            self.assertNotEqual(process.returncode, 0)

    def test_a_killed_supervisors_pod_ends_and_only_that_one_is_swept(self) -> None:
        with user() as me:
            me.script("doomed", bash("setsid sleep 7104 & sleep 7105"))
            me.script("spared", bash("echo kept > file; setsid sleep 7106 & sleep 7107"))
            with me.start(*RUN, "spared") as spared:
                until("the command", lambda: is_running(7107))
                [kept] = me.pods()
                with me.start(*RUN, "doomed"):
                    until("the command", lambda: is_running(7105))
                until("the Pod's end", lambda: not is_running(7104) and not is_running(7105))
                self.assertEqual(len(me.pods()), 2)
                [live] = [it for it in me.json("runs")["runs"] if it["state"] == "running"]
                self.assertEqual(
                    [it["metadata"]["uid"] for it in me.pods()], [kept["metadata"]["uid"]]
                )

                me.brood("cancel", live["runId"])
                self.assertFalse(is_running(7106) or is_running(7107))
                self.assertEqual(result_of(spared)["status"], "cancelled")
                self.assertIn("+kept", me.brood("diff", live["runId"]))


class Refusals(unittest.TestCase):
    def test_runs_and_the_doctor_name_what_a_cluster_lacks(self) -> None:
        with user() as me:
            me.script("go", RESULTS)
            keys = me.home / ".kube/config"
            stranger = me.write("~/stranger", keys.read_text().replace("developer", "stranger"))
            unreachable = me.write("~/unreachable", keys.read_text().replace(":6443", ":1"))
            never = {"spec": {"containers": [{"imagePullPolicy": "Never"}]}}
            me.cluster("no-image", "missing", pod=never)
            me.cluster("no-brood", "bare")
            me.cluster("no-git", "no-git")
            me.cluster("version", "other-version")
            me.cluster("no-rights", kubeconfig=str(stranger))
            me.cluster("unreachable", kubeconfig=str(unreachable))
            me.cluster("typo", pod={"spec": {"nodeSelecter": {"a": "b"}}})
            me.cluster("no-list", pod={"spec": {"containers": {"resources": {}}}})
            me.cluster("no-node", pod={"spec": {"nodeSelector": {"a": "b"}}}, start_timeout="2s")
            causes = {
                "no-image": "localhost/missing:1 cannot be pulled",
                "no-brood": "`brood` cannot be started",
                "no-git": "has no `git`",
                "version": "another version of brood",
                "no-rights": "you lack rights",
                "unreachable": "cannot be reached",
                "typo": "nodeSelecter",
                "no-list": "`pod.spec.containers` has the wrong type",
                "no-node": "Unschedulable",
            }
            checks = {
                it["name"]: it for it in me.json("doctor")["checks"] if it["area"] == "clusters"
            }
            self.assertEqual(checks["test"]["status"], "ok", checks["test"])
            for name, cause in causes.items():
                with self.subTest(name):
                    self.assertIn(cause, checks[name]["fix"])
                    self.assertIn(cause, failure(me, name))
            # Whether that Pod was made could not be known.
            for note in me.home.glob(".local/state/brood/pods/*"):
                self.assertIn("unreachable", note.read_text())
                note.unlink()

    def test_what_cannot_go_to_a_cluster_is_refused_before_any_pod(self) -> None:
        with user() as me:
            me.script("go", RESULTS)
            self.assertIn("there is no cluster `other`", failure(me, "other"))
            me.sh("rm -rf .git")
            self.assertIn("not a git repository, so it cannot be sent to a cluster", failure(me))

    def test_running_out_of_memory_is_named_and_not_tried_again(self) -> None:
        with user() as me:
            small = {"containers": [{"resources": {"limits": {"memory": "150Mi"}}}]}
            me.cluster("test", pod={"spec": small})
            # The kernel takes the largest process, and each of these is smaller than brood.
            hog = bash("for n in $(seq 400); do (a=$(seq 50000); sleep 60; :) & done; wait")
            # It can still take only commands, or containerd can miss the event.
            me.script("go", hog, hog, hog, RESULTS)
            self.assertIn("out of memory", failure(me))

    def test_a_command_that_is_killed_for_memory_is_told_so(self) -> None:
        with user() as me:
            small = {"containers": [{"resources": {"limits": {"memory": "150Mi"}}}]}
            me.cluster("test", pod={"spec": small})
            me.script("go", bash("a=a; while :; do a=$a$a; done"), RESULTS)
            self.assertIn("memory", me.run("go")["text"])


class Waits(unittest.TestCase):
    def test_a_child_that_waits_for_its_parents_room_says_so(self) -> None:
        with user() as me:
            me.kubectl("create quota one --hard pods=1")
            me.script("lead", call("agent", description="Child", prompt="child"), RESULTS)
            me.script("child", RESULTS)
            with me.start(*RUN, "--max-depth", "2", "lead") as process:
                until("the reason", lambda: "above it holds a Pod" in me.brood("status"))
                process.terminate()
                process.wait()

    def test_a_full_quota_queues_and_status_says_why(self) -> None:
        with user() as me:
            me.kubectl("create quota one --hard pods=1")
            until("the quota", lambda: "0/1" in me.kubectl("get quota"))
            me.script("first", bash("sleep 7201"))
            me.script("second", {"text": "admitted"})
            me.script("go", RESULTS)
            with me.start(*RUN, "first") as first:
                until("the command", lambda: is_running(7201))
                me.cluster("hasty", start_timeout="1s")
                self.assertIn("exceeded quota", failure(me, "hasty"))
                with me.start(*RUN, "second") as second:
                    until("the reason", lambda: "exceeded quota" in me.brood("status"))
                    first.terminate()
                    self.assertEqual(completed(result_of(second))["text"], "admitted")

    def test_a_pod_that_is_stuck_is_told_of(self) -> None:
        with user() as me:
            own = {"volumeMounts": [{"name": "absent", "mountPath": "/absent"}]}
            volume = {"name": "absent", "configMap": {"name": "absent"}}
            me.cluster("test", pod={"spec": {"volumes": [volume], "containers": [own]}})
            me.script("go", RESULTS)
            with me.start(*RUN, "go") as process:
                until("the notice", lambda: "yet (ContainerCreating)" in me.notices())
                process.terminate()
                process.wait()

    def test_a_pending_pod_shows_its_reason_and_a_cancel_deletes_it(self) -> None:
        with user() as me:
            me.cluster("test", pod={"spec": {"nodeSelector": {"a": "b"}}})
            me.script("go", RESULTS)
            with me.start(*RUN, "go") as process:
                until("the reason", lambda: "Unschedulable" in me.brood("status"))
                me.brood("cancel", me.json("runs")["runs"][0]["runId"])
                self.assertEqual(result_of(process)["status"], "cancelled")
