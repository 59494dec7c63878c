"""`import nprim`."""

import ast
import inspect
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import nprim
from command_line import ENVIRONMENT
from nprim_models.core.plugins import pack_plugin
from nprim_models.scan import Sensor


def test_a_flight_is_the_benchmarks_row_of_the_same_seed(undisturbed):
    table = nprim.load_results(undisturbed / "bench")
    for row in table.groupby("planner").tail(1).itertuples():
        flight = nprim.fly(row.planner, "dense", seed=row.seed, guard="check")
        assert (flight.outcome, flight.time_s, flight.length_m) == (row.outcome, row.time_s, row.length_m)
        with h5py.File(undisturbed / "bench" / row.trace) as trace:
            np.testing.assert_array_equal(flight.position_m, trace["position_m"])
            np.testing.assert_array_equal(flight.times_s, trace["time_s"])


def test_results_load_as_the_table_that_was_written(undisturbed):
    table = nprim.load_results(undisturbed / "bench")
    written = pd.read_csv(undisturbed / "bench/episodes.csv")
    pd.testing.assert_frame_equal(table.replace("", np.nan), written, check_dtype=False)
    assert table.time_s.dtype == float and table.seed.dtype == int


def test_settings_may_be_objects_arrays_and_paths(tmp_path):
    (tmp_path / "short.toml").write_text("goal = [-20, 0, 3]")
    plain = {"sensor": {"range_m": 5.0}, "vehicle": {"conditions": {"wind_mps": [0, 2, 0]}}, "speed_mps": 3.0}
    rich = {"sensor": Sensor(range_m=5.0), "vehicle": {"conditions": {"wind_mps": np.array([0, 2, 0])}}}
    one = nprim.fly("expert", str(tmp_path / "short.toml"), seed=1, **plain)
    other = nprim.fly("expert", tmp_path / "short.toml", seed=np.int64(1), speed_mps=np.float32(3), **rich)
    np.testing.assert_array_equal(one.position_m, other.position_m)
    assert one.length_m != nprim.fly("expert", tmp_path / "short.toml", seed=1, speed_mps=3).length_m


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nprim.fly("exprt"), "did you mean 'expert'"),
        (lambda: nprim.fly(seed=-1), "seed"),
        (lambda: nprim.fly(episodes=3), "nprim.bench"),
        (lambda: nprim.fly(connect="serial:///dev/ttyTHS1"), "unknown key 'connect'"),
        (lambda: nprim.fly(speed=3), "did you mean 'speed_mps'"),
        (lambda: nprim.fly(sensor="mid360"), 'sensor={"kind": "mid360"}'),
        (lambda: nprim.fly(torch.nn.Sequential()), "export_policy"),
        (lambda: nprim.fly("expert", inspect.isclass), '"inspect:isclass"'),
        (lambda: nprim.bench(out="x", planners=[Sensor]), '"nprim_models.scan:Sensor"'),
        (lambda: nprim.bench(out="x", planners=torch.nn.Sequential()), "export_policy"),
        (lambda: nprim.bench("expert", out="x"), "planners='expert'"),
        (lambda: nprim.bench(out="x", scenario="dense"), "scenarios="),
        (lambda: nprim.bench(out="x", guarded=True), "name the planners"),
        (lambda: nprim.load_results(None), "path"),
        (lambda: nprim.bench(out="x", workers=0), "workers"),
        (lambda: nprim.bench(out="x", episode=3), "did you mean 'episodes'"),
        (lambda: nprim.collect("x", samples=1e4), "whole number"),
        (lambda: nprim.train("x", "x.pt", learning_rat=1), "learning_rate"),
        (lambda: nprim.load_results("x"), "holds no results"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(call, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nprim.InputError, match=cause):
        call()
    assert not list(tmp_path.iterdir())


def test_guarded_true_guards_every_planner_of_a_benchmark(tmp_path):
    short = {"goal": [-28, 0, 3]}
    folder = nprim.bench(planners="straight", guarded=True, scenario=short, episodes=1, workers=1, out=tmp_path)
    assert list(nprim.load_results(folder).guard) == ["full"]


def test_a_module_that_names_itself_without_a_main_guard_is_told_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("unguarded_script.py").write_text("import nprim\nnprim.fly('expert', 'unguarded_script:world')")
    with pytest.raises(nprim.InputError, match="__main__"):
        nprim.fly("expert", "unguarded_script:world")


def test_a_plugin_whose_name_begins_like_ours_is_packed(tmp_path):
    (tmp_path / "nprim_mine.py").write_text("VALUE = 1")
    code = pack_plugin("nprim_mine:VALUE", tmp_path, "planner").code
    assert zipfile.ZipFile(io.BytesIO(code)).namelist() == ["nprim_mine.py"]


def test_a_script_with_one_worker_or_one_flight_never_loads_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise RuntimeError('Ray was imported')")
    (tmp_path / "script.py").write_text("""
import sys, nprim
assert not {"torch", "pandas", "numba"} & set(sys.modules)
data = nprim.collect("data", samples=500, pilot="expert", workers=1)
policy = nprim.train(data, "policy.pt", epochs=1, epoch_samples=500)
nprim.bench(planners=policy, episodes=1, worlds="tuning", out="one")
swept = nprim.bench(planners="straight", episodes=2, sweep={"sensor": {"rows": [8, 9]}}, workers=1, out="swept")
print(len(nprim.load_results("one")), list(nprim.load_results(swept)["sensor.rows"]))
""")
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=ENVIRONMENT, text=True)
    assert printed.endswith("1 [8, 8, 9, 9]\n")


def test_every_name_is_known_to_type_checkers_and_documents_its_arguments():
    imports = [node for node in ast.walk(ast.parse(Path(nprim.__file__).read_bytes())) if isinstance(node, ast.alias)]
    assert sorted(alias.name for alias in imports if alias.asname) == nprim.__all__
    for name in nprim.__all__:
        value = getattr(nprim, name)
        assert value.__doc__, name
        if inspect.isfunction(value) and len(parameters := inspect.signature(value).parameters) > 1:
            assert not [parameter for parameter in parameters if f"{parameter}:" not in value.__doc__], name
