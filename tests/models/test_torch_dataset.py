"""`nprim.Dataset`, against the shards as h5py reads them."""

import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nprim
from nprim_models.planners.network_io import coefficients_to
from nprim_models.training.dataset import read_whole

STORED = Path(__file__).parents[1] / "stored" / "0.1.0" / "dataset"


def stored_field(folder, name):
    return np.concatenate([read_whole(shard)[name] for shard in sorted(folder.glob("*.h5"))])


def whole(dataset, **options):
    (batch,) = DataLoader(dataset, batch_size=len(dataset), **options)
    return batch


def test_each_item_of_a_released_dataset_holds_its_own_points_state_and_labels():
    dataset = nprim.Dataset(STORED, input_shape=(1024, 3))
    items = whole(dataset)
    points = items["points"][items["points"][..., 0] < 100]
    np.testing.assert_array_equal(points, stored_field(STORED, "points"))
    np.testing.assert_array_equal((items["points"][..., 0] < 100).sum(1), stored_field(STORED, "point_count"))
    np.testing.assert_allclose(items["state"][:, 4:], stored_field(STORED, "direction"), atol=1e-6)
    for name in ("choice", "clearance_m", "feasible"):
        np.testing.assert_array_equal(items[name], stored_field(STORED, f"labels/{name}"))
    torch.testing.assert_close(items["end_state"], dataset.end_states[items["choice"]], atol=1e-4, rtol=0)
    item = dataset[-1]
    start = np.array([np.zeros(3), stored_field(STORED, "velocity")[-1], item["state"][1:4]])
    expected = coefficients_to(item["end_state"].numpy(), start, dataset.library)[:3].ravel()
    np.testing.assert_allclose(item["coefficients"], expected, atol=1e-4)
    with pytest.raises(IndexError):
        dataset[len(dataset)]


@pytest.mark.parametrize(("kind", "shape"), [("points", (666, 3)), ("range_image", (16, 24))])
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_shuffling_workers_give_every_item_once_and_unchanged(kind, shape):
    dataset = nprim.Dataset(STORED, kind)
    loader = DataLoader(pickle.loads(pickle.dumps(dataset)), batch_size=16, shuffle=True, num_workers=2)
    batches, plain = list(loader), whole(dataset)
    shuffled = {key: torch.cat([batch[key] for batch in batches]) for key in plain}
    order = np.lexsort((shuffled["step"], shuffled["episode"]))
    assert plain[kind].shape[1:] == shape and order.tolist() != sorted(order)
    torch.testing.assert_close({key: values[order] for key, values in shuffled.items()}, plain, atol=0, rtol=0)


def test_a_split_keeps_each_flight_whole(dataset_folder):
    dataset = nprim.Dataset(dataset_folder, "range_image")
    training, validation = (whole(part)["episode"].tolist() for part in dataset.split(0.25))
    assert len(training) + len(validation) == len(dataset) and not {*training} & {*validation}
    assert len({*validation}) == round(0.25 * len({*dataset.episodes}))


def test_shards_that_another_tool_compressed_give_the_same_items(tmp_path):
    for shard in STORED.glob("*.h5"):
        with h5py.File(shard) as source, h5py.File(tmp_path / shard.name, "w") as target:
            target.attrs.update(source.attrs)
            for name, values in read_whole(shard).items():
                target.create_dataset(name, data=values, compression="gzip" if values.size else None)
    torch.testing.assert_close(whole(nprim.Dataset(tmp_path)), whole(nprim.Dataset(STORED)), atol=0, rtol=0)


def test_a_damaged_shard_is_named_whether_it_changed_before_or_after_opening(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "copy")
    dataset, shard = nprim.Dataset(folder), max(folder.glob("*.h5"), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(nprim.InputError, match=f"{shard.name} has changed"):
        whole(dataset)
    with pytest.raises(nprim.InputError, match=f"{shard.name} is damaged"):
        nprim.Dataset(folder)


@pytest.mark.parametrize(
    ("arguments", "cause"), [({"input": "depth"}, "range_image"), ({"input_shape": (16, 24)}, r"\(count, 3\)")]
)
def test_a_wrong_declaration_is_refused(arguments, cause):
    with pytest.raises(nprim.InputError, match=cause):
        nprim.Dataset(STORED, **arguments)
