# The two-node, CPU-only test cluster of tests/slurm/cluster.sh. Export SLURM_CONF to name it.
max_array: 2
warning_seconds: 60
env:
  GLOO_SOCKET_IFNAME: lo
cpu: {hours: 1, cpus: 1}
gpu: {hours: 1, cpus: 1}
pretrain: {nodes: 2}
