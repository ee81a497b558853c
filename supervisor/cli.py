"""The `dshd` command. Each branch imports only what it needs."""

import os
import sys


def main() -> int:
    words = sys.argv[1:]
    try:
        if words[:1] == ["ctl"]:
            from . import ctl

            return ctl.main(words[1:])
        if words[:1] == ["__complete"]:  # what the scripts of `dshd completion` call
            from . import completion

            return completion.main(words[1:])
        from . import hosting

        return hosting.main(words)
    except BrokenPipeError:  # as in `dshd ctl logs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
