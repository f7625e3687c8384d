import sys

from forewarn.main import main

sys.exit(main())
