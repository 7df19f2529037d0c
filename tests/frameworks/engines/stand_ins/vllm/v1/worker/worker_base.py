import os
import threading
import time
from typing import Any

import planting


class Worker:
    """A step is an all-reduce: NCCL's, or with TEST_OWN_KERNEL a kernel that spins until every rank has come."""

    def __init__(self, config: Any, rank: int) -> None:
        self.config, self.rank = config, rank
        self.number = config.parallel_config.data_parallel_index * config.parallel_config.world_size + rank

    def init_device(self) -> None:
        os.environ.update(TEST_RANK=str(self.rank), TEST_WORLD_SIZE=str(self.config.parallel_config.world_size))
        import rig

        self.gpu = rig.Gpu()
        self.comm = rig.Communicator(self.gpu, f"replica-{self.config.parallel_config.data_parallel_index}")
        if dumps := os.environ.get("TEST_DUMPS"):
            os.environ["SIM_CORE_DUMP"] = dumps.split(":")[planting.is_culprit(self.number)]

    def load_model(self) -> None:
        planting.at_load(self.number)
        time.sleep(float(os.environ.get("TEST_LOAD_SECONDS", 0)) * planting.is_culprit(self.number))

    def determine_available_memory(self) -> None:
        self.comm.all_reduce()
        self.gpu.synchronize()

    def execute_model(self) -> None:
        if planting.at_step(self.number) == "spin":
            self.gpu.spin()
        elif os.environ.get("TEST_OWN_KERNEL"):
            self.gpu.spin()
            threading.Thread(target=lambda: (self.config.arrived.wait(), self.gpu.release()), daemon=True).start()
            for _ in range(int(os.environ.get("TEST_LAUNCHES", 0))):
                self.gpu.sleep(0)
        else:
            self.comm.all_reduce()
        self.gpu.synchronize()
        time.sleep(0.02)

    def nothing(self) -> None:
        pass

    initialize_from_config = compile_or_warm_up_model = sample_tokens = execute_dummy_batch = nothing


class WorkerWrapperBase:
    def __init__(self, config: Any, rank: int) -> None:
        self.vllm_config, self.worker = config, Worker(config, rank)

    def init_device(self) -> None:
        self.worker.init_device()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.worker, name)
