from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fas_sdk import FasError, Frame, LivenessEngine, Reason, Verdict
from fas_sdk.captures import read_captures
from fas_sdk.errors import NoFaceError
from fas_sdk.frame import Box
from fas_sdk.vision import boxes
from support.bundles import tiny_bundle
from support.scenes import clip_frames
from support.staging import changed, reframed, staged, unregistered

SUBSETS = [None, "rgb,depth", "ir,depth", "depth"]


@pytest.fixture(scope="module")
def frame(person):
    return staged((person, 320, 180, 0.6))


def test_the_verdict_is_the_score_against_the_threshold(person, photo):
    engine = LivenessEngine(tiny_bundle())
    for box in (None, person.box):
        result, score = engine.check(person.frame, box), engine.score(person.frame, box)
        assert 0 < result.score == score < 1
        assert result.is_live == (score >= engine.threshold) == (result.face is not None)
    assert engine.score(photo.frame) == 0


@pytest.mark.parametrize("modalities", SUBSETS)
def test_the_veto_refuses_a_photo_that_the_network_accepts(credulous, photo, person, modalities):
    for scene, reason in (
        (staged((photo, 320, 180, 0.6)), Reason.NO_RELIEF),
        (staged((person, 320, 180, 0.4, 0.35)), Reason.IMPOSSIBLE_SIZE),
    ):
        result = credulous(modalities).check(scene)
        assert (result.verdict, result.reason, result.score, result.face) == (Verdict.SPOOF, reason, 0, None)


def test_the_face_is_native_bgr_in_either_channel_order(credulous, frame):
    result = credulous().check(frame)
    np.testing.assert_array_equal(result.face, frame.bgr[boxes.pixels(boxes.grown(result.box, 1.25))])
    assert not np.shares_memory(result.face, frame.color)
    np.testing.assert_array_equal(
        credulous().check(changed(frame, bgr=None, rgb=frame.rgb)).face, result.face
    )


@pytest.mark.parametrize("modalities", ["ir,depth", "depth"])
def test_the_face_comes_from_a_modality_that_was_judged(credulous, frame, modalities):
    face = credulous(modalities).check(frame).face
    assert face.dtype == np.uint8 and face.std() > 10
    assert (face == face[..., :1]).all()


@pytest.mark.parametrize("gain", [1, 4, 256])
def test_ir_and_depth_work_in_the_dark(credulous, frame, gain):
    ir = frame.ir if gain == 1 else frame.ir.astype(np.uint16) * gain
    for bgr in (None, frame.bgr * 0):
        assert credulous("ir,depth").check(changed(frame, bgr=bgr, ir=ir))


def test_the_form_of_a_frame_does_not_change_its_score(frame):
    engine, box = LivenessEngine(tiny_bundle()), (260, 110, 120, 140)
    metres = frame.depth * frame.depth_unit_m
    locked = frame.bgr.copy()
    locked.setflags(write=False)
    forms = [
        changed(frame, depth=np.where(metres > 0, metres, np.nan), depth_unit_m=1.0),
        changed(frame, bgr=None, rgb=frame.rgb),
        changed(frame, bgr=locked, ir=np.asfortranarray(frame.ir)),
    ]
    assert [engine.score(form, box) for form in forms] == pytest.approx(
        [engine.score(frame, box)] * 3, abs=1e-3
    )


def holes(frame):
    depth = frame.depth.copy()
    depth[130:210, 260:380] = 0
    return depth


def brighter(image, gain):
    return cv2.convertScaleAbs(image, alpha=gain)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: changed(f, bgr=brighter(f.bgr, 0.06)), Reason.TOO_DARK),
        (lambda f: changed(f, ir=brighter(f.ir, 0.03)), Reason.TOO_DARK),
        (lambda f: changed(f, bgr=brighter(f.bgr, 3.5)), Reason.OVEREXPOSED),
        (lambda f: changed(f, bgr=cv2.GaussianBlur(f.bgr, (0, 0), 7)), Reason.BLURRED),
        (lambda f: changed(f, depth=holes(f)), Reason.TOO_LITTLE_DEPTH),
        (lambda f: reframed(f, (640, 360), shift=(-290, 0)), Reason.CUT_OFF),
        (lambda f: reframed(f, (640, 360), shift=(0, 145)), Reason.CUT_OFF),
        (lambda f: changed(f, bgr=f.bgr * 0), Reason.STREAM_BLANK),
        (lambda f: changed(f, ir=f.ir * 0 + 128), Reason.STREAM_BLANK),
        (lambda f: changed(f, ir=f.ir.astype(np.uint16) * 0 + 900), Reason.STREAM_BLANK),
        (lambda f: changed(f, depth=f.depth * np.nan), Reason.STREAM_BLANK),
        (lambda f: changed(f, bgr=np.roll(f.bgr[:, :200], 1, 0).repeat(4, 1)[:, :640]), Reason.NO_FACE),
        (lambda f: staged(), Reason.NO_FACE),
    ],
)
def test_poor_quality_is_advice(credulous, frame, spoil, reason):
    result = credulous().check(spoil(frame))
    assert (result.verdict, result.reason, result.score, result.face) == (Verdict.RETRY, reason, None, None)


@pytest.mark.parametrize(("distance_m", "reason"), [(0.27, "too_close"), (1.4, "live"), (1.7, "too_far")])
def test_the_range(credulous, person, distance_m, reason):
    assert credulous().check(staged((person, 320, 180, distance_m))).reason == reason


def test_a_near_face_without_depth_is_too_close(credulous, person):
    frame = staged((person, 320, 180, 0.35))
    assert credulous().check(changed(frame, depth=frame.depth * (frame.depth > 8000))).reason == "too_close"


@pytest.mark.parametrize(("factor", "unit"), [(0.25, 0.01), (0.25, 0.0001), (0.25, 1.0), (0.00025, 0.001)])
def test_a_wrong_depth_unit_raises(credulous, frame, factor, unit):
    wrong = changed(frame, depth=frame.depth * factor, depth_unit_m=unit)
    for judge in (credulous().check, credulous().score):
        with pytest.raises(FasError, match="depth unit"):
            judge(wrong)


def test_what_cannot_be_judged_raises(credulous, frame):
    with pytest.raises(FasError, match="no ir image"):
        credulous().check(changed(frame, ir=None))
    with pytest.raises(FasError, match="expected a Frame"):
        credulous().check(frame.bgr)
    with pytest.raises(FasError, match="give its box"):
        credulous("depth").check(changed(frame, bgr=None, ir=None))
    with pytest.raises(NoFaceError):
        credulous().score(staged())
    with pytest.raises(FasError, match="fas train"):
        LivenessEngine(tiny_bundle(), modalities=["rgb"])


@given(st.tuples(*[st.floats(-2000, 2000)] * 2, *[st.floats(1, 4000)] * 2), st.booleans())
def test_any_box_gives_a_result_or_a_named_error(credulous, person, box, two_grids):
    frame = unregistered(person.frame, (160, 120), 0.5, 0.4, 0.05) if two_grids else person.frame
    try:
        result, score = credulous().check(frame, box), credulous().score(frame, box)
    except FasError as error:
        assert "depth unit" in str(error)
    else:
        assert score in (0, 1) and result.box == box
        image = Box(0, 0, *frame.color.shape[1::-1])
        assert not result or boxes.shared_area(result.box, image) > 0.9 * box[2] * box[3]


def test_a_face_outside_the_colour_view_is_cut_off(credulous, person):
    frame = unregistered(staged((person, 470, 180, 0.6)), (640, 360), 1.9, 1, 0.015)
    assert credulous().check(frame).reason == Reason.CUT_OFF
    assert credulous("ir,depth").check(frame)


def test_threads_get_the_answers_of_one():
    engine, frames = LivenessEngine(tiny_bundle()), clip_frames("live")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(engine.score, frames)) == [engine.score(frame) for frame in frames]


def test_real_faces_are_found_and_pass_the_quality_checks(credulous, shared):
    frames = [capture.load() for capture in read_captures(shared / "data" / "real-kinect")[::2]]
    assert np.mean([credulous().check(frame).is_live for frame in frames]) >= 0.98
    unlit = [Frame(ir=frame.ir, depth=frame.depth, depth_unit_m=0.001, fx=frame.fx) for frame in frames]
    assert np.mean([credulous("ir,depth").check(frame).is_live for frame in unlit]) >= 0.9


def test_real_depth_that_ends_at_the_box_is_judged(credulous, shared):
    captures = read_captures(shared / "data" / "real-stereo")[::8]
    assert all(credulous("depth").check(each.load(), each.box).score is not None for each in captures)
