"""A real `mlflow server` on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.helpers import free_port, wait_for


class Server:
    def __init__(self, database, folder, *options, **variables):
        port = str(free_port())
        self.uri = f"http://127.0.0.1:{port}"
        self.options = ["--port", port, "--backend-store-uri", database, "--artifacts-destination", folder, *options]
        self.variables = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""} | variables

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", *self.options]
        self.process = subprocess.Popen(command, env=os.environ | self.variables, start_new_session=True)
        wait_for(f"{self.uri}/health")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
