"""Runs a command beside a real one-node Kubernetes: `python3 node.py COMMAND...`.

Both are in new namespaces with no route out, and end together. The command finds `kubectl` on its
PATH, an administrator's kubeconfig in $KUBECONFIG, and the cluster's keys beside that.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from images import all_images

TOOLS = Path(__file__).resolve().parent / ".tools"
BROOD = os.path.abspath(os.environ.get("BROOD_BIN", "target/release/brood"))
CGROUPS = Path("/sys/fs/cgroup")
NODE_ADDRESS = "10.77.0.1"
API_PORT = 6443

# The kubelet sets these for the whole machine.
KUBELETS_SYSCTLS = ["vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops"]


def run(line: str) -> None:
    subprocess.run(line.split(), check=True, stdout=subprocess.DEVNULL)


def succeeds(line: str) -> bool:
    return subprocess.run(line.split(), capture_output=True).returncode == 0


def until(what: str, holds: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)


def hierarchies() -> dict[str, str]:
    """This process's cgroup in each version 1 hierarchy."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    return {controllers: path for _, controllers, path in rows if controllers}


@contextmanager
def cgroup(controllers: str, path: str) -> Iterator[None]:
    """Moves this process one level down, so that the kubelet takes a subtree for the root."""
    parent = CGROUPS / controllers.removeprefix("name=") / path.lstrip("/")
    own = parent / f"brood-test-{os.getpid()}"
    own.mkdir()
    try:
        for name in ("cpuset.cpus", "cpuset.mems") if controllers == "cpuset" else ():
            (own / name).write_text((parent / name).read_text())
        (own / "cgroup.procs").write_text("0")
        yield
    finally:
        (parent / "cgroup.procs").write_text("0")
        until(f"{own} to empty", lambda: succeeds(f"find {own} -depth -type d -delete"), 20)


def isolate() -> None:
    """Keeps the kubelet from this machine's settings, files and cgroups."""
    run("mount --bind /proc/sys /proc/sys")
    run("mount --bind /proc/sys/net /proc/sys/net")
    run("mount -o remount,bind,ro /proc/sys")
    for name in KUBELETS_SYSCTLS:
        private = Path(Path(name).name)
        private.write_text(Path("/proc/sys", name).read_text())
        run(f"mount --bind {private} /proc/sys/{name}")
    run("mount --bind /dev/null /dev/kmsg")
    run(f"umount --recursive {CGROUPS}")
    run("mount -t sysfs none /sys")
    for directory in ("/run", "/var/lib", "/var/log", CGROUPS):
        run(f"mount -t tmpfs none {directory}")
    for controllers in hierarchies():
        point = CGROUPS / controllers.removeprefix("name=")
        point.mkdir()
        run(f"mount -t cgroup -o {controllers.replace('name=', 'none,name=')} none {point}")
    run("mount --make-rshared /")
    run("hostname node")
    run("ip link set lo up")
    run("ip link add pods up type bridge")
    run(f"ip address add {NODE_ADDRESS}/24 dev pods")


def certify(name: str, subject: str, options: str = "") -> None:
    line = "openssl req -x509 -days 1 -noenc -newkey ec -pkeyopt group:P-256"
    if not succeeds(f"{line} -keyout {name}.key -out {name}.crt -subj {subject} {options}"):
        raise RuntimeError(f"openssl made no certificate for {name}")


def kubeconfig(keys: Path, user: str, port: int = API_PORT) -> str:
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{keys}/ca.crt"}
    login = {"client-certificate": f"{keys}/{user}.crt", "client-key": f"{keys}/{user}.key"}
    return json.dumps(
        {
            "current-context": "node",
            "contexts": [{"name": "node", "context": {"cluster": "node", "user": user}}],
            "clusters": [{"name": "node", "cluster": cluster}],
            "users": [{"name": user, "user": login}],
        }
    )


def configure(state: Path) -> None:
    certify("ca", "/CN=ca")
    leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    certify("node", "/CN=node", f"{leaf} -addext subjectAltName=IP:127.0.0.1,IP:{NODE_ADDRESS}")
    certify("admin", "/O=system:masters/CN=admin", leaf)
    for user in ("developer", "stranger"):
        certify(user, f"/CN={user}", leaf)
    Path("kubeconfig").write_text(kubeconfig(state, "admin"))

    addresses = {"type": "host-local", "subnet": f"{NODE_ADDRESS[:-1]}0/24"}
    network = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    Path("cni").mkdir()
    Path("cni/pods.conf").write_text(json.dumps({"cniVersion": "1.0.0", "name": "pods"} | network))
    Path("containerd.toml").write_text(f"""
        version = 2
        root = "{state}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
        [plugins."io.containerd.grpc.v1.cri"]
        cni.bin_dir = "{TOOLS}/debian/usr/lib/cni"
        cni.conf_dir = "{state}/cni"
        sandbox_image = "localhost/bare:1"
        disable_apparmor = true
        restrict_oom_score_adj = true
    """)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": "ca.crt"}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "tlsCertFile": "node.crt",
        "tlsPrivateKeyFile": "node.key",
        "volumePluginDir": "/run/volume-plugins",
        # A fullish disk must evict nothing, and collect no image.
        "evictionHard": {"memory.available": "50Mi"},
        "imageGCHighThresholdPercent": 100,
        "volumeStatsAggPeriod": "2s",
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "resolvConf": "",
    }
    Path("kubelet.json").write_text(json.dumps(kubelet))


def start(line: str) -> None:
    words = line.split()
    with open(f"{words[0]}.log", "w") as log:
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def start_kubernetes() -> None:
    start("containerd --config containerd.toml")
    start("etcd --data-dir /run/etcd")
    start(f"""kube-apiserver --etcd-servers http://127.0.0.1:2379 --authorization-mode RBAC
        --advertise-address {NODE_ADDRESS} --secure-port {API_PORT} --watch-cache=false
        --service-cluster-ip-range 10.78.0.0/24 --service-account-issuer node
        --service-account-key-file ca.crt --service-account-signing-key-file ca.key
        --client-ca-file ca.crt --tls-cert-file node.crt --tls-private-key-file node.key
        --kubelet-certificate-authority ca.crt --kubelet-preferred-address-types InternalIP
        --kubelet-client-certificate admin.crt --kubelet-client-key admin.key""")
    until("containerd", lambda: succeeds("ctr version"))
    run("ctr --namespace k8s.io images import images.tar")
    until("the API server", lambda: succeeds("kubectl get --raw /readyz"))
    alone = "--kubeconfig kubeconfig --leader-elect=false --secure-port 0"
    start(f"kube-scheduler {alone}")
    start(f"kube-controller-manager {alone} --flex-volume-plugin-dir /run/volume-plugins")
    start(f"kubelet --kubeconfig kubeconfig --config kubelet.json --node-ip {NODE_ADDRESS}")
    state = "kubectl get node node -o jsonpath='{.status.conditions[-1].status}{.spec.taints}'"
    until("the node", lambda: subprocess.getoutput(state) == "True")


def inside(state: Path, command: list[str]) -> int:
    """PID 1 of the namespaces. The kernel ends the cluster when it exits."""
    directory = os.getcwd()
    os.chdir(state)
    isolate()
    configure(state)
    try:
        start_kubernetes()
    except TimeoutError:
        subprocess.run(["tail", "-n", "8", *state.glob("*.log")])
        raise
    child = subprocess.Popen(command, cwd=directory)
    # Orphans come here, and must be reaped for their containers to count as gone.
    while (ended := os.wait())[0] != child.pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def outside(command: list[str]) -> int:
    if os.geteuid() != 0 or "memory" not in hierarchies():
        sys.exit("The test cluster needs root, and a machine with cgroup v1.")
    if not (TOOLS / "complete").exists():
        sys.exit("The test cluster's programs are missing. Run tests/cluster/install.sh.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("The test cluster was stopped."))
    with ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="node-")))
        (state / "images.tar").write_bytes(all_images(TOOLS / "debian/bin/busybox", BROOD, state))
        for controllers, path in hierarchies().items():
            stack.enter_context(cgroup(controllers, path))
        environment = {
            "PATH": f"{TOOLS}/conda/bin:{TOOLS}/debian/usr/bin:{os.environ['PATH']}",
            "HOME": str(state),
            "KUBECONFIG": f"{state}/kubeconfig",
            "BROOD_BIN": BROOD,
        }
        unshare = "unshare --cgroup --ipc --mount --net --pid --uts --mount-proc --kill-child"
        again = [sys.executable, __file__, "--inside", str(state), *command]
        line = ["setpriv", "--pdeathsig", "KILL", *unshare.split(), *again]
        environment |= {k: v for k, v in os.environ.items() if k.startswith("BROOD_TEST_")}
        return subprocess.run(line, env=environment).returncode


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        sys.exit(inside(Path(sys.argv[2]), sys.argv[3:]))
    sys.exit(outside(sys.argv[1:]))
