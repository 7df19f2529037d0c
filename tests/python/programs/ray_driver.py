"""Trains in the workers of a Ray cluster that is already running."""

import os
import sys

import ray

RANKS = 3


@ray.remote(num_cpus=1, max_retries=0)
def worker(rank, folder, rendezvous):
    os.environ.update(TEST_RANK=str(rank), TEST_WORLD_SIZE=str(RANKS), RENDEZVOUS_DIR=rendezvous)
    sys.path.insert(0, folder)
    import trainer

    trainer.train()


ray.init(sys.argv[1])
ray.get([worker.remote(rank, os.path.dirname(__file__), os.environ["RENDEZVOUS_DIR"]) for rank in range(RANKS)])
