"""A real Slurm on this machine, in a network namespace that has only a loopback. It needs root."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

SETTINGS = """
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MinJobAge=15
ReturnToService=2
MailProg=/bin/true
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=3 RealMemory=100000 Gres=gpu:h100-80:1 Features=fast
PartitionName=short Nodes=ALL Default=YES MaxTime=1 PreemptMode=OFF
PartitionName=general Nodes=ALL MaxTime=4:00:00
PartitionName=accelerated Nodes=ALL
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return result


class Cluster(ExitStack):
    def __enter__(self):
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm"))  # munge wants a short path
        self.callback(shutil.rmtree, folder)
        folder.chmod(0o755)
        host = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(SETTINGS.format(host=host, folder=folder))
        (folder / "gres.conf").write_text("Name=gpu Type=h100-80 File=/dev/null\n")
        # The executor clears Slurm's variables before it calls srun.
        srun = f'#!/bin/sh\nSLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
        (folder / "srun").write_text(srun)
        (folder / "srun").chmod(0o755)
        subprocess.run(["mungekey", "--create", "--keyfile", folder / "munge.key"], check=True)
        self.log = self.enter_context((folder / "daemons.log").open("w"))

        network = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && touch $0/up && exec sleep 7200"
        holder = self.start("unshare", "--net", "sh", "-c", network, folder)
        wait_for((folder / "up").exists, 30)
        self.login = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", "env"]  # these words go before a command
        self.login += [f"SLURM_CONF={folder}/slurm.conf", f"PATH={folder}:{os.environ['PATH']}"]
        munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start(
            *self.login, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge
        )
        wait_for((folder / "munge.socket").exists, 30)
        self.start_controller()
        self.callback(lambda: self.stop_controller())
        self.start(*self.login, "slurmd", "-D")
        wait_for(lambda: "idle" in self.run("sinfo"), 60)
        self.callback(self.empty_queue)
        return self

    def start(self, *command):
        process = subprocess.Popen(command, stdout=self.log, stderr=self.log)
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def start_controller(self):
        self.controller = subprocess.Popen([*self.login, "slurmctld", "-D"], stdout=self.log, stderr=self.log)

    def stop_controller(self):
        self.controller.terminate()
        self.controller.wait()

    def run(self, *command):
        return subprocess.run([*self.login, *command], capture_output=True, text=True).stdout

    def jobs(self, fields, *options):
        return self.run("squeue", "--noheader", f"--format={fields}", *options).splitlines()

    def empty_queue(self):
        self.run("scancel", "--me")
        wait_for(lambda: not self.jobs("%i"), 90)
