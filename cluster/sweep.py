"""Runs `geombench sweep` on the Ray cluster that this script is submitted to.

ray submit cluster/on-premises.yaml cluster/sweep.py -- search_spaces/ntu120-xsub.yaml
"""

import sys

from geombench.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["sweep", "--address", "auto"]
    main()
