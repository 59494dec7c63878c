"""How much one driver can take: `bench` and `collect`, fed by workers that answer at once with a stored output.

python examples/driver_ceiling.py bench|collect|collect-unshared COUNT DIR
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

from nprim_dashboards.catalogue import Metrics
from nprim_orchestrator.campaigns import bench, collect
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.trials import Folders, resolve
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request, WorkerSettings
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector
from nprim_sim_workers.jobs.trial import EpisodeSpec

kind, count, out = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
campaign = resolve(variants_of({"planners": ["expert"], "episodes": min(count, 10**6)}, "", {}), Folders())
(runner := Benchmarker(campaign.trials, {})).start()
result, shard = runner.fly(EpisodeSpec(campaign.trials[0], 0)), Collector(Collection(pilot="expert")).run(0)


class InstantFlights(Benchmarker):
    def start(self):
        pass

    def run(self, episodes):
        return [result]


class InstantShards(Collector):
    def run(self, index):
        """A direct shard's bytes cost the driver nothing, so they are left out."""
        return replace(shard, content=None) if kind == "collect" and self.shared_folder.try_write(index, b"") else shard


bench.Benchmarker, collect.Collector = InstantFlights, InstantShards
with Cluster(Request(workers=4, worker=WorkerSettings(cpus=0.25))) as cluster:
    cluster.join()
    began_s, began_cpu_s = time.perf_counter(), time.process_time()
    if kind == "bench":
        bench.bench(campaign, out, cluster, Metrics())
    else:
        collect.collect(Collection(pilot="expert"), count, out, cluster, Metrics())
    wall_s, cpu_s = time.perf_counter() - began_s, time.process_time() - began_cpu_s
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{count / wall_s:,.0f} a second, {count / cpu_s:,.0f} a second of the driver's CPU, {peak_mb:.0f} MB at most.")
