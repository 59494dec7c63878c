"""Plots results against the samples trained on, with and without DAgger: python learning_curve.py DIR [MOST_SAMPLES]

Running it again resumes. A million samples take about 27 GB for each of the two curves.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import NullFormatter, ScalarFormatter

import nprim

SIZES = (1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
EPOCHS = 3
CURVES = {"teacher": ("The teacher flies", "tab:orange"), "dagger": ("DAgger", "tab:blue")}
LINES = {
    "neural-primitive": ("The shipped policy", "tab:blue", ":"),
    "hand-set": ("The control", "tab:gray", "--"),
    "teacher": ("The teacher, which sees the true world", "black", "-."),
}
PANELS = {"success": "Success with no guard", "time_s": "Time under the full guard, s", "replaced": "Plans replaced, %"}


def measured(planner, out, **guarded):
    flown = {"scenarios": "thicket", "episodes": 50, "sweep": {"guard": ["off", "full"]}, "workers": 1}
    table = nprim.load_results(nprim.bench(planners=[planner], out=out, **flown, **guarded))
    unguarded, full = table.query("guard == 'off'"), table.query("guard == 'full' and outcome == 'success'")
    replaced = 100 * full.guard_interventions.sum() / full.replans.sum()
    return {"success": (unguarded.outcome == "success").mean(), "time_s": full.time_s.mean(), "replaced": replaced}


def curve(out, name, sizes):
    """Each size adds a dataset to those before. With DAgger, the last size's policy flies it."""
    datasets, policy, points = [], None, []
    for seed, (before, size) in enumerate(zip((0, *sizes), sizes, strict=False)):
        folder = out / (name if before else "first") / str(size)
        pilot = {"policy": policy} if name == "dagger" else {}
        datasets.append(nprim.collect(folder / "dataset", samples=size - before, seed=100 + seed, workers=1, **pilot))
        policy = nprim.train(datasets, folder / "policy.pt", epochs=EPOCHS)
        points.append(measured(policy, folder / "bench"))
        print(name, size, points[-1], flush=True)
    return points


def main(out, most):
    sizes = [size for size in SIZES if size <= most]
    curves = {name: curve(out, name, sizes) for name in CURVES}
    lines = {name: measured(name, out / "lines" / name, guarded=True) for name in LINES}
    print(lines)
    figure, panels = plt.subplots(1, len(PANELS), figsize=(11, 3.6), layout="constrained")
    for panel, (key, title) in zip(panels, PANELS.items(), strict=True):
        for name, (label, colour) in CURVES.items():
            panel.semilogx(sizes, [point[key] for point in curves[name]], "o-", color=colour, label=label)
        for name, (label, colour, style) in LINES.items():
            panel.axhline(lines[name][key], color=colour, linestyle=style, label=label)
        panel.set(title=title, xlabel="Samples", xticks=sizes)
        panel.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(out / "learning-curve.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else SIZES[-1])
