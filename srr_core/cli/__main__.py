"""`python -m srr_core.cli`, for where `srr` is not on the path."""

import sys

from srr_core.cli import main

sys.exit(main())
