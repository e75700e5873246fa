"""By which the tasks of a dead worker are found."""

TASK_FILE = b"task"  # in a launcher's folder: the process of its latest long task
MARK = b"JOBYARD_WORKER"  # in the environment of launchers and tasks: the worker's id
