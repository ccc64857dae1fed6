"""A run as a chain of Slurm jobs: profiles, submission, what a job does, and the state of it all."""
