import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import NearestCentroid

from geombench.data.description import load_description
from geombench.data.generated import generate_clip, write_generated_clips
from geombench.data.skeletons import NTU

ACTIONS = load_description("demo").actions


def test_the_seed_decides_the_files(tmp_path):
    def contents(seed):
        files = write_generated_clips(tmp_path, performers=1, takes=1, frames=(3, 4), seed=seed)
        return {int(file.stem[-3:]): file.read_bytes() for file in files}

    assert contents(0) == contents(0) != contents(1)
    assert tuple(contents(0)) == ACTIONS


def test_bones_keep_their_length_while_the_body_moves():
    clip = generate_clip(51, 1, 60, np.random.default_rng(0))
    joints, parents = np.transpose(NTU.bones)
    assert np.linalg.norm(clip[:, :, joints] - clip[:, :, parents], axis=-1).std(0).max() < 0.025
    assert np.ptp(clip, axis=0).max() > 0.4


def test_classes_can_be_learned_but_not_from_raw_positions():
    random, labels = np.random.default_rng(0), np.tile(ACTIONS, 30)
    clips = np.stack([generate_clip(label, n // 16, 9, random) for n, label in enumerate(labels)])
    points = clips[:, :, :, [0, 3, 7, 11, 15, 19]].reshape(len(clips), 9, 12, 3)
    distances = np.linalg.norm(points[:, :, None] - points[:, :, :, None], axis=-1)

    def accuracy(model, features):
        features = features.reshape(len(labels), -1)
        return model.fit(features[:160], labels[:160]).score(features[160:], labels[160:])

    assert accuracy(NearestCentroid(), clips) < 0.4
    assert accuracy(ExtraTreesClassifier(50, random_state=0), distances - distances[:, :1]) > 0.7
