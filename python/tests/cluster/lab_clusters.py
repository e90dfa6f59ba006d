"""Clusters in the lab: a file server, and the nodes n1 and n2, which have its share at /mnt/shared."""

import secrets
import subprocess
from collections import Counter
from functools import partial

from lab import Guest, Machine, at_once

IMPORTS = ["numpy", "zarr", "zarrjournal"]

SLURM_SETTINGS = """
ClusterName=lab
SlurmctldHost=server
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldLogFile=/run/slurm/log
SlurmdLogFile=/run/slurm/log
ProctrackType=proctrack/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MinJobAge=3600
MessageTimeout=60
KillWait=2
# A guest has one core, and claims more so that tasks overlap.
SlurmdParameters=config_overrides
NodeName=n[1-2] CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
# Slurm otherwise waits for seconds before it starts a job, and for two minutes before it starts one again.
SchedulerParameters=batch_sched_delay=0,sched_interval=1
AuthInfo=cred_expire=5
"""


class NFSCluster:
    """Linux's own NFS server and clients, with their default settings."""

    lag = 0  # how long a host may show what another has replaced

    def __init__(self, lab, version):
        self.version = version
        disk = lab.folder / "disk"
        subprocess.run(["mkfs.ext4", "-q", disk, "2G"], check=True, capture_output=True)
        self.server = Guest(lab, "server", disk=disk)
        self.n1, self.n2 = Guest(lab, "n1", IMPORTS), Guest(lab, "n2", IMPORTS)
        self._slurm_key = None
        at_once(self._serve, self.n1.boot, self.n2.boot)
        at_once(*(partial(self._mount, node) for node in (self.n1, self.n2)))

    def _serve(self):
        self.server.boot()
        self.server.load_modules("ext4", "nfsd")
        self.server.shell("""
            mount /dev/ubda /mnt/shared
            mount -t tmpfs tmpfs /var/lib/nfs
            mkdir /var/lib/nfs/v4recovery /run/rpcbind
            touch /var/lib/nfs/etab /var/lib/nfs/rmtab
            mount -t nfsd nfsd /proc/fs/nfsd
            exec >/dev/null
            rpcbind
            exportfs -i -o rw,sync,fsid=0,no_root_squash,no_subtree_check 10.78.0.0/24:/mnt/shared
            rpc.mountd
            rpc.nfsd --grace-time 10 8
        """)

    def _mount(self, node):
        node.load_modules("nfsv3", "nfsv4")
        share, options = ("/mnt/shared", ",nolock") if self.version == "3" else ("/", "")
        node.shell(f"mount -t nfs -o vers={self.version}{options} server:{share} /mnt/shared")

    def requests(self, node):
        """Return how many of each kind of request a node has sent."""
        table = node.shell("cat /proc/self/mountstats").partition("per-op statistics\n")[2].partition("\n\n")[0]
        return Counter({kind.rstrip(":"): int(count) for kind, count, *_ in map(str.split, table.splitlines())})

    def start_slurm(self):
        if self._slurm_key:
            return
        self._slurm_key = secrets.token_hex(32)
        self._join_slurm(self.server, "slurmctld")
        freezer = """
            mount -t tmpfs tmpfs /sys/fs/cgroup
            mkdir /sys/fs/cgroup/freezer
            mount -t cgroup -o freezer cgroup /sys/fs/cgroup/freezer
        """
        at_once(*(partial(self._join_slurm, node, freezer + "slurmd") for node in (self.n1, self.n2)))
        self.server.shell('until [ "$(sinfo --noheader --states=idle --format=%D)" = 2 ]; do sleep 0.3; done')

    def _join_slurm(self, machine, daemon):
        machine.shell(
            f"mkdir -p /run/munge /run/slurm/state /run/slurm/spool; cd /run/munge\n"
            f"printf %s '{SLURM_SETTINGS}' > /run/slurm/slurm.conf\n"
            f"echo CgroupPlugin=cgroup/v1 > /run/slurm/cgroup.conf\n"
            f"echo {self._slurm_key} > key; chmod 600 key\n"
            f"munged --force --key-file=$PWD/key --log-file=$PWD/log --seed-file=$PWD/seed\n"
            f"{daemon} >/dev/null 2>&1"
        )


class GlusterCluster:
    """GlusterFS, spread over three bricks, with a FUSE client on each node."""

    lag = 2

    def __init__(self, lab):
        self.server = Machine(lab, "server")
        self.n1, self.n2 = Machine(lab, "n1", IMPORTS), Machine(lab, "n2", IMPORTS)
        at_once(self.server.boot, self.n1.boot, self.n2.boot)
        bricks = " ".join(f"server:{lab.folder}/brick{number}" for number in range(3))
        self.server.shell(f"""
            for folder in /var/lib/glusterd /var/log/glusterfs; do mount -t tmpfs tmpfs $folder; done
            glusterd
            gluster --mode=script volume create share {bricks} force
            gluster volume start share
        """)
        for node in self.n1, self.n2:
            node.shell("""
                glusterfs --volfile-server=server --volfile-id=share --log-file=/tmp/gluster.log /mnt/shared
                until touch /mnt/shared/.ready; do sleep 0.3; done
            """)
