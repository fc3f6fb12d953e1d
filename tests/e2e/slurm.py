"""A real Slurm of one node, in network and process namespaces of its own that end with it."""
import re

from tests.e2e.harness import wait_until

SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
# A requeued job waits for its old credential to expire, which is two minutes by default.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PropagateResourceLimits=NONE
NodeName=mover NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=32
PartitionName=movers Nodes=mover Default=YES
"""

# Slurm resolves no address on a host that has only 127.0.0.1.
DAEMONS = """
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile munge.key
munged --force --key-file munge.key --socket "$PWD/munge.socket" --pid-file munge.pid --seed-file munge.seed \\
  --log-file munge.log
slurmctld -D &
slurmd -D -N mover &
wait
"""


class Slurm:
    """`inside` is a prefix that runs a program on the cluster's network, which is only a loopback device."""

    def __init__(self, host, folder):
        self.host, self.folder = host, folder
        for name in ("state", "spool"):
            (folder / name).mkdir(parents=True)
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder))
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def __enter__(self):
        self.daemons = self.host.spawn("unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child",
                                       "sh", "-ec", DAEMONS, env=self.env, cwd=self.folder)
        self.inside = ["nsenter", "--target", self.daemons.pid, "--net", "--uts"]
        try:
            self.daemons.wait_for_output("Running as primary controller")
            wait_until(lambda: self.run("sinfo", "--noheader", "--format=%T").strip() == "idle", interval=0.2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        print("--- Slurm's log", self.daemons.kill().stderr, sep="\n")

    def run(self, *command, env=None, **options):
        return self.host.run(*self.inside, *command, env=self.env | (env or {}), **options).stdout

    def job(self, name):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", name)))

    def wait_for(self, name):
        return wait_until(lambda: (job := self.job(name))["JobState"] in ("COMPLETED", "FAILED") and job,
                          timeout=120, interval=0.2)

    def process_of(self, name):
        """The id, as we see it, of the one framewire that a job runs."""
        wanted = f"SLURM_JOB_ID={self.job(name)['JobId']}".encode()
        found = self.host.run("pgrep", "--ns", self.daemons.pid, "--nslist", "net", "--exact", "framewire")
        for pid in found.stdout.split():
            try:
                with open(f"/proc/{pid}/environ", "rb") as variables:
                    if wanted in variables.read().split(b"\0"):
                        return int(pid)
            except OSError:
                continue  # Another job's, which has ended.
        raise LookupError(f"job {name} runs no framewire")
