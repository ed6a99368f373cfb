"""A real Dask cluster on loopback, whose workers share no files with the driver or each other."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import distributed

ROOT = Path(__file__).resolve().parents[1]


@contextlib.contextmanager
def cluster(workers):
    """Yields a client, and for each one-thread worker its process and its cache folder."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with contextlib.ExitStack() as stack:
        local = stack.enter_context(distributed.LocalCluster(n_workers=0, **options))
        client, started = stack.enter_context(distributed.Client(local, set_as_default=False)), []
        for _ in range(workers):
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            environment = os.environ | {
                **{"DEFENSELAB_CACHE": str(home / "cache"), "DEFENSELAB_DATA": str(home / "data")},
                **{"HF_HOME": str(home), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"},
                "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
            }
            flags = "--no-nanny --nthreads 1 --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
            command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
            process = subprocess.Popen(
                [*command, *flags.split()], cwd=home, env=environment, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            started.append((process, home / "cache"))
        client.wait_for_workers(workers, timeout=120)
        yield client, started
