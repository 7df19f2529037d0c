"""A real Kubernetes of one node, with DNS, in namespaces that have no route out.

It has a cgroup with no controllers, so the caller's limits hold and the pods' own are not enforced.
"""

import contextlib
import hashlib
import io
import json
import os
import secrets
import shutil
import subprocess
import tarfile
from pathlib import Path

from support import hosts
from support.process import eventually

IMAGE, USER = "localhost/test:1", 1000
_NODE, _PODS = "10.78.0.1", "10.78.0.0/24"

# The kubelet sets these sysctls, which are the whole machine's, unless it finds them so.
_PREPARE = f"""
mount -t sysfs -o ro none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /var/lib
mount -t tmpfs none /var/log
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
pretend() {{ echo $3 >/run/$2; mount --bind /run/$2 /proc/sys/$1/$2; }}
pretend kernel panic 10
pretend kernel panic_on_oops 1
pretend vm overcommit_memory 1
mount --make-rshared /
ip link add pods type bridge
ip address add {_NODE}/24 dev pods
ip link set pods up
"""

_CONTAINERD = """
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{folder}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{folder}/runtime.json"
"""

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": _NODE,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "clusterDNS": [_NODE],
    "clusterDomain": "cluster.local",
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "0%"},
    "failSwapOn": False,
    "featureGates": {"KubeletInUserNamespace": True},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/run/volume-plugins",
}


def why_not():
    return hosts.why_not() or (None if shutil.which("kubelet") else "./build.sh release-test installs Kubernetes")


def _tar(files):
    """`files` maps a path to its content, or to a link's target, or to None for a folder that USER owns."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.mode = 0o755
            if content is None:
                entry.type, entry.uid = tarfile.DIRTYPE, USER
            elif isinstance(content, Path):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(content)
            else:
                entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content) if entry.size else None)
    return packed.getvalue()


@contextlib.contextmanager
def running(launch, mounts):
    """Yields a Kubernetes, whose containers all have `mounts`: this machine's folders, each "ro" or "rw"."""
    mount = next(line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line)
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = Path(mount, own, f"collwatch-test-{os.getpid()}")
    cgroup.mkdir()
    try:
        yield Kubernetes(launch, cgroup, mounts)
    finally:
        launch.close()
        eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the node to end")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


class Kubernetes:
    def __init__(self, launch, cgroup, mounts):
        self._folder = launch.folder / "kubernetes"
        (self._folder / "cni").mkdir(parents=True)
        self._tools = Path(shutil.which("kubelet")).parents[1]
        self._env = {"KUBECONFIG": self._folder / "kubeconfig", "HOME": self._folder}
        self._env |= {name: None for name in launch.env if name.lower().endswith("_proxy")}
        self._node = hosts.Host(launch, "node", cgroup=cgroup)
        self._node.run("sh", "-ec", _PREPARE)
        self._start_runtime(mounts)
        self._start_control_plane()
        self._start_node()

    def _write(self, name, content):
        (self._folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return self._folder / name

    def _start(self, *command):
        return self._node.start(command, self._env, self._folder)

    def _until(self, *command):
        eventually(lambda: self._start(*command).wait().code == 0, " ".join(command), interval=0.5)

    def _start_runtime(self, mounts):
        addresses = {"type": "host-local", "ranges": [[{"subnet": _PODS, "gateway": _NODE}]]}
        bridge = {"type": "bridge", "bridge": "pods", "ipam": addresses}
        self._write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
        # An image of PyTorch would take minutes to pack and unpack, so containers are lent the machine's.
        spec = json.loads(subprocess.check_output(["ctr", "oci", "spec"]))
        for path, mode in mounts.items():
            spec["mounts"].append(
                {"type": "bind", "source": str(path), "destination": str(path), "options": ["rbind", mode]}
            )
        self._write("runtime.json", spec)
        config = _CONTAINERD.format(folder=self._folder, plugins=self._tools / "usr/lib/cni")
        self._start("containerd", "--config", self._write("containerd.toml", config))
        self._until("ctr", "version")
        busybox = (self._tools / "bin/busybox").read_bytes()
        self.add_image({"sleep": busybox}, {"Cmd": ["/sleep", "3600"]}, "localhost/pause:1")

    def _start_control_plane(self):
        token, server, etcd = secrets.token_hex(), "https://127.0.0.1:6443", "http://127.0.0.1:2379"
        authority = str(self._folder / "certificates/apiserver.crt")
        self._write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "test",
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": authority}}],
                "users": [{"name": "test", "user": {"token": token}}],
            },
        )
        assert self._start("openssl", "genrsa", "-out", "accounts.key", 2048).wait().code == 0
        self._start("etcd", "--data-dir=/run/etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}")
        self._start(
            "kube-apiserver",
            f"--advertise-address={_NODE}",
            "--bind-address=127.0.0.1",
            "--cert-dir=certificates",
            "--disable-admission-plugins=ServiceAccount",
            f"--etcd-servers={etcd}",
            "--kubelet-preferred-address-types=InternalIP",
            f"--service-account-issuer={server}",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.79.0.0/24",
            f"--token-auth-file={self._write('tokens.csv', f'{token},test,1,system:masters')}",
        )
        self._until("kubectl", "get", "--raw=/readyz")
        for program in ("kube-controller-manager", "kube-scheduler"):
            self._start(program, "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
        zone = "kubernetes cluster.local in-addr.arpa {\nkubeconfig kubeconfig test\n}"
        self._start("coredns", "-conf", self._write("Corefile", f". {{\n{zone}\n}}\n"))

    def _start_node(self):
        config = self._write("kubelet.json", _KUBELET)
        self._start("kubelet", f"--config={config}", "--kubeconfig=kubeconfig", f"--node-ip={_NODE}")
        self._until("kubectl", "wait", "--for=condition=Ready", "--timeout=1s", "node/node")
        gpus = [{"op": "add", "path": "/status/capacity/nvidia.com~1gpu", "value": "64"}]
        self.kubectl("patch", "node/node", "--subresource=status", "--type=json", "--patch", json.dumps(gpus))

    def add_image(self, files, config, name=IMAGE):
        """`files` are as for _tar, and `config` is an OCI image's."""
        layer = _tar(files)
        root = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        described = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": root}
        listed = [{"Config": "config", "RepoTags": [name], "Layers": ["layer"]}]
        parts = {"layer": layer, "config": json.dumps(described).encode(), "manifest.json": json.dumps(listed).encode()}
        (self._folder / "image.tar").write_bytes(_tar(parts))
        self._node.run("ctr", "--namespace=k8s.io", "images", "import", self._folder / "image.tar")

    def kubectl(self, *words):
        process = self._start("kubectl", *words).wait()
        assert process.code == 0, process.stdout + process.stderr
        return process.stdout

    def logs(self, pod):
        """The last lines, or why there are none."""
        process = self._start("kubectl", "logs", "--prefix", "--timestamps", "--tail=60", pod).wait()
        return process.stdout + process.stderr

    def apply(self, manifest):
        self.kubectl("apply", "--filename", self._write("manifest.yaml", manifest))

    def get(self, what):
        return json.loads(self.kubectl("get", what, "--output=json"))

    def evict(self, pod):
        eviction = self._write(
            "eviction.json", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        )
        self.kubectl("create", f"--raw=/api/v1/namespaces/default/pods/{pod}/eviction", "--filename", eviction)
