"""TensorFlow hides a broken optimizer: it logs a line and runs the original graph."""

import re

_REJECTION = re.compile(
    r"^.*(Ignoring multi-device function optimization failure"
    r"|meta_optimizer\.cc.* failed"
    r"|Grappler optimization failed"
    r"|tf_plugin: warning).*$",
    re.MULTILINE,
)


def rejections(log):
    return [match.group() for match in _REJECTION.finditer(log)]
