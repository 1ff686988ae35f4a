"""`ensemble run` with a checkpoint after every epoch, and no report. Arguments: experiment, out, and any address."""

import sys
from pathlib import Path

from ensemble.experiment.files import load_experiment
from ensemble.running.runner import run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources

experiment, out, *address = sys.argv[1:]
with Resources(2, *address, checkpoint_seconds=0) as resources:
    run = run_experiment(load_experiment(Path(experiment)), Path(out), resources, Progress(shown=True), report=False)
sys.exit(0 if run.succeeded else 1)
