import ast
from pathlib import Path

import ratelimit_app
from ratelimit_app.engine.state import RequestState


def test_only_its_own_methods_change_a_requests_state():
    def changes_state(node):
        target = node.value if isinstance(node, ast.Subscript) else node
        stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        own = isinstance(target, ast.Attribute) and target.attr in RequestState.__slots__
        return stored and own and ast.unparse(target.value) == "state"

    assert any(map(changes_state, ast.walk(ast.parse("state.checks[name] = check"))))
    files = Path(ratelimit_app.__file__).parent.rglob("*.py")
    assert [
        file.name for file in files if any(map(changes_state, ast.walk(ast.parse(file.read_bytes()))))
    ] == []
