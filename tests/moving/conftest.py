from tests.support.schedulers import gridengine, gridengine_is_up, scheduler, slurm, slurm_is_up  # noqa: F401
