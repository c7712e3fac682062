"""The fixture that pytest finds through the package's entry point.

pytest imports this in every project, so it loads TensorFlow only once a test asks.
"""

from collections.abc import Iterator, Sequence

import pytest

from tf_plugin._runtime.hooks import switched
from tf_plugin._runtime.record import Run, record


@pytest.fixture
def tf_plugin_enabled() -> Iterator[Sequence[Run]]:
    """Turns tf_plugin on for one test, and gives its runs as `tf_plugin.record()` does."""
    from tensorflow.python.eager import context

    with switched(on=True), record() as runs:
        # A function that has run keeps its graph, which would carry over from test to test.
        context.context().clear_kernel_cache()
        yield runs
        context.context().clear_kernel_cache()
