# A starting point for any Slurm cluster. Copy it, or start a file with `extends: generic`.
# Every key can also be set on the command line: cluster.account=ABC cluster.pretrain.nodes=4

account: null        # The project that is charged.
flags: []            # More sbatch flags for every job, such as --qos=high.
setup: []            # Shell lines that start every job, such as `module load CUDA`.
env: {}              # Variables, as plain text. Export secrets in your shell; jobs inherit them.
container: []        # Words put before every command, such as [singularity, run, /path/czlm.sif].
python: null         # Unset: the Python that submits, or `python` in a container.
engine: auto         # DeepSpeed on several ranks. `ddp` or `deepspeed` here replaces a recipe's `auto`.

size_jobs: true      # The resources below are limits, and small work asks for less.
max_array: 100       # The most tasks in one array. Lower it if the site limits queued jobs.
warning_seconds: 300 # Time to finish a step and save before the time limit.
max_requeues: 3      # Requeues in a row that may save nothing new.

# Jobs that need no GPU. A task works on one unit per CPU.
cpu:
  partition: null    # Unset: the cluster's default.
  hours: 8
  cpus: 8
  memory_gb: 32

# Training and fine-tuning.
gpu:
  partition: null
  hours: 4
  gpus: 1            # On each node.
  cpus: 4            # For each GPU.
  memory_gb: 32      # On each node.
  srun_flags: []     # More flags for the srun inside the job, such as --cpu-bind=cores.

# Any stage can differ: corpus, tokenizer, tokens, pretrain, embed, eval, release.
pretrain:
  nodes: 1
  hours: 24          # Longer training is requeued and goes on.
