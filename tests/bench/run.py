"""Runs the benchmarks and prints each figure beside its peer and its target."""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.build_tree import REPO, BuildTree
from support.machine import Machine
from turns import BARE, Way, compare

HERE = Path(__file__).resolve().parent
HANG_TIMEOUT = 2
EVENTS = "two bare events"
# A second bare process, whose ratio is the noise.
CONTROL = "control"


class Bench:
    def __init__(self, machine, scratch, sets):
        self.build = BuildTree.from_environment()
        self.short = []
        self.sets = sets
        self.env = machine.environment() | {"TMPDIR": scratch, "RENDEZVOUS_DIR": scratch}

    def program(self, name):
        return [self.build.program("bench"), name]

    def run(self, command, *flags):
        return Way([self.build.command, "run", *flags, "--", *command])

    def compare(self, ways, workloads):
        def env(way):
            return self.env | {"RENDEZVOUS_DIR": tempfile.mkdtemp(dir=self.env["TMPDIR"]), "COLLWATCH_JOB": way}

        return compare(ways, workloads, env, self.sets)

    def samples(self, command, **settings):
        done = subprocess.run(
            command, env=self.env | settings, stdout=subprocess.PIPE, text=True, check=True, timeout=300
        )
        return {name: [float(value) for value in values] for name, *values in map(str.split, done.stdout.splitlines())}

    def seconds_past_deadline(self, command, limit, **settings):
        """From the deadline of the hang that the program announces to its end; None if it outlives limit."""
        env = self.env | settings
        with subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            began = float(process.stdout.readline())
            try:
                # Unlike wait with a time limit, this does not poll.
                process.communicate(timeout=HANG_TIMEOUT + limit)
            except subprocess.TimeoutExpired:
                process.kill()
                return None
        return time.monotonic() - began - HANG_TIMEOUT

    def row(self, what, value, unit, must=None, beside=""):
        verdict = "" if must is None else f"{'met' if value <= must else 'SHORT of'} {must:g}"
        if must is not None and value > must:
            self.short.append(what)
        print(f"{what:<46}{value:>10.5g} {unit:<4}{verdict:<16}{beside}", flush=True)

    def absolute(self, what, values, unit, must=None):
        self.row(what, statistics.median(values), unit, must, f"quartiles {quartiles(values)}")

    def ratios(self, what, results, workload, **musts):
        """A row for each way. musts are the targets of those that have one."""
        bare = statistics.median(results[workload][BARE].times)
        for way, result in sorted(results[workload].items()):
            if way != BARE:
                beside = f"{min(result.ratios):.4f} to {max(result.ratios):.4f}; bare: {bare:.5g} us"
                self.row(f"{what}, {way}", statistics.median(result.ratios), "x", musts.get(way), beside)


def quartiles(values):
    low, _, high = statistics.quantiles(values, method="inclusive") if len(values) > 1 else values * 3
    return f"{low:.5g} to {high:.5g}"


def drain(bench):
    s = bench.samples(bench.program("drain"))
    bench.absolute("drain, after the last work ends", s["drain"], "us", 50)
    bench.row("  at p99", statistics.quantiles(s["drain"], n=100)[-1], "us", 500)
    bench.absolute("  cuStreamSynchronize, the floor", s["drain.floor"], "us")
    bench.absolute("drain, of work that had finished", s["drain.finished"], "us")
    bench.absolute("drain, with 1,000 idle groups", s["drain.idle"], "us", 2)


def ways_in(bench):
    unmodified = bench.program("unmodified-worker")
    return {
        BARE: Way(unmodified, watched=False),
        CONTROL: Way(unmodified, watched=False),
        EVENTS: Way(bench.program("events-worker"), watched=False),
        "run": bench.run(unmodified),
        "api": Way(bench.program("api-worker")),
        "plugin": bench.run(unmodified, "--attach", "plugin"),
    }


def launch(bench):
    ways = ways_in(bench)
    untimed = Way(["env", "COLLWATCH_STRAGGLERS=off", *ways["run"].command])
    results = bench.compare(ways | {"run, untimed": untimed}, ["launch"])
    bench.ratios("eager launch", results, "launch", run=1.08, api=1.08, plugin=1.10)


def threads(bench):
    results = bench.compare(ways_in(bench), ["launch", "threads"])
    bench.ratios("eager launch from 8 threads", results, "threads")
    for way in ("api", "plugin", "run"):
        eight, one = (statistics.median(results[workload][way].ratios) for workload in ("threads", "launch"))
        bench.row(f"  against the same for 1 thread, {way}", eight / one, "x", 1.2)


def replay(bench):
    exact = bench.run(bench.program("unmodified-worker"), "--exact")
    results = bench.compare(ways_in(bench) | {"exact": exact}, ["replay", "pieces"])
    bench.ratios("replay of 100 layers", results, "replay", run=1.003, api=1.003, plugin=1.003, exact=1.025)
    bench.ratios("the same as 100 graphs", results, "pieces", run=1.025)


def captures(bench):
    ways = {name: way for name, way in ways_in(bench).items() if name != EVENTS}
    bench.ratios("capturing 500 graphs", bench.compare(ways, ["capture"]), "capture", run=1.05, api=1.05, plugin=1.05)


def depth(bench):
    s = bench.samples(bench.program("depth"))
    deep, shallow = (statistics.median(s[name]) for name in ("deep", "shallow"))
    what = f"bracket, {min(s['deep.pending']):,.0f} in flight against {min(s['shallow.pending']):,.0f}"
    bench.row(what, deep / shallow, "x", 1.2, f"{deep:.3g} against {shallow:.3g} us")


def start_up(bench):
    def milliseconds(library):
        began = time.perf_counter()
        subprocess.run([shutil.which("true")], env={"LD_PRELOAD": library}, check=True)
        return (time.perf_counter() - began) * 1000

    added = [milliseconds(str(bench.build.preload)) - milliseconds("") for _ in range(500)]
    bench.absolute("the preload, added to a process's start", added, "ms", 1)


def hangs(bench):
    for sort in ("eager", "replay"):
        command = bench.program(f"{sort}-hang")
        times = [bench.seconds_past_deadline(command, 30, COLLWATCH_TIMEOUT=str(HANG_TIMEOUT)) for _ in range(3)]
        bench.absolute(f"deadline to process gone, {sort}", times, "s", 0.5)


def footprint(bench):
    s = bench.samples(bench.program("footprint"))
    for state, what, must in (
        ("idle", "CPU added, idle", 0.3),
        ("nccl", "CPU added, busy with 100 groups", 2),
        ("plain", "  if the graph holds no NCCL kernel", None),
        ("few", "CPU added, busy with 4 groups and no graph", None),
    ):
        bare = statistics.median(s[f"cpu.bare.{state}"])
        bench.absolute(what, [value - bare for value in s[f"cpu.{state}"]], "%", must)
    bench.row("memory added, resident", s["memory.resident"][0], "MiB", 25)
    bench.row("memory added, on the GPU", s["memory.gpu"][0], "MiB", 4)
    s = bench.samples(bench.program("idle-graphs"))
    # The mean, since only some rounds have a heartbeat.
    added = statistics.mean(s["cpu.idle"]) - statistics.mean(s["cpu.bare"])
    bench.row("CPU added, idle with 12,000 graphs", added, "%", 0.5)


def bare_and_run(bench, worker):
    command = [sys.executable, HERE / worker]
    return {BARE: Way(command, watched=False), CONTROL: Way(command, watched=False), "run": bench.run(command)}


def pytorch(bench):
    rows = {
        "all_reduce": ("PyTorch's all_reduce", 1.05),
        "all_to_all": ("PyTorch's all_to_all_single", 1.10),
        "decode": ("decode step, replayed", 1.005),
        "pieces": ("the same as a graph for each layer", 1.025),
        "train": ("training step, PyTorch DDP", 1.008),
    }
    results = bench.compare(bare_and_run(bench, "pytorch_worker.py"), rows)
    for workload, (what, must) in rows.items():
        bench.ratios(what, results, workload, run=must)


def jax(bench):
    results = bench.compare(bare_and_run(bench, "jax_worker.py"), ["train"])
    bench.ratios("training step, JAX", results, "train", run=1.005)


def pytorch_drains(bench):
    command = bare_and_run(bench, "pytorch_worker.py")["run"].command
    asked = "own_drain\ndrain\n" * 8
    times = [float(line) for line in subprocess.check_output(command, env=bench.env, input=asked, text=True).split()]
    bench.absolute("PyTorch's own drain, of finished work", times[::2], "us")
    bench.absolute("  collwatch's, from Python", times[1::2], "us")


def pytorch_hangs(bench):
    for sort, limit in (("eager", 90), ("replay", 20)):
        took = bench.seconds_past_deadline([sys.executable, HERE / "pytorch_hang.py", sort], limit)
        what = f"PyTorch alone, deadline to gone, {sort}"
        bench.row(what, took or limit, "s", beside="" if took else "and still running")


def own_cost(bench):
    stub = str(bench.build.file("stub/libcuda.so.1"))
    s = bench.samples([bench.build.program("bench-own-cost")], LD_PRELOAD=stub)
    for way in ("api", "plugin"):
        bench.absolute(f"without the driver: eager launch, {way}", s[f"launch.{way}"], "us")
    bench.absolute("without the driver: CPU, idle", s["cpu.idle"], "%")
    bench.absolute("without the driver: CPU, busy with 100 groups", s["cpu.busy"], "%")


def soak(bench):
    for arguments in ([], ["1000000", "10000", str(2 * os.cpu_count())]):
        subprocess.run([bench.build.program("soak"), *arguments], env=bench.env, check=True)


def go(_):
    subprocess.run(["go", "test", "-run=^$", "-bench=.", "-benchmem", "./..."], cwd=REPO, check=True)


def diagnose(bench):
    subprocess.run(
        [sys.executable, HERE / "diagnose_vs_torchfrtrace.py", "--collwatch", bench.build.command], check=True
    )


PYTORCH = [pytorch, pytorch_drains, pytorch_hangs]
ON_GPU = [launch, threads, depth, replay, captures, drain, hangs, footprint, jax, *PYTORCH]
ANYWHERE = [start_up, own_cost, soak, go, diagnose]
NEEDS = {
    **dict.fromkeys(PYTORCH, lambda: importlib.util.find_spec("torch")),
    jax: lambda: importlib.util.find_spec("jax"),
    diagnose: lambda: shutil.which("torchfrtrace"),
    go: lambda: shutil.which("go"),
}


def main():
    everything = {benchmark.__name__: benchmark for benchmark in ON_GPU + ANYWHERE}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(everything)}; default: all that can run"
    )
    parser.add_argument("--simulator", action="store_true", help="use the simulator, whose times mean nothing")
    parser.add_argument("--sets", type=int, default=7, help="how many sets of processes each ratio is taken from")
    options = parser.parse_args()
    if unknown := set(options.names) - set(everything):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")

    real = not options.simulator and shutil.which("nvidia-smi") is not None
    machine = Machine.real() if real else Machine.simulated(BuildTree.from_environment())
    if real:
        subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    else:
        print("No GPU is used: nothing here measures CUDA or NCCL.", flush=True)
    chosen = [everything[name] for name in options.names] or (ON_GPU if real else []) + ANYWHERE
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(machine, scratch, options.sets)
        for benchmark in chosen:
            if NEEDS.get(benchmark, lambda: True)():
                benchmark(bench)
            else:
                print(f"{benchmark.__name__}: skipped, since it needs PyTorch, JAX or Go", flush=True)
    if bench.short:
        print(f"Short of the target: {'; '.join(name.strip() for name in bench.short)}")


if __name__ == "__main__":
    main()
