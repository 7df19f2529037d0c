"""trainer.py in a pod, whose attempts are told apart by the first pod's address."""

import os
import socket
import sys
from pathlib import Path

import trainer

attempt = Path(os.environ["SIM_FABRIC_DIR"], socket.gethostbyname(os.environ["MASTER_ADDR"]))
attempt.mkdir(exist_ok=True)
os.environ.update(RENDEZVOUS_DIR=str(attempt), LOCAL_RANK="0")
if (attempt / f"training-{trainer.RANK}").exists():
    sys.exit("the other pod is still in the last attempt")
trainer.train()
