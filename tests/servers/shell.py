import contextlib
import multiprocessing
import subprocess
import sys
import textwrap

from scripts.processes import Process

LOOP = """
import ast, sys, traceback
from multiprocessing.connection import Connection
import django

django.setup()
pipe, names = Connection(int(sys.argv[1])), {}
while message := pipe.recv():
    code, given = message
    names.update(given)
    try:
        tree = ast.parse(code)
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, "<shell>", "exec"), names)
        pipe.send((last and eval(compile(ast.Expression(last), "<shell>", "eval"), names), None))
    except Exception:
        pipe.send((None, traceback.format_exc()))
"""


class Shell(Process):
    """A Django process that lives on between pieces of code, and runs them on its main thread."""

    def __init__(self, env, prelude=""):
        self._pipe, self._far_end = multiprocessing.Pipe()
        self._prelude = prelude
        descriptor = self._far_end.fileno()
        super().__init__([sys.executable, "-c", LOOP, descriptor], env=env, pass_fds=[descriptor])

    def __call__(self, code, timeout=30, **names):
        """Run code, with these names set, and return the value of its last line."""
        self._pipe.send((textwrap.dedent(code), names))
        assert self._pipe.poll(timeout), f"No answer in {timeout} s to:\n{code}\n{self.log}"
        value, failure = self._pipe.recv()
        assert not failure, f"{failure}\n{self.log}"
        return value

    def start(self):
        super().start()
        self._far_end.close()
        self(self._prelude or "pass")

    def stop(self):
        """Let it exit as a script does, which a signal would not."""
        if self.running:
            self._pipe.send(None)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(timeout=10)
        self._pipe.close()
        self.kill()
