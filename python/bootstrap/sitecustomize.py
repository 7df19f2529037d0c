"""`collwatch run` puts this folder first on PYTHONPATH. Any Python may start here, so this file's syntax is old."""

import os
import sys

try:
    if sys.version_info >= (3, 9):  # noqa: UP036
        __import__("_collwatch_bootstrap")
finally:
    # Step aside, and run the sitecustomize that this one hides.
    _folder = os.path.dirname(os.path.abspath(__file__))
    # A Ray worker with no PYTHONPATH of its own gets ours with an empty entry, which would mean its directory.
    _ours = [_folder, os.getcwd()] if os.environ.get("PYTHONPATH") == _folder + ":" else [_folder]
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) not in _ours]
    # The preload has put this folder back in front of the program's own value.
    _first, _, _rest = os.environ.get("PYTHONPATH", "").partition(":")
    if _first.endswith("/bootstrap/."):
        os.environ["PYTHONPATH"] = _rest
        if not _rest:
            del os.environ["PYTHONPATH"]
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
        sys.modules[__name__] = _this
