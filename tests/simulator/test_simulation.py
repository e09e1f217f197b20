import multiprocessing
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_info

from fas_sdk import FasError
from fas_sdk.captures import read_captures
from fas_sdk.cli import fas
from fas_sdk.vision.crop import crop_face
from fas_sdk.vision.detector import FaceFinder
from fas_sdk.vision.geometry import measure_geometry
from fas_trainer.simulator import ATTACK_TYPES, Simulation, Simulator
from fas_trainer.simulator.simulation import _start_worker


@pytest.fixture(scope="module")
def assets(shared, tmp_path_factory):
    portraits = tmp_path_factory.mktemp("portraits")
    for path in sorted((shared / "data/portraits").glob("*.jpg"))[-20:]:
        shutil.copy(path, portraits / path.name.upper())
    return shared / "data/heads", portraits


@pytest.fixture(scope="module")
def simulator(assets):
    return Simulator(*assets)


def stills(simulator, count, **settings):
    return [next(simulator.render(Simulation(**settings), index)) for index in range(count)]


def test_the_seed_alone_decides_a_scene(simulator):
    (first, _), (again, _), (other, _) = (stills(simulator, 1, seed=seed)[0] for seed in (1, 1, 2))
    assert all(np.array_equal(getattr(first, name), getattr(again, name)) for name in ("bgr", "ir", "depth"))
    assert not np.array_equal(first.depth, other.depth)


def test_live_faces_are_metric_and_the_detector_finds_them_in_their_boxes(simulator):
    finder = FaceFinder()
    for frame, columns in stills(simulator, 6, live_share=1, cooperative=True, frame_size=(320, 240)):
        box, found = columns["box"], finder.locate(frame)
        geometry = measure_geometry(crop_face(frame, box, 64))
        assert geometry.veto is None
        assert geometry.distance_m == pytest.approx(columns["distance_m"], abs=0.04)
        assert np.abs(np.subtract(found, box)).max() < 0.25 * box.h


@pytest.mark.parametrize("attack", ATTACK_TYPES)
def test_every_attack_renders_and_flat_ones_have_no_relief(simulator, attack):
    for frame, columns in stills(simulator, 8, live_share=0, attack_types=(attack,), cooperative=True):
        assert (columns["label"], columns["attack_type"]) == ("attack", attack)
        veto = measure_geometry(crop_face(frame, columns["box"], 64)).veto
        if attack in ("flat_print", "phone", "tablet"):
            assert veto is not None
        if attack in ("rigid_mask", "dummy_head"):
            assert veto is None


def test_the_test_split_shares_no_portrait_or_camera_with_training(simulator):
    rows = [columns for _, columns in stills(simulator, 80)]
    for column in ("subject", "camera"):
        train, test = ({row[column] for row in rows if row["split"] == split} for split in ("train", "test"))
        assert train and test and not train & test


def test_the_command_writes_clips_as_a_capture_folder(assets, tmp_path):
    heads, portraits = assets
    options = f"--heads {heads} --portraits {portraits} --out {tmp_path} --count 2 --frames 3 --size 160X120"
    result = CliRunner().invoke(fas, ["simulate", *options.split(), "--unlabelled"])
    assert result.exit_code == 0, result.output
    captures = read_captures(tmp_path)
    assert [capture.time_s for capture in captures] == pytest.approx([0, 1 / 30, 2 / 30] * 2, abs=1e-4)
    assert len({capture.clip for capture in captures}) == 2
    assert captures[0].label is None and captures[0].load().depth.shape == (120, 160)


def test_workers_do_not_change_the_output(simulator, tmp_path):
    simulation = Simulation(count=500, cooperative=True, live_share=1)
    assert simulator.write(simulation, tmp_path, workers=2) == 500
    frame, _ = next(simulator.render(simulation, 499))
    assert np.array_equal(read_captures(tmp_path)[499].load().depth, frame.depth)


def test_a_worker_keeps_to_one_core(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with multiprocessing.get_context("spawn").Pool(1, _start_worker, (None, None)) as pool:
        assert {library["num_threads"] for library in pool.apply(threadpool_info)} == {1}


def test_bad_input_names_its_cause(tmp_path):
    with pytest.raises(FasError, match=r"no generic_neutral_mesh\.obj"):
        Simulator(tmp_path, tmp_path)
    with pytest.raises(FasError, match="unknown: hologram"):
        Simulation(attack_types=("hologram",))
