"""Geometry, against formulas."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfcalib import RadarPlacement
from rfcalib.radars.placement import radar_frame

coordinates = st.tuples(*[st.floats(-6, 6)] * 3).map(np.array)
angles = st.floats(-np.pi, np.pi)


def test_depth_is_the_distance_from_the_arrays_line():
    radar = RadarPlacement(np.array([1.0, -3.0, 1.0]), np.array([1.0, 0.0, 0.0]))
    assert radar.to_heatmap(np.array([1.5, 0, 0])) == pytest.approx([np.sqrt(10), 0.5])
    assert np.isnan(radar.to_heatmap(np.full(3, np.nan))).all()


@given(coordinates, angles, angles, st.floats(-0.1, 0.1))
def test_a_range_bias_moves_a_point_along_its_ray(offset_m, yaw, pitch, bias_m):
    axis = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    position_m, offset_m = np.array([0.3, -4.0, 1.1]), offset_m + np.array([0, 7, 0])
    plain_m = np.array([np.linalg.norm(np.cross(offset_m, axis)), offset_m @ axis])
    found_m = RadarPlacement(position_m, axis, bias_m).to_heatmap(position_m + offset_m)
    assert found_m == pytest.approx(plain_m * (1 + bias_m / np.linalg.norm(offset_m)), abs=1e-6)


@given(angles, st.sampled_from([-1, 1]), st.floats(-0.2, 0.2))
def test_the_radar_frame_faces_the_walker_whichever_way_up_the_radar_is(yaw, sense, roll):
    along, ahead = np.array([np.cos(yaw), np.sin(yaw), 0]), np.array([-np.sin(yaw), np.cos(yaw), 0])
    position_m = np.array([2.0, -1.0, 1.2])
    radar = RadarPlacement(position_m, sense * (np.cos(roll) * along + [0, 0, np.sin(roll)]))
    walker_m = position_m + 3 * ahead + 0.5 * along
    radar_from_world = radar_frame(radar, walker_m)
    assert radar_from_world.apply(walker_m) == pytest.approx([0.5, 3, 1.2])
    assert np.linalg.det(radar_from_world.rotation) == pytest.approx(1)


def test_a_lone_vertical_radar_has_a_frame_too():
    radar = RadarPlacement(np.array([3.0, 0.0, 1.0]), np.array([0.0, 0.0, 1.0]))
    assert radar_frame(radar, np.zeros(3)).apply(np.zeros(3)) == pytest.approx([0, 3, 0])


def test_a_placement_survives_json():
    radar = RadarPlacement(np.array([0.1, 2, 3]), np.array([0.6, 0.8, 0]), 0.01, 2**53 + 1, "walk")
    again = RadarPlacement.from_dict(json.loads(json.dumps(radar.to_dict())))
    assert again.time_offset_ns == 2**53 + 1
    assert again.to_heatmap(np.ones(3)) == pytest.approx(radar.to_heatmap(np.ones(3)))
