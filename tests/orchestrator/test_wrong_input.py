import shutil
import socket

import pytest
from filelock import FileLock

from command_line import free_port, shards
from nprim_models.policies.shipped import SHIPPED_POLICIES

FILES = {
    "typo.toml": b"[vehicle.conditions]\nwind_mp = [1, 0, 0]",
    "flag.toml": b"episodes = true",
    "nan.toml": b"speeds_mps = [2, nan]",
    "broken.toml": b"episodes = = 3",
    "wide.toml": "episodes = 3".encode("utf-16"),
    "crowded.toml": b"[forest]\ncylinders = 900",
    "buried.toml": b"start = [0, 0, -1]",
    "labels.toml": b"labels = { zone = 'a' }",
    "two.toml": b"planners = ['neural-primitive', 'npe2enet']",
    "text.pt": b"hello",
    "theirs/episodes.csv": b"precious",
    "garbage/shard-000000.h5": b"hello",
    "garbage/results.sqlite": b"hello" * 100,
}


@pytest.fixture
def refusal(command, tmp_path, dataset_folder):
    """Runs a command that must be refused, and returns its one line."""
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    shutil.copytree(dataset_folder, tmp_path / "data")
    shutil.copy(SHIPPED_POLICIES["npe2enet"], tmp_path / "other.pt")

    def run(arguments):
        line = command(arguments, is_refused=True)
        assert all((tmp_path / name).read_bytes() == content for name, content in FILES.items())
        assert shards(tmp_path / "data") == shards(dataset_folder)
        return line

    return run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bnch", "Did you mean 'bench'"),
        ("bench", "--out"),
        ("bench --out x --episode 3", "--episodes"),
        ("bench --out x --episodes many", "'--episodes'"),
        ("bench --out x --episodes 0", "episodes = 0"),
        ("bench --out x --workers 0", "--workers"),
        ("bench --out x --seed -1", "seed = -1"),
        ("bench --out x --speed inf", "speeds_mps"),
        ("bench --out x --guard on", "'full', 'check' or 'off'"),
        ("bench --out x --sim gazeebo", "did you mean 'gazebo'"),
        ("bench --out x --planners expert,exprt", "did you mean 'expert'"),
        ("bench --out x --planners ,", "planners"),
        ("bench --out x --planners absent.pt", "absent.pt does not exist"),
        ("bench --out x --planners text.pt", "text.pt is not a whole TorchScript file"),
        ("bench --out x --scenarios dens", "did you mean 'dense'"),
        ("bench --out x --scenarios crowded.toml", "crowded.toml: only"),
        ("bench --out x --scenarios buried.toml", "buried.toml: start must be above the floor"),
        ("bench --out x --sensor livox", "grid, depth, mid360"),
        ("bench --out x --address nonsense", "HOST:PORT"),
        ("bench typo.toml --out x", "did you mean 'vehicle.conditions.wind_mps'"),
        ("bench flag.toml --out x", "flag.toml: episodes = True"),
        ("bench nan.toml --out x", "nan.toml: speeds_mps.1"),
        ("bench broken.toml --out x", "line 1"),
        ("bench wide.toml --out x", "not UTF-8"),
        ("bench absent.toml --out x", "cannot read absent.toml"),
        ("bench --out x --planners ~nobody-at-all/a.pt", "does not exist"),
        ("bench --out x --scenarios ~nobody-at-all/a.toml", "cannot read"),
        ("bench --out x --worker-config labels.toml", "give its --address"),
        ("sitl --out x --config two.toml", "one policy"),
        ("bench --out text.pt", "is a file"),
        ("bench --out theirs", "choose another --out"),
        ("bench --out garbage", "results.sqlite is damaged"),
        ("report data", "holds no results"),
        ("report theirs --fail-on-regression", "needs two folders"),
        ("replay data h1", "holds no results"),
        ("replay theirs", "a flight in it"),
        ("bench --dry-run --studies a", "unknown study"),
        ("bench --out x --worker-config flag.toml", "unknown key 'episodes'"),
        ("pipeline flag.toml --out x", "flag.toml"),
        ("dataset verify garbage", "shard-000000.h5 is damaged"),
        ("dataset inspect theirs", "not a dataset"),
        ("dataset merge data --out theirs", "already exists"),
        ("download /runs --address auto --out theirs", "already exists"),
        ("monitor --targets http://localhost", "HOST:PORT"),
        ("collect --samples 0 --out x", "--samples"),
        ("collect --samples 9 --out x --solver qp", "'closed-form' or 'literal'"),
        ("collect --samples 9 --out data --seed 1", "seed was 0 and is now 1"),
        ("collect --samples 9 --out garbage", "shard-000000.h5 is damaged"),
        ("train absent --out x.pt", "absent is not a dataset"),
        ("train garbage --out x.pt", "shard-000000.h5 is damaged"),
        ("train data --out x.pt --recipe npe2e", "did you mean 'npe2enet'"),
        ("train data --out x.pt --config flag.toml", "unknown key 'episodes'"),
        ("train data --out theirs", "ends in .pt"),
        ("train data --out text.pt", "exists and is not a policy"),
        ("train data --out other.pt", "is from another run"),
    ],
)
def test_one_line_names_the_cause_and_nothing_is_lost(refusal, arguments, cause):
    assert cause in refusal(arguments)


def test_a_folder_in_use(refusal):
    with FileLock("data/.lock"):
        assert "another nprim command" in refusal("collect --samples 9 --out data")


def test_the_working_folder_is_not_replaced(refusal, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert "working folder" in refusal("dataset merge ../data --out .")


def test_a_port_in_use(refusal):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "cannot serve metrics" in refusal(f"bench --out x --metrics-port {server.getsockname()[1]}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bench --out x --planners nowhere:Planner", "No module named 'nowhere'"),
        ("bench --out x --planners json:JSONDecoder", "a method `plan`"),
        ("sitl --out x --fault lidar-silnt", "did you mean 'lidar-silent'"),
        ("sitl --out x --px4 data", "not a PX4 SITL build"),
        ("sitl --out x --policy npe2enet", "not trained for a mid360"),
        ("sitl --out x --policy expert", "only a policy or a module:Class"),
        ("sitl --out x --speed 8", "speed_mps = 8"),
        ("sitl --out x --control se3", "unknown control"),
        ("sitl --out x --pose camera", "pose = 'camera'"),
        ("fly flag.toml --connect udpin://127.0.0.1:1", "describes no aircraft"),
        ("fly absent.plan --connect udpin://127.0.0.1:1", "cannot read absent.plan"),
        ("replay text.pt", "not a flight log"),
        ("replay text.pt --policy absent.pt", "does not exist"),
        ("doctor --connect udpin://127.0.0.1:1", "takes a mission"),
    ],
)
def test_own_planners_and_flying(refusal, arguments, cause):
    assert cause in refusal(arguments)


def test_a_cluster_that_is_not_there(refusal):
    assert "no Ray cluster answers" in refusal(f"bench --out x --address 127.0.0.1:{free_port()}")
