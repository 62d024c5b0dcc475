"""One record for each op and each function. `test_ops` derives its tests from these.

An op's record goes under the op's name, and any other under the function's.
"""

import importlib
import pkgutil

# `sampling` has no records, and imports those that are gathered here.
_NAMES = [x.name for x in pkgutil.iter_modules(__path__) if x.name != "sampling"]
_MODULES = [importlib.import_module(f"records.{name}") for name in _NAMES]
TOPICS = [module for module in _MODULES if hasattr(module, "RECORDS")]
RECORDS = {name: record for topic in TOPICS for name, record in topic.RECORDS.items()}
assert len(RECORDS) == sum(len(topic.RECORDS) for topic in TOPICS), "a name is used twice"
