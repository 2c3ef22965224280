"""Small generated datasets."""

from geombench.api.prepare import prepare
from geombench.data.dataset import open_dataset
from geombench.data.generated import write_generated_clips


def write_tiny(folder):
    """48 NTU-format files of 12 to 18 frames: eight classes by six performers."""
    return write_generated_clips(folder, performers=6, takes=1, frames=(12, 18))


def prepare_tiny(home, tmp_path):
    """Those clips as `demo`. `xsub` has 24 training, 8 validation and 16 test clips."""
    write_tiny(tmp_path / "tiny-clips")
    prepare("demo", tmp_path / "tiny-clips", home=home, workers=0)
    return open_dataset(home, "demo")
