"""`python -m ct_adapt` is the `ct-adapt` command."""

import sys

from ct_adapt.cli import main

sys.exit(main())
