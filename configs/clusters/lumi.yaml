# LUMI at CSC. Written from its documentation; it has not been run there, nor on any AMD GPU.
#   czlm submit RECIPE --out /scratch/project_000000000/... --cluster lumi \
#       cluster.account=project_000000000 'cluster.container=[singularity, exec, /path/czlm.sif]'
# The image's `python` must have czlm and a ROCm build of torch; or name another with cluster.python.
required: [account, container]

env:
  SINGULARITY_BIND: /pfs,/scratch,/projappl,/project,/flash,/appl
  NCCL_SOCKET_IFNAME: hsn
setup:
  # Compiled kernels are many small files, which belong on the node and not on Lustre.
  - export TRITON_CACHE_DIR=/tmp/$USER/triton TORCHINDUCTOR_CACHE_DIR=/tmp/$USER/inductor

max_array: 16
cpu: {partition: small, hours: 12, cpus: 32, memory_gb: 56}

# A node shows eight devices and has 56 usable cores. standard-g gives whole nodes.
gpu: {partition: small-g, hours: 4, gpus: 1, cpus: 7, memory_gb: 60}
pretrain: {partition: standard-g, nodes: 1, gpus: 8, hours: 48, memory_gb: 480}
