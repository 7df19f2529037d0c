"""`launcher.py waits|kills RANKS PROGRAM...` starts the ranks. Like torchrun, `kills` ends all once one has failed."""

import os
import subprocess
import sys

policy, size, *command = sys.argv[1:]
place = {"WORLD_SIZE": size}
ranks = [subprocess.Popen(command, env={**os.environ, **place, "RANK": str(rank)}) for rank in range(int(size))]
codes = {}
for _ in ranks:
    pid, status = os.wait()
    codes[pid] = os.waitstatus_to_exitcode(status)
    for rank in ranks if policy == "kills" and codes[pid] else []:
        if rank.pid not in codes:
            os.kill(rank.pid, 15)
print(f"codes={[codes[rank.pid] for rank in ranks]}")
sys.exit(any(codes.values()))
