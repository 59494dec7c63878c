"""Benchmark two planners, and ask pandas which is quicker. Usage: results_in_pandas.py DIR [FLIGHTS]"""

import sys

from scipy.stats import wilcoxon

import nprim

flights = int(sys.argv[2]) if len(sys.argv) > 2 else 30
folder = nprim.bench(planners=["neural-primitive", "npe2enet", "straight"], episodes=flights, out=sys.argv[1])
table = nprim.load_results(folder)

# Every flight counts in a success rate. Times are compared over successes only, since a crash is short.
table["success"] = table.outcome == "success"
table["replaced"] = table.guard_interventions / table.replans
print(table.groupby("planner")[["success", "replaced"]].mean())

# All planners flew the same worlds, so a test can pair their flights by seed.
times_s = table[table.success].pivot(index="seed", columns="planner", values="time_s")
gaps_s = (times_s["npe2enet"] - times_s["neural-primitive"]).dropna()
print(f"neural-primitive is {gaps_s.mean():.2f} s quicker in {len(gaps_s)} worlds (p = {wilcoxon(gaps_s).pvalue:.2g}).")

# Any row can be flown again, to look at its path.
closest = table[table.success].nsmallest(1, "min_clearance_m").iloc[0]
flight = nprim.fly(closest.planner, closest.scenario, seed=closest.seed)
print(f"The closest call was {closest.min_clearance_m:.2f} m, in a flight of {flight.time_s:.2f} s.")
