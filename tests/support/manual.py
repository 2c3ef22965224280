"""The examples in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]
