"""Runs the named files of cases/ on CPython, which shows that they expect what Python does."""

import asyncio
import inspect
import json
import math
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

for name in sys.argv[1:]:
    if name == "python_312" and sys.version_info < (3, 12):
        continue
    names: dict[str, Any] = {"json": json, "math": math, "re": re, "Counter": Counter, "defaultdict": defaultdict}
    for file in (Path("cases/prelude.py"), Path(f"cases/{name}.py")):
        exec(compile(file.read_text(encoding="utf-8"), file, "exec"), names)
    names["CHECKS_MESSAGES"] = sys.version_info[:2] == (3, 12)
    for test in [value for key, value in names.items() if key.startswith("test_")]:
        result = test()
        if inspect.iscoroutine(result):
            asyncio.run(result)
