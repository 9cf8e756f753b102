#!/usr/bin/env bash
# Runs a command beside a single-node SLURM. Start it in new network, mount and PID namespaces.
set -euo pipefail
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs tmpfs /etc/slurm
state=/etc/slurm
chmod 755 $state
head -c 128 /dev/urandom >$state/munge.key
chmod 600 $state/munge.key
munged --force --key-file $state/munge.key --socket $state/munge.socket --pid-file $state/munge.pid \
  --log-file $state/munge.log --seed-file $state/munge.seed
cat >$state/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=test Nodes=node Default=YES State=UP
CONF
slurmctld
slurmd -N node
for _ in $(seq 100); do
  [ "$(sinfo --noheader --format %t)" = idle ] && break
  sleep 0.2
done
"$@"
